"""A table of fields becomes records. Every message and every file goes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ranwatch.codecs import clock, columns, names, values
from ranwatch.codecs.columns import ABSENT
from ranwatch.codecs.layout import DEFAULT_CELL, NOT_ASKED_FOR, Layout, quoted
from ranwatch.records import Records

NO_TIME = "no usable time"


@dataclass(slots=True)
class Table:
    """n rows with the same columns: part of a file, or the reports of one shape in a batch."""

    format: str
    layout: Layout
    columns: Mapping[str, Any]  # sequences of fields, or float64 arrays that may hold `ABSENT`
    place: np.ndarray  # (n,) each row's line in its file, or its message's position in the batch
    order: np.ndarray | None = None  # (n,) for messages: it rises among the rows of one place
    native: bool = False
    decimal: str = "."


class Fault(NamedTuple):
    """Why a row or a message gives no record."""

    place: int
    cause: str
    detail: str  # never quotes an id
    example: str | None = None


class Rows(NamedTuple):
    """A table's records, and which of them are usable. `ts` is float64; values may be `ABSENT`."""

    table: Table
    kpis: Sequence[str]
    records: Records
    faults: dict[int, Fault]  # by row
    units: dict[str, str]  # by KPI, where its fields were converted to one


def converted(
    table: Table, times: clock.Clock | None, units: Mapping[str, str], kpis: Sequence[str] | None
) -> Rows:
    """With no clock, every `ts` is 0. With no model's `kpis`, the table's own are taken."""
    layout, count = table.layout, len(table.place)
    faults: dict[int, Fault] = {}
    ts = np.zeros(count)
    if times:
        fields = clock.joined([table.columns[name] for name in layout.time] or [[None] * count])
        ts = times.ms(fields, layout.time[0] if layout.time else "", table.native, table.decimal)
        for row in np.isnan(ts).nonzero()[0].tolist():
            detail = f"{NO_TIME} in {quoted(layout.time) or 'any key'}"
            faults[row] = Fault(
                table.place[row], "bad_timestamp", detail, values.identity(fields[row])
            )
    cell, ue = joined_ids(table, layout.cell, faults), joined_ids(table, layout.ue, faults)
    if layout.other_ue:  # simulators write an IMSI of 0 until the UE has attached
        other, zero = joined_ids(table, layout.other_ue, faults), "" if table.native else "0"
        ue = [it if it and it.strip(zero) else its or it for it, its in zip(ue, other, strict=True)]

    wanted = kpis or list(layout.kpis.values())
    matrix, stated = _values(table, wanted, units)
    label = columns.labels(table.columns[layout.label]) if layout.label else None
    records = Records(ts, cell, ue, matrix, np.zeros(count, bool), label)
    if table.order is None and layout.ue and None in ue:  # a row of a cell, with no UE or values
        records.heartbeat[:] = np.array([not it for it in ue]) & ~np.isfinite(matrix).any(axis=1)
    elif table.order is not None and (not wanted or np.count_nonzero(matrix == ABSENT)):
        _check_lacking(table, records, kpis, faults)
    if not all(cell):
        cell[:] = [it or DEFAULT_CELL for it in cell]
    return Rows(table, wanted, records, faults, stated)


def _values(table: Table, kpis: Sequence[str], units: Mapping[str, str]) -> tuple[np.ndarray, dict]:
    """(n, KPIs), and the unit of each KPI whose fields were text."""
    found, sent = table.columns, table.layout.kpis
    if isinstance(found, columns.Together) and list(map(sent.get, found.first_keys)) == kpis:
        return found.matrix, {}
    read, stated = dict.fromkeys(kpis, np.full(len(table.place), ABSENT)), {}
    for column, kpi in sent.items():
        unit = names.unit_of(column) or units.get(kpi)
        read[kpi], stated[kpi] = columns.numbers(found[column], table.decimal, unit)
        for mark in values.unmeasured(column):
            read[kpi] = np.where(np.abs(read[kpi] - mark) < values.TOLERANCE, np.nan, read[kpi])
    return np.array(list(read.values())).reshape(-1, len(table.place)).T, stated


