"""Converts a table of fields to records. Every message and every file goes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ranwatch.codecs import columns, names, timestamps, values
from ranwatch.codecs.columns import ABSENT
from ranwatch.codecs.layout import DEFAULT_CELL, NOT_ASKED_FOR, Layout, quoted
from ranwatch.records import Records

NO_TIME = "no usable time"
_HIGH = np.array(2e9)  # every positive placeholder is higher
_TOLERANCE = 1e-6  # relative: a placeholder may have passed through a 32-bit float


@dataclass(slots=True)
class FieldTable:
    """n rows with the same columns: part of a file, or some of the reports in a batch."""

    format: str
    layout: Layout
    columns: Mapping[str, Any]  # sequences of fields, or float64 arrays that may hold `ABSENT`
    place: np.ndarray  # (n,) each row's line in its file, or its message's position in the batch
    order: np.ndarray | None = None  # (n,) for messages: it rises among the rows of one place
    native: bool = False
    decimal: str = "."


class RowError(NamedTuple):
    """Why a row or a message gives no record."""

    place: int
    cause: str
    detail: str  # never quotes an id
    example: str | None = None


class ConvertedTable(NamedTuple):
    table: FieldTable
    kpis: Sequence[str]
    records: Records  # one for each row, even if it has an error
    errors: dict[int, RowError]  # by row
    units: dict[str, str]  # by KPI, where its fields were converted to one
    absent: np.ndarray  # (n, KPIs) bool: the value was not sent, or is not a number
    placeholders: np.ndarray  # (n, KPIs) bool: the value meant "no measurement"


def converted(
    table: FieldTable, times: timestamps.Clock | None, units: Mapping[str, str], kpis: Sequence[str]
) -> ConvertedTable:
    """Converts a table to records.

    With no clock, every `ts` is 0. If `kpis` is empty, the table's own KPIs are taken.
    """
    layout, count = table.layout, len(table.place)
    errors: dict[int, RowError] = {}
    ts = _times(table, times, errors) if times else np.zeros(count, np.int64)
    cell, ue = joined_ids(table, layout.cell, errors), joined_ids(table, layout.ue, errors)
    if layout.other_ue:  # simulators write an IMSI of 0 until the UE has attached
        other, zero = joined_ids(table, layout.other_ue, errors), "" if table.native else "0"
        ue = [it if it and it.strip(zero) else its or it for it, its in zip(ue, other, strict=True)]

    wanted = kpis or list(layout.kpis.values())
    matrix, stated = _values(table, wanted, units)
    absent, placeholders = _remove_non_values(matrix, wanted)
    label = columns.labels(table.columns[layout.label]) if layout.label else None
    records = Records(ts, cell, ue, matrix, np.zeros(count, bool), label)
    found = ConvertedTable(table, wanted, records, errors, stated, absent, placeholders)
    if table.order is None and layout.ue and None in ue:  # a row of a cell, with no UE or values
        records.heartbeat[:] = np.array([not it for it in ue]) & ~np.isfinite(matrix).any(axis=1)
    if table.order is not None and (not wanted or np.count_nonzero(absent)):
        _check_absent(found, for_model=bool(kpis))
    if not all(cell):
        cell[:] = [it or DEFAULT_CELL for it in cell]
    return found


def _times(table: FieldTable, times: timestamps.Clock, errors: dict[int, RowError]) -> np.ndarray:
    time = table.layout.time
    fields = timestamps.joined(
        [table.columns[name] for name in time] or [[None] * len(table.place)]
    )
    ms = times.ms(fields, " ".join(time), table.native, table.decimal)
    for row in np.isnan(ms).nonzero()[0].tolist():
        detail, ms[row] = f"{NO_TIME} in {quoted(time) or 'any key'}", 0
        example = values.identity(fields[row])
        errors[row] = RowError(table.place[row], "bad_timestamp", detail, example)
    return ms.astype(np.int64)


def joined_ids(table: FieldTable, role: list[str], errors: dict[int, RowError]) -> list[Any]:
    """Each row's id from the columns of one role, or None."""
    parts = []
    for column in role:
        texts, unusable = columns.ids(table.columns[column], table.native, table.decimal)
        if unusable:
            for row in (row for row, text in enumerate(texts) if text in unusable):
                detail = f'{unusable[texts[row]]} in "{column}"'
                errors[row] = RowError(table.place[row], "bad_id", detail, texts[row])
        parts.append(texts)
    if len(parts) > 1:
        return ["/".join(filter(None, it)) or None for it in zip(*parts, strict=True)]
    return parts[0] if parts else [None] * len(table.place)


def _values(
    table: FieldTable, kpis: Sequence[str], units: Mapping[str, str]
) -> tuple[np.ndarray, dict]:
    """(n, KPIs), and the unit of each KPI whose fields were text."""
    found, sent = table.columns, table.layout.kpis
    if isinstance(found, columns.MatrixColumns):
        in_matrix = list(map(sent.get, found.first_keys))
        if in_matrix == kpis:
            return found.matrix, {}
        if sent and len(in_matrix) - in_matrix.count(None) == len(sent):
            positions, lacking = _positions(tuple(in_matrix), tuple(kpis))
            matrix = found.matrix.take(positions, axis=1)
            for at in lacking:
                matrix[:, at] = ABSENT
            return matrix, {}
    read, stated = dict.fromkeys(kpis, np.full(len(table.place), ABSENT)), {}
    for column, kpi in sent.items():
        unit = names.unit_of(column) or units.get(kpi)
        read[kpi], stated[kpi] = columns.numbers(found[column], table.decimal, unit, column)
    return np.array(list(read.values())).reshape(-1, len(table.place)).T.copy(), stated


