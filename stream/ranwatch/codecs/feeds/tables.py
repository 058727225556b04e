"""Rows of one shape to records, a column at a time."""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs import layout, names, times, values
from ranwatch.codecs.feeds import fields
from ranwatch.codecs.feeds.fields import Malformed
from ranwatch.errors import CaptureError
from ranwatch.records import Records
from ranwatch.settings import CaptureSettings

Roles = tuple[str | None, ...]  # the columns of time, cell and UE in training, then its odd KPIs
Refuse = Callable[[int, Malformed], None]  # is told of a row, and what is wrong with it
# Which of the rows these are, the names of their KPIs (None for heartbeats), and their records.
Part = tuple[np.ndarray, tuple[str, ...] | None, Records]

_NO_FLAGS = CaptureSettings()
_EXACT = {str, int, type(None)}  # as keys of a dict, 1 and 1.0 and True would be one


class _Plan(NamedTuple):
    chosen: layout.Layout
    kpis: tuple[str, ...]
    marked: np.ndarray  # (marks,) the KPI that each of `marks` is for
    marks: np.ndarray  # (marks, 1) the values that mean "no measurement"


def native(kpis: tuple[str, ...] | None, rows: list[tuple]) -> Part:
    """Of rows that have been checked: the time, the cell, the UE and then the KPIs."""
    ts, cell, ue, *columns = zip(*rows, strict=True)
    matrix, _ = _matrix(columns, len(rows))
    heartbeat = np.full(len(rows), kpis is None)
    records = Records(np.array(ts, np.int64), list(cell), list(ue), matrix.T, heartbeat)
    return np.arange(len(rows)), kpis, records


def flat(
    table: dict[str, Sequence[Any]], count: int, roles: Roles, refuse: Refuse
) -> Iterator[Part]:
    """The `count` rows of a table. Those that it refuses stay among them, to be thrown away."""
    try:
        chosen, kpis, marked, marks = _plan(tuple(table), roles)
    except Malformed as error:
        for at in range(count):
            refuse(at, error)
        return
    ts = _times([table[it] for it in chosen.time] or [[None] * count], refuse)
    cell = [it or layout.DEFAULT_CELL for it in _ids(table, chosen.cell, count, refuse)]
    ue = _ids(table, chosen.ue, count, refuse)
    matrix, worded = _matrix([table[it] for it in chosen.kpis], count)
    mark, row = np.nonzero(abs(matrix[marked] - marks) < values.TOLERANCE)
    matrix[marked[mark], row] = np.nan
    records = Records(ts, cell, ue, matrix.T, np.full(count, not kpis))
    if kpis and not worded:
        yield np.arange(count), kpis, records
        return
    # A field that is not a number, such as a mode's name, is no KPI of its row.
    alike = defaultdict(list)
    for at, (_, *words) in enumerate(zip(range(count), *worded.values(), strict=True)):
        alike[tuple(words)].append(at)
    for pattern, rows in alike.items():
        dropped = {kpi for kpi, word in zip(worded, pattern, strict=True) if word}
        kept = [kpi for kpi in range(len(kpis)) if kpi not in dropped]
        if not kept:
            for at in rows:
                if kpis or ue[at] or not chosen.cell:
                    refuse(at, Malformed("bad_kpi", "it has no KPIs that are numbers"))
        some = records[np.array(rows)]
        some = Records(some.ts, some.cell, some.ue, some.values[:, kept], some.heartbeat)
        yield np.array(rows), tuple(kpis[kpi] for kpi in kept) or None, some


def order_matters(columns: tuple[str, ...], roles: Roles) -> bool:
    """Whether these columns could be read otherwise in another order, as with two sites or two
    spellings of a KPI."""
    try:
        plans = _plan(columns, roles), _plan(columns[::-1], roles)
    except Malformed:  # its words list the columns
        return True
    ahead, back = ((it.chosen.time, it.chosen.cell, it.chosen.ue) for it in plans)
    kpis = plans[0].kpis
    return ahead != back or len(set(map(names.key, kpis))) < len(kpis) or len(kpis) > limits.KPIS


@lru_cache(maxsize=1024)
def _plan(keys: tuple[str, ...], roles: Roles) -> _Plan:
    fields.check_names(keys)
    try:
        time, cell, ue, *odd = roles or (None, None, None)
        remembered = Columns(time=time, cell=cell, ue=ue, odd_kpis=list(filter(None, odd)))
        chosen = layout.choose(keys, _NO_FLAGS, remembered)
    except CaptureError as error:
        raise Malformed("bad_shape", str(error).splitlines()[0]) from None
    kpis = tuple(chosen.kpis.values())
    pairs = [(kpi, mark) for kpi, name in enumerate(kpis) for mark in values.unmeasured(name)]
    marked, marks = np.array(pairs, np.float64).reshape(-1, 2).T
    return _Plan(chosen, kpis, marked.astype(np.intp), marks[:, None])


def _times(columns: list[Sequence[Any]], refuse: Refuse) -> np.ndarray:
    counts = columns[-1]
    # Counts whose extremes are dates in one unit all are. A NaN escapes both, but not the sum.
    if fields.NUMBERS.issuperset(map(type, counts)) and 0 < min(counts) <= max(counts) < 2**64:
        unit = times.epoch_unit(min(counts))
        if unit and unit == times.epoch_unit(max(counts)) and not math.isnan(sum(counts)):
            return np.rint(np.array(counts, np.float64) * times.MS_PER[unit]).astype(np.int64)
    return np.array([it or 0 for it in _each(fields.timestamp, columns, refuse)], np.int64)


def _ids(
    table: dict[str, Sequence[Any]], columns: list[str], count: int, refuse: Refuse
) -> list[str | None]:
    parts = [_each(partial(fields.identity, column=it), [table[it]], refuse) for it in columns]
    if len(parts) > 1:
        return ["/".join(filter(None, it)) or None for it in zip(*parts, strict=True)]
    return parts[0] if parts else [None] * count


def _matrix(columns: Sequence[Sequence], count: int) -> tuple[np.ndarray, dict[int, list[bool]]]:
    """(KPIs, rows), with NaN where missing; and by KPI, which of its fields are not numbers."""
    matrix, worded = np.empty((len(columns), count)), {}
    pack = struct.Struct(f"{count}d").pack_into  # checks and converts at once, quicker than NumPy
    for kpi, column in enumerate(columns):
        try:
            try:
                pack(matrix.data, 8 * count * kpi, *column)
            except struct.error:
                pack(
                    matrix.data, 8 * count * kpi, *[math.nan if it is None else it for it in column]
                )
        except struct.error:
            numbers = _each(values.number, [column], lambda *_: None)
            matrix[kpi] = [number[0] if number else math.nan for number in numbers]
            if None in numbers:
                worded[kpi] = [number is None for number in numbers]
    matrix[np.isinf(matrix)] = np.nan
    return matrix, worded


def _each(read: Callable[..., Any], columns: list[Sequence[Any]], refuse: Refuse) -> list[Any]:
    """What `read` makes of each row, or None for a fault. Equal fields are read once."""
    column = columns[0]
    if len(columns) == 1 and _EXACT.issuperset(map(type, column)):
        try:
            known = {field: read(field) for field in set(column)}
            return list(map(known.__getitem__, column))
        except Malformed:
            pass
    found = []
    for row, arguments in enumerate(zip(*columns, strict=True)):
        try:
            found.append(read(*arguments))
        except Malformed as error:
            refuse(row, error)
            found.append(None)
    return found