def joined_ids(table: Table, role: list[str], faults: dict[int, Fault]) -> list[Any]:
    """Each row's id from the columns of one role, or None."""
    parts = []
    for column in role:
        texts, unusable = columns.ids(table.columns[column], table.native, table.decimal)
        for row, text in enumerate(texts if unusable else ()):
            if text in unusable:
                faults[row] = Fault(
                    table.place[row], "bad_id", f'{unusable[text]} in "{column}"', text
                )
        parts.append(texts)
    if len(parts) > 1:
        return ["/".join(filter(None, it)) or None for it in zip(*parts, strict=True)]
    return parts[0] if parts else [None] * len(table.place)


def _check_lacking(
    table: Table, records: Records, kpis: Sequence[str] | None, faults: dict[int, Fault]
) -> None:
    """Of the messages that lack KPIs, marks the heartbeats and refuses those that are of no use."""

    def sent(keys: list[str], row: int) -> int:
        return sum(
            type(table.columns[key]) is not np.ndarray or table.columns[key][row] != ABSENT
            for key in keys
        )

    others = [column for column, why in table.layout.left_out.items() if why == NOT_ASKED_FOR]
    width, known = records.values.shape[1], (records.values != ABSENT).sum(axis=1)
    for row in np.flatnonzero((2 * known < width) | (known == 0)).tolist():
        place, unknown = table.place[row], sent(others, row)
        # A record may leave out any of its KPIs. One that has mostly others is for another model.
        if kpis and unknown >= max(known[row], 1):
            lacking = [
                it for it, value in zip(kpis, records.values[row], strict=True) if value == ABSENT
            ]
            detail = (
                f"it lacks {len(lacking)} of the model's {width} KPIs, {quoted(lacking, 10)}, and "
                "has others.\nThat is the wrong model or the wrong data: train on data like this."
            )
            faults.setdefault(row, Fault(place, "wrong_kpis", detail))
        elif not known[row] and not unknown:
            if sent(list(table.layout.kpis), row) or not (records.cell[row] or records.ue[row]):
                faults.setdefault(row, Fault(place, "bad_kpi", "no KPI in it is a number"))
            records.heartbeat[row] = records.ue[row] is None


def merged(parts: list[Rows], kpis: Sequence[str]) -> tuple[Records, np.ndarray]:
    """Their usable records in order of arrival, with NaN for `ABSENT`; and the place of each."""
    if len(parts) == 1 and parts[0].kpis == kpis and not parts[0].faults:
        found, place = parts[0].records, parts[0].table.place
    else:
        found, place = _interleaved(parts, kpis)
    matrix = np.ascontiguousarray(found.values)
    matrix[matrix == ABSENT] = np.nan
    ts = found.ts.astype(np.int64)
    return Records(ts, found.cell, found.ue, matrix, found.heartbeat, found.label), place


def _interleaved(parts: list[Rows], kpis: Sequence[str]) -> tuple[Records, np.ndarray]:
    count, start = sum(len(part.records) for part in parts), 0
    ts, label, matrix = np.zeros(count), np.full(count, np.nan), np.full((count, len(kpis)), np.nan)
    (place, order), (heartbeat, usable) = np.zeros((2, count), np.int64), np.ones((2, count), bool)
    for table, its_kpis, records, faults, _ in parts:
        usable[[start + row for row in faults]] = False
        rows = slice(start, start := start + len(records))
        ts[rows], heartbeat[rows], place[rows] = records.ts, records.heartbeat, table.place
        matrix[rows, list(map(kpis.index, its_kpis))] = records.values
        order[rows] = 0 if table.order is None else table.order
        label[rows] = np.nan if records.label is None else records.label
    cell = list(chain.from_iterable(part.records.cell for part in parts))
    ue = list(chain.from_iterable(part.records.ue for part in parts))
    kept = np.lexsort((order, place))
    kept = kept[usable[kept]]
    labelled = any(part.records.label is not None for part in parts)
    return Records(ts, cell, ue, matrix, heartbeat, label if labelled else None)[kept], place[kept]
