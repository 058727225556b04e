"""Excel and OpenDocument workbooks. Each sheet of data is read as the CSV that it would save."""

import math
import re
import warnings
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from ranwatch.capture import header
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.text_rows import BLOCK_ROWS, RowReader
from ranwatch.codecs import formats, names, vocabulary
from ranwatch.codecs.durations import MS_PER
from ranwatch.codecs.layout import time_columns
from ranwatch.codecs.timestamps import Clock, joined
from ranwatch.errors import CaptureError

_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number format: text that is only shown


class _Sheet:
    """A sheet with a table. Raises CaptureError if it has none."""

    def __init__(self, sheet: Any) -> None:
        self.name, self.height, self._sheet = sheet.name, sheet.height, sheet
        start = [list(map(_text, row)) for row in self._rows(header.ROWS)]
        _, self.top = header.find({" ": start or [[]]})
        self.columns = list(filter(None, self.top[-1]))
        self.start_ms, self.step_ms = math.nan, math.nan  # in its first rows
        found, body = names.best(self.columns, vocabulary.TIME)[:1], start[len(self.top) :]
        if found and body:
            parts = map(self.top[-1].index, time_columns(found, self.columns))
            fields = joined([[row[at] for row in body] for at in parts])
            ms = Clock(other_unit="s", date_order="dmy").ms(fields, found[0], False, ".")
            times = np.unique(ms[ms >= 0])
            self.start_ms = min(times, default=math.nan)
            self.step_ms = min(np.diff(times), default=math.nan)

    def has_other_period(self, other: "_Sheet") -> bool:
        """Whether one sums up the other, such as its hours by day."""
        shorter, longer = np.sort([self.step_ms, other.step_ms])
        return longer >= MS_PER["h"] and longer >= 4 * shorter

    def has_more_kpis_for(self, other: "_Sheet") -> bool:
        ours, theirs = ({names.key(it): it for it in sheet.columns} for sheet in (self, other))
        ids = {key for key, name in (ours | theirs).items() if names.never_a_kpi(name)}
        has_same_rows = self.height == other.height and self.start_ms == other.start_ms
        return has_same_rows and ours.keys() & theirs.keys() == ids

    def read(self, percents: list[int], added: list[str], builder: CaptureBuilder) -> None:
        for at in percents:
            name = self.top[-1][at]
            self.top[-1][at] += " (%)" if name and not names.unit_of(name) else ""
        rows, reader = self._rows(None), RowReader(self.top, "\t", builder)
        for start in range(len(self.top), len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            for row, at in product(block, percents):
                if type(row[at]) in (int, float):
                    row[at] = round(100 * row[at], 10)
            lines = range(start + 1, start + 1 + len(block))
            reader.add(lines, [[*map(_text, row), *added] for row in block])
        reader.section.flush()

    def _rows(self, count: int | None) -> list[list[Any]]:
        """A cell that is merged with those below it is repeated in them."""
        rows = self._sheet.to_python(False, count)
        with suppress(CalamineError):  # if merged cells were not loaded
            for (top, left), (bottom, _) in self._sheet.merged_cell_ranges:
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
        return rows


def read(path: Path, builder: CaptureBuilder) -> None:
    source = builder.source
    source.format, source.place = "workbook", "row"
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        loaded = [it for name in book.sheet_names if (it := _loaded(book, name)).height]
    except CalamineError:
        raise CaptureError(
            "it is an archive, or a workbook that is damaged or has a password.\n"
            f"{formats.SUPPORTED} Unpack an archive first."
        ) from None
    sheets = _sheets_of_data(loaded)
    for name in (it.name for it in loaded if it.name not in sheets):
        source.note(f'skipped the sheet "{name}", which has other columns or times than the data')
    role = _role_of_sheet_names(list(sheets.values()))
    if role:
        source.note(f"its sheets have the same columns and times, so each is read as a {role}")
    try:
        percents = _percent_columns(path, list(sheets))
    except Exception:  # openpyxl reads only .xlsx, and has no error class of its own
        source.note("its number formats cannot be read, so a cell shown as 50% is read as 0.5")
        percents = {}
    for name, sheet in sheets.items():
        source.place = f'sheet "{name}", row' if len(sheets) > 1 else "row"
        sheet.top[-1] += [role] if role else []
        sheet.read(percents.get(name, []), [name] if role else [], builder)
    kinds = {(tuple(sheets[name].columns), tuple(it)) for name, it in percents.items()}
    if len(kinds) > len({columns for columns, _ in kinds}):
        source.note("a column is shown in percent on some sheets only, so its scale may change")


def _loaded(book: CalamineWorkbook, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _sheets_of_data(loaded: list[Any]) -> dict[str, _Sheet]:
    """The largest with a time column, those with its header, and those with more of its KPIs."""
    tables = []
    for sheet in loaded:
        with suppress(CaptureError):
            tables.append(_Sheet(sheet))
    if not tables:
        raise CaptureError(
            "none of its sheets has a header row of names.\n"
            "Give each KPI a column, and put the times in a column too."
        )
    best = max(tables, key=lambda it: (header.has_time(it.columns), it.height))
    return {
        it.name: it
        for it in tables
        if it.has_more_kpis_for(best)
        or (it.columns == best.columns and not it.has_other_period(best))
    }


def _role_of_sheet_names(sheets: list[_Sheet]) -> str | None:
    """Only their names tell apart the rows of sheets with the same columns and times."""
    first, *others = sheets
    if not any(it.columns == first.columns and it.start_ms == first.start_ms for it in others):
        return None
    if not names.best(first.columns, vocabulary.CELL):
        return None if names.best(first.columns, vocabulary.UE) else "cell"
    return None if names.best(first.columns, vocabulary.UNIQUE_CELL) else "site"


def _percent_columns(path: Path, sheets: list[str]) -> dict[str, list[int]]:
    """By sheet, the columns that show 0.5 as 50%. Calamine does not give number formats."""
    import openpyxl

    found = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for name in sheets:
            book[name].reset_dimensions()  # some programs state a wrong size
            votes: Counter[int] = Counter()
            for row in book[name].iter_rows(max_row=header.ROWS):
                for at, cell in enumerate(row):
                    if cell.value and cell.data_type == "n":
                        votes[at] += 1 if "%" in _LITERAL.sub("", cell.number_format) else -1
            found[name] = sorted(+votes)
    return found


@lru_cache(maxsize=4096, typed=True)
def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines()).strip()
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 is never 1234