@lru_cache(maxsize=256)
def _positions(sent: tuple, kpis: tuple[str, ...]) -> tuple[np.ndarray, list[int]]:
    """Where each KPI is among those sent, and which of the KPIs were not sent."""
    positions = np.array([sent.index(kpi) if kpi in sent else 0 for kpi in kpis])
    return positions, [at for at, kpi in enumerate(kpis) if kpi not in sent]


def _remove_non_values(matrix: np.ndarray, kpis: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Puts NaN for `ABSENT` and for placeholders. Gives `absent` and `placeholders`, as above."""
    negative, positive, low = _placeholders(tuple(kpis))
    extreme = matrix >= _HIGH
    extreme |= matrix <= low
    if not np.count_nonzero(extreme):
        return extreme, extreme  # both are all false
    absent = matrix == ABSENT
    matrix[absent] = np.nan
    placeholders = extreme ^ absent
    if np.count_nonzero(placeholders):
        rows, column = np.divmod(placeholders.ravel().nonzero()[0], len(kpis))
        value = matrix[rows, column]
        mark = np.where(value < 0, negative[column], positive[column])
        placeholders[rows, column] = np.abs(value - mark) < _TOLERANCE * np.abs(mark)
        matrix[placeholders] = np.nan
    return absent, placeholders


@lru_cache(maxsize=256)
def _placeholders(kpis: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    negative, positive = np.reshape(list(map(values.placeholders, kpis)), (-1, 2)).T
    return negative, positive, negative * (1 - _TOLERANCE)


def _check_absent(found: ConvertedTable, for_model: bool) -> None:
    """Among the messages that lack KPIs, marks the heartbeats and refuses the unusable ones."""
    table, kpis, records, errors, _, absent, _ = found
    lacked = absent.sum(axis=1)
    if not (rows := (lacked > len(kpis) // 2 if kpis else lacked == 0).nonzero()[0].tolist()):
        return
    layout = table.layout
    others = [table.columns[it] for it, why in layout.left_out.items() if why == NOT_ASKED_FOR]
    # The keys leave out the columns of a matrix, which hold only numbers.
    has_words = not layout.kpis.keys().isdisjoint(table.columns.keys())
    for row in rows:
        known = len(kpis) - lacked.item(row)
        place = table.place[row]
        unknown = sum(type(it) is not np.ndarray or it[row] != ABSENT for it in others)
        # A record may leave out any of its KPIs. One that has mostly others is for another model.
        if for_model and unknown >= max(known, 1):
            lacking = [kpis[at] for at in np.flatnonzero(absent[row]).tolist()]
            detail = (
                f"it lacks {len(lacking)} of the model's {len(kpis)} KPIs, {quoted(lacking, 10)}, "
                "and has others.\nThe model or the data is wrong: train on data like this."
            )
            errors.setdefault(row, RowError(place, "wrong_kpis", detail))
        elif not known and not unknown:
            if has_words or not (records.cell[row] or records.ue[row]):
                errors.setdefault(row, RowError(place, "bad_kpi", "no KPI in it is a number"))
            records.heartbeat[row] = records.ue[row] is None


def arrival_order(parts: list[ConvertedTable]) -> tuple[np.ndarray, np.ndarray]:
    """The index and the place of each row that has no error, in order of arrival."""
    keys = [np.zeros((3, 0), np.int64)]
    for table, _, _, errors, *_ in parts:
        order = table.place if table.order is None else table.order
        keys.append(np.array([table.place, order, np.ones_like(order)]))
        keys[-1][2, list(errors)] = False
    place, order, usable = np.concatenate(keys, axis=1)
    rows = np.lexsort((order, place))
    rows = rows[usable[rows] > 0]
    return rows, place[rows]


def merged(parts: list[ConvertedTable], kpis: Sequence[str]) -> tuple[Records, np.ndarray]:
    """Their usable records in order of arrival, with these KPIs; and the place of each."""
    if len(parts) == 1 and parts[0].kpis == kpis and not parts[0].errors:
        return parts[0].records, parts[0].table.place
    count, start = sum(len(part.records) for part in parts), 0
    label = np.full(count, np.nan) if any(it.table.layout.label for it in parts) else None
    matrix = np.full((count, len(kpis) + 1), np.nan)  # the last column takes any other KPI
    column = {kpi: at for at, kpi in enumerate(kpis)}
    found = Records(np.zeros(count, np.int64), [], [], matrix[:, :-1], np.zeros(count, bool), label)
    for _, its_kpis, records, *_ in parts:
        span = slice(start, start := start + len(records))
        found.ts[span], found.heartbeat[span] = records.ts, records.heartbeat
        found.cell[span], found.ue[span] = records.cell, records.ue
        matrix[span, [column.get(kpi, -1) for kpi in its_kpis]] = records.values
        if label is not None and records.label is not None:
            label[span] = records.label
    rows, place = arrival_order(parts)
    return found[rows], place
