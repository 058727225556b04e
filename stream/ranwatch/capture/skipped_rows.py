"""Rows of a table that are no records, and the error for a file that has mostly bad rows."""

import re

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.source import HARMLESS, TOTAL, CaptureFile
from ranwatch.codecs import columns, conversion, formats
from ranwatch.codecs.conversion import ConvertedTable, RowError
from ranwatch.codecs.layout import DEFAULT_CELL
from ranwatch.errors import CaptureError

_TOTAL = re.compile(r"(.*/)?((grand |sub ?)?totals?|all (cells|sites)|\(all\))", re.IGNORECASE)


def mark_empty(part: ConvertedTable) -> None:
    """With no time column, a row of units or a note is known by having no numbers and no ids."""
    records = part.records
    for row in np.flatnonzero(~np.isfinite(records.values).any(axis=1)).tolist():
        if records.cell[row] == DEFAULT_CELL and not records.ue[row]:
            part.errors[row] = RowError(part.table.place[row], "", "no values")


def mark_totals(part: ConvertedTable) -> None:
    """A pivot table has rows such as `Total` and `Site 1 Total` among those of its cells."""
    for ids in (part.records.cell, part.records.ue):
        distinct = set(ids)
        named = set(filter(None, distinct))
        subtotals = {f"{it.rpartition('/')[0]} Total" for it in named}
        totals = {it for it in named if it in subtotals or _TOTAL.fullmatch(it)}
        if totals and totals != distinct:
            for row in (row for row, it in enumerate(ids) if it in totals):
                part.errors.setdefault(row, RowError(part.table.place[row], "", TOTAL, ids[row]))


def check(source: CaptureFile) -> None:
    errors = [it for why, it in source.skipped.items() if why not in HARMLESS]
    for rounded in (it for it in errors if it.why.startswith(columns.ROUNDED)):
        raise CaptureError(
            f"{rounded.where}: {rounded.why}, so they may no longer differ.\n"
            "Name another column with --ue or --cell, or export the ids as text."
        )
    if (lost := sum(it.rows for it in errors)) > source.rows:
        worst = max(errors, key=lambda it: it.rows)
        step = advice.about_no_time(source) if conversion.NO_TIME in worst.why else worst.advice
        step = step or ("Correct those rows." if source.format else formats.SUPPORTED)
        raise CaptureError(
            f"{lost:,} of its {lost + source.rows:,} rows cannot be read, from {worst.where} on: "
            f"{worst.why}.\n{step}"
        )
    if not source.rows:
        source.note("it holds no records")
