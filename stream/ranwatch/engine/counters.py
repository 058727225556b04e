"""Turns cumulative counters into their increase in one period."""

from collections.abc import Sequence

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.state import Scope, State, put


class Counters:
    """A counter's first value, and one after a reset or a silence, has no increase: it is NaN."""

    def __init__(self, columns: Sequence[int], period_ms: float) -> None:
        self._columns = list(columns)
        self._period_ms = period_ms
        self._last = np.zeros((0, 2, len(columns)))  # by series slot: each one's value and its time

    def convert(
        self, slot: np.ndarray, restarts: np.ndarray, ts: np.ndarray, values: np.ndarray
    ) -> None:
        """Changes `values`, whose rows are grouped by slot."""
        if not (self._columns and len(slot)):
            return
        self._reserve(slot)
        totals = values[:, self._columns]
        readings = np.stack([totals, np.broadcast_to(ts[:, None], totals.shape)], axis=1)
        first, row = groups.firsts(slot), np.arange(len(slot))[:, None]
        # Each row's newest reading: its own, an earlier one in the batch, or the slot's last.
        head = np.maximum.accumulate(np.where((first | restarts)[:, None], row, 0))
        source = np.maximum.accumulate(np.where(np.isfinite(totals), row, -1))
        carried = np.where(restarts[head, None], np.nan, self._last[slot])
        in_batch = np.take_along_axis(readings, source[:, None], axis=0)
        newest = np.where((source >= head)[:, None], in_batch, carried)
        before = groups.previous(newest, first, self._last[slot[first]])
        self._last[slot] = newest
        with np.errstate(all="ignore"):
            increase, step_ms = (readings - before).transpose(1, 0, 2)
            is_sound = (increase >= 0) & (step_ms > 0) & ~restarts[:, None]
            rate = increase * self._period_ms / step_ms
        values[:, self._columns] = np.where(is_sound, rate, np.nan)

    def save(self, scope: Scope) -> State:
        self._reserve(scope.series)
        return {"columns": np.array(self._columns, np.int64), "last": self._last[scope.series]}

    def load(self, scope: Scope, state: State) -> None:
        self._reserve(scope.series)
        self._last[scope.series] = np.nan
        if state["columns"].tolist() == self._columns:
            put(self._last, scope.series, state["last"])

    def _reserve(self, slots: np.ndarray) -> None:
        self._last = groups.grown(self._last, int(slots.max(initial=-1)) + 1)
