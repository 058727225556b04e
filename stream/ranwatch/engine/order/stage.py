"""Sorts the records of a live feed that arrive out of order, and merges those that come in parts.

A cell's records wait only after the cell has shown such disorder, and only as long as it needs.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.order import arrivals
from ranwatch.engine.order.arrivals import Arrivals
from ranwatch.engine.order.queues import CellQueue, WaitingRecord
from ranwatch.engine.series.tracker import Cell, Placed, RecordStatus, Tracker
from ranwatch.engine.state import Scope, State, packed, unpacked
from ranwatch.records import Records

_NO_SOURCE = -1


@dataclass(frozen=True, slots=True)
class Ordered:
    """Records that are ready for the tracker."""

    records: Records
    placed: Placed
    # The position of each in the batch that has arrived, or −1 for one that waited. None if the
    # records are that batch.
    source: np.ndarray | None


class Order:
    def __init__(self, manifest: Manifest, tracker: Tracker) -> None:
        self.arrivals = Arrivals(manifest, tracker)
        self._tracker = tracker
        self._kpis, self._period_ms = len(manifest.kpis), manifest.period_ms
        self._cells: dict[Cell, CellQueue] = {}

    def arrange(
        self, records: Records, partition: list[int], placed: Placed, new_cells: np.ndarray
    ) -> Ordered:
        """Takes a batch as it has arrived. What is refused here is marked in `placed.status`."""
        names, slots = self._tracker.cells.names, self._tracker.cells.by_name
        self._cells |= {names[cell]: self._new_queue(on_trial=True) for cell in new_cells.tolist()}
        self.arrivals.start_cells(new_cells)
        kinds, behind_ms = self.arrivals.classify(records, placed)
        np.less(kinds, arrivals.PART, out=placed.is_new)
        if not (self._cells or kinds.any()):
            return Ordered(records, placed, None)

        # Only the cells that have a queue, or need one now, are taken one record at a time.
        needs_queue = np.zeros(len(names), bool)
        needs_queue[list(map(slots.__getitem__, self._cells))] = True
        needs_queue[placed.cell[(kinds == arrivals.LATE) | (kinds == arrivals.PART)]] = True
        is_queued = (placed.status <= RecordStatus.HEARTBEAT.value) & needs_queue[placed.cell]
        if not len(rows := np.flatnonzero(is_queued)):
            return Ordered(records, placed, None)
        due: list[tuple[Cell, WaitingRecord]] = []
        batch, triggers = records[rows], []
        arrived = map(
            WaitingRecord,
            batch.ts.tolist(),
            batch.ue,
            batch.values.tolist(),
            batch.heartbeat.tolist(),
        )
        about = (array[rows].tolist() for array in (placed.cell, kinds, behind_ms))
        for row, record, cell, kind, behind in zip(rows.tolist(), arrived, *about, strict=True):
            outcome = self._take(names[cell], record, kind, behind)
            if outcome is None:
                is_queued[row] = False
            elif isinstance(outcome, RecordStatus):
                placed.status[row] = outcome
            else:
                due += zip(repeat(names[cell]), outcome)
                triggers += [row] * len(outcome)
        if not is_queued.any():
            return Ordered(records, placed, None)
        direct = np.flatnonzero(~is_queued)
        return self._joined(records, partition, placed.is_new, direct, due, triggers)

    def _take(
        self, cell: Cell, record: WaitingRecord, kind: int, behind_ms: int
    ) -> list[WaitingRecord] | RecordStatus | None:
        """The records that are due, or why this one is refused, or None if it goes on as it is."""
        if (waiting := self._cells.get(cell)) is None:
            if kind not in (arrivals.LATE, arrivals.PART):
                return None  # the tracker refuses a repeat, unless its series had fallen silent
            waiting = self._cells[cell] = self._new_queue(on_trial=False)
            waiting.newest = waiting.released = record.ts + behind_ms
        if kind == arrivals.RESET:
            due = waiting.go_back(record.ts) + waiting.add(record)
        elif held := waiting.find(record):
            if not held.merge(record):
                return [] if record.is_heartbeat else RecordStatus.REPEATED
            waiting.note_part(record.ts, held.parts)
            due = waiting.release_due()
        elif kind == arrivals.PART:
            waiting.note_missed_part(record.ts)
            return RecordStatus.LATE
        elif kind == arrivals.SEEN or (kind == arrivals.OLD and not waiting.has_room_for(record)):
            return RecordStatus.LATE if behind_ms else RecordStatus.REPEATED
        else:
            if kind != arrivals.NEXT:
                waiting.note_late(record.ts)
            due = waiting.add(record)
        if waiting.is_orderly:
            del self._cells[cell]
        return due

    def release(self, cells: Iterable[int]) -> Ordered:
        """Releases all waiting records of these cell slots. Their disorder is remembered."""
        due: list[tuple[Cell, WaitingRecord]] = []
        for cell in map(self._tracker.cells.names.__getitem__, cells):
            if waiting := self._cells.get(cell):
                waiting.end_trial()
                due += zip(repeat(cell), waiting.release_all())
        return self._released(due)

    def end_trials(self) -> Ordered | None:
        """Releases the records that new cells hold only in case more parts follow."""
        due: list[tuple[Cell, WaitingRecord]] = []
        for cell, waiting in self._cells.items():
            if waiting.on_trial:
                waiting.end_trial()
                due += zip(repeat(cell), waiting.release_due())
        return self._released(due) if due else None

    def holding(self, partition: int) -> dict[int, float]:
        """The cell slots that hold records, each with the ms of silence that releases them."""
        slots = self._tracker.cells.by_name
        return {
            slots[cell]: waiting.longest_wait_ms(self._period_ms)
            for cell, waiting in self._cells.items()
            if cell[0] == partition and waiting.queue
        }

    def forget(self, cells: np.ndarray) -> None:
        for cell in cells.tolist():
            self._cells.pop(self._tracker.cells.names[cell], None)

    def _new_queue(self, on_trial: bool) -> CellQueue:
        memory_ms = round(max(120_000, 100 * self._period_ms))
        return CellQueue(self.arrivals.limit_ms, memory_ms, on_trial)

    def _released(self, due: list[tuple[Cell, WaitingRecord]]) -> Ordered:
        records, partition = self._records(due)
        placed = self._tracker.place(records, partition)
        placed.is_new[:] = True
        return Ordered(records, placed, np.full(len(due), _NO_SOURCE))

    def _joined(
        self,
        records: Records,
        partition: list[int],
        is_new: np.ndarray,
        direct: np.ndarray,
        due: list[tuple[Cell, WaitingRecord]],
        triggers: list[int],
    ) -> Ordered:
        """The `direct` rows, and each `due` record in the place of the row that made it due."""
        held, held_partition = self._records(due)
        order = np.argsort(np.append(direct, triggers), kind="stable")
        rows = np.append(direct, len(records) + np.arange(len(due)))[order]
        joined = records.followed_by(held)[rows]
        placed = self._tracker.place(joined, np.array(partition + held_partition)[rows].tolist())
        placed.is_new[:] = np.append(is_new, np.ones(len(due), bool))[rows]
        return Ordered(joined, placed, np.where(rows < len(records), rows, _NO_SOURCE))

    def _records(self, due: list[tuple[Cell, WaitingRecord]]) -> tuple[Records, list[int]]:
        """The due records as a batch, and the partition of each."""
        records = Records(
            np.array([record.ts for _, record in due], np.int64),
            [cell[1] for cell, _ in due],
            [record.ue for _, record in due],
            np.array([record.values for _, record in due], np.float64).reshape(-1, self._kpis),
            np.array([record.is_heartbeat for _, record in due], bool),
        )
        return records, [cell[0] for cell, _ in due]

    def save(self, scope: Scope) -> State:
        own = {cell[1]: it for cell, it in self._cells.items() if cell[0] == scope.partition}
        return {"cells": packed(own)}

    def load(self, scope: Scope, state: State) -> None:
        saved = unpacked(state["cells"], dict[str, CellQueue]) if state else {}  # from format 3
        for name, waiting in saved.items():
            cell = self._tracker.cells.names[self._tracker.cells.by_name[scope.partition, name]]
            self._cells[cell] = waiting
