"""A batch of messages as tables: its rows are sorted by shape, and each shape is read at once."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ranwatch.codecs.feeds import fields, messages, tables
from ranwatch.codecs.feeds.fields import Malformed
from ranwatch.codecs.feeds.shapes import Entry, Shape
from ranwatch.codecs.typed import kpi_struct
from ranwatch.records import Records

_PIECE = 1024  # rows


class Report(msgspec.Struct, omit_defaults=True, gc=False):
    """Encodes as a native record. With neither `ue` nor `kpis` it is a heartbeat."""

    ts: int  # epoch milliseconds
    cell: str
    ue: str | None = None
    kpis: Any = None  # encodes as an object of finite numbers, with null where missing


class Table(NamedTuple):
    """Reports that have the same KPIs."""

    message: np.ndarray  # (records,) the position in the batch of the message that each came from
    order: np.ndarray  # (records,) rises among the reports of one message
    kpis: tuple[str, ...] | None  # None for heartbeats
    records: Records


@dataclass(frozen=True, slots=True)
class Batch:
    size: int  # messages
    tables: list[Table]
    refused: dict[int, Malformed]  # by position. A refused message has no report in any table.

    def reports(self) -> list[list[Report]]:
        """Those of each message: none if it is refused, or is about something else."""
        placed: list[tuple[int, int, Report]] = []
        for message, order, kpis, records in self.tables:
            values = repeat(None) if kpis is None else _named(kpis, records.values)
            made = map(Report, records.ts.tolist(), records.cell, records.ue, values)
            placed += zip(order.tolist(), message.tolist(), made, strict=True)
        found: list[list[Report]] = [[] for _ in range(self.size)]
        for _, position, report in sorted(placed):
            found[position].append(report)
        return found


def _named(kpis: tuple[str, ...], values: np.ndarray) -> Iterator[Any]:
    """For each row of (records, KPIs), something that encodes as an object of its KPIs."""
    with suppress(ValueError):  # a field's name can hold no quote
        if kpis:
            return map(kpi_struct(kpis), *values.T.tolist())  # a third of the cost of dicts
    return map(dict, map(zip, repeat(kpis), values.tolist()))


class _Faults:
    """The first fault of each message, whatever the order in which its rows are read."""

    def __init__(self) -> None:
        self.ends: list[int] = []  # by message, the number of rows up to its end
        self.refused: dict[int, Malformed] = {}
        self._first: dict[int, int] = {}

    def of_message(self, position: int, error: Malformed) -> None:
        # A copy, since a traceback would keep the whole batch alive.
        self.refused[position] = Malformed(error.cause, str(error))

    def of_row(self, places: Sequence[int], row: int, error: Malformed) -> None:
        place = places[row]
        position = bisect(self.ends, place)
        if place < self._first.get(position, place + 1):
            self._first[position] = place
            self.of_message(position, error)


def read(
    batch: Sequence[Any], entries_of: Callable[[Any], Iterable[Entry]], roles: tables.Roles
) -> Batch:
    entries: list[Entry] = []
    faults = _Faults()
    for position, message in enumerate(batch):
        try:
            its = entries_of(message)
            # `+=` keeps the rows before a failure, whose faults come first.
            entries += its if type(its) is list and len(its) <= _PIECE else _until_fault(its, roles)
        except Malformed as error:
            faults.of_message(position, error)
        faults.ends.append(len(entries))

    found, ends = [], np.array(faults.ends)
    for kind, (places, rows) in _alike(entries, faults).items():
        if isinstance(kind, Shape):
            refuse = partial(faults.of_row, places)
            parts = list(tables.flat(kind.table(rows), len(rows), roles, refuse))
        else:
            parts = [tables.native(kind, rows)]
        order = np.array(places)
        owner = ends.searchsorted(order, "right")
        found += [Table(owner[at], order[at], kpis, records) for at, kpis, records in parts]
    if faults.refused:
        found = _without(faults.refused, found, len(batch))
    return Batch(len(batch), found, faults.refused)


def _until_fault(entries: Iterable[Entry], roles: tables.Roles) -> Iterator[Entry]:
    """Tries a long message piece by piece, so that a bad one is refused without reading it all."""
    piece = []
    for entry in entries:
        yield entry
        piece.append(entry)
        if len(piece) == _PIECE:
            if read([piece], list, roles).refused:
                return
            piece = []


def _alike(entries: list[Entry], faults: _Faults) -> dict[Any, tuple[list[int], list[tuple]]]:
    """Places and rows: by shape, or for native records by the names of their KPIs."""
    alike: dict[Any, tuple[list[int], list[tuple]]] = defaultdict(lambda: ([], []))
    for place, (shape, row) in enumerate(entries):
        kind: Any = shape
        if shape.may_be_native and messages.is_native(named := shape.row(row)):
            try:
                kind, row = fields.native(named)
            except Malformed as error:
                faults.of_row([place], 0, error)
                continue
        places, rows = alike[kind]
        places.append(place)
        rows.append(row)
    return alike


def _without(refused: Iterable[int], found: list[Table], size: int) -> list[Table]:
    sound = np.ones(size, bool)
    sound[list(refused)] = False
    return [
        Table(message[kept], order[kept], kpis, records[kept])
        for message, order, kpis, records in found
        if len(kept := np.flatnonzero(sound[message]))
    ]
