"""Counts each cell's silence by the wall clock, and tells the engine when it is too long."""

import time
from collections.abc import Callable

import numpy as np

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.pipeline import Engine, EngineOutput
from ranwatch.worker.partition import MOVING_SECONDS, Partition

_LONGEST_OUTAGE_MS = 7 * 86_400_000
_REMEMBERED_SECONDS = 86_400  # a dropped cell is still reported as silent until this age


class Silence:
    """Belongs to one engine, whose cell slots it uses."""

    def __init__(self, engine: Engine, is_elsewhere: Callable[[str, int], bool]) -> None:
        self._engine, self._is_elsewhere = engine, is_elsewhere
        self._ms = np.zeros(0)  # by cell slot; counted only while the worker was keeping up
        self._heard = np.zeros(0, bool)  # since the last count
        self._has_expired = np.zeros(0, bool)  # the engine has already dropped the cell's series

    @property
    def seconds(self) -> np.ndarray:
        """How long each cell has been silent, by cell slot."""
        self._reserve()
        return self._ms / 1000

    def note_heard(self, cells: np.ndarray) -> None:
        self._reserve()
        self._heard[cells] = True

    def count(self, partition: Partition, seconds: float) -> None:
        """Adds `seconds` to each cell that has not been heard since the last call."""
        self._reserve()
        names, live = self._engine.tracker.cells.names, self._live(partition)
        heard, now = live[self._heard[live]], time.time()
        self._ms[live] += 1000 * seconds
        self._ms[heard] = 0
        self._heard[heard] = self._has_expired[heard] = False
        for slot in heard.tolist():
            partition.last_seen.pop(names[slot][1], None)
            partition.last_seen[names[slot][1]] = now
        if len(heard) < len(live):
            partition.unsaved_seconds += seconds

    def cells_to_release(self, partition: Partition) -> list[str]:
        """The cells whose records have waited long enough for late records or missing parts."""
        engine, names = self._engine, self._engine.tracker.cells.names
        if not (waits_ms := engine.order.holding(partition.number)):
            return []
        cells = np.array(list(waits_ms))
        limit_ms = np.minimum(list(waits_ms.values()), engine.detection.silence_limits(cells))
        return [names[slot][1] for slot in cells[self._ms[cells] > limit_ms].tolist()]

    def handle_silence(self, partition: Partition) -> EngineOutput | None:
        """The output for the cells that are past their limit. None if nothing has changed."""
        engine, cells = self._engine, self._overdue(partition)
        cells = cells[~self._may_have_moved(partition, cells)]
        state = engine.detection.memory.cells
        cells = cells[~(self._has_expired[cells] & state["in_outage"][cells])]
        if not len(cells):
            return None
        were_silent = state["is_silent"][cells].all()
        output = engine.handle_silence(cells, self._ms[cells])
        self._has_expired[cells] = self._ms[cells] > engine.tracker.silence_ms
        return output if output.events or not were_silent else None

    def cells_to_drop(self, partition: Partition) -> np.ndarray:
        """The slots of the cells to drop. Call it after `handle_silence`."""
        cells, state = self._overdue(partition), self._engine.detection.memory.cells
        # A cell that is often silent has an outage later: at twice its usual silence.
        longest_ms = np.where(
            state["in_outage"][cells], _LONGEST_OUTAGE_MS, 2 * state["usual_silence_ms"][cells]
        )
        longest_ms = np.maximum(longest_ms, self._engine.detection.silence_limits(cells))
        longest_ms += self._engine.detection.feedback.excused_ms(cells)
        is_over = self._has_expired[cells] & (self._ms[cells] > longest_ms)
        return cells[is_over | self._may_have_moved(partition, cells)]

    def _overdue(self, partition: Partition) -> np.ndarray:
        cells = self._live(partition)
        return cells[self._ms[cells] > self._engine.detection.silence_limits(cells)]

    def _may_have_moved(self, partition: Partition, cells: np.ndarray) -> np.ndarray:
        """A cell that has moved to another partition is silent here, but has no outage."""
        names = [self._engine.tracker.cells.names[slot][1] for slot in cells.tolist()]
        settled_at = -1 if partition.grown_at is None else partition.grown_at + MOVING_SECONDS
        return np.array(
            [
                self._is_elsewhere(name, partition.number)
                or partition.last_seen.get(name, 0) < settled_at
                for name in names
            ],
            bool,
        )

    def forget(self, partition: Partition) -> None:
        """Removes what the partition remembers of dropped cells."""
        live, last_seen = self._engine.tracker.cells.by_name, partition.last_seen
        oldest = time.time() - _REMEMBERED_SECONDS
        for cell, seen in list(last_seen.items()):
            if len(last_seen) <= limits.CELLS and seen > oldest:
                break
            if (partition.number, cell) not in live:
                del last_seen[cell]

    def save(self, partition: Partition) -> dict[str, float]:
        """Seconds, by cell."""
        self.count(partition, 0)
        names, live = self._engine.tracker.cells.names, self._live(partition)
        silent = live[self._ms[live] > 0].tolist()
        return {names[slot][1]: float(self._ms[slot]) / 1000 for slot in silent}

    def load(self, partition: Partition, seconds: dict[str, float]) -> None:
        self._reserve()
        names, live = self._engine.tracker.cells.names, self._live(partition)
        self._ms[live] = [1000 * seconds.get(names[slot][1], 0) for slot in live.tolist()]
        self._heard[live] = self._has_expired[live] = False

    def _live(self, partition: Partition) -> np.ndarray:
        return self._engine.tracker.cells_in(partition.number)

    def _reserve(self) -> None:
        cells = len(self._engine.tracker.cells.names)
        self._ms = groups.grown(self._ms, cells)
        self._heard = groups.grown(self._heard, cells)
        self._has_expired = groups.grown(self._has_expired, cells)
