"""Turns cumulative counters into their increase in one period."""

import math
from collections.abc import Sequence

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.compiled import entry_point
from ranwatch.engine.state import Scope, State, put


class Counters:
    """A counter's first value, and one after a reset or a silence, has no increase: it is NaN."""

    def __init__(self, columns: Sequence[int], period_ms: float) -> None:
        self._columns = np.array(columns, np.int64)
        self._period_ms = float(period_ms)
        self._last = np.zeros((0, 2, len(columns)))  # by series slot: each one's value and its time

    def convert(
        self, slot: np.ndarray, restarts: np.ndarray, ts: np.ndarray, values: np.ndarray
    ) -> None:
        """Changes `values`, which is (n, KPIs). The others are (n,)."""
        if len(self._columns):
            _convert(self._last, self._columns, self._period_ms, slot, restarts, ts, values)

    def save(self, scope: Scope) -> State:
        return {"columns": self._columns, "last": self._last[scope.series]}

    def load(self, scope: Scope, state: State) -> None:
        self._last[scope.series] = np.nan
        if np.array_equal(state["columns"], self._columns):
            put(self._last, scope.series, state["last"])

    def grow(self, slots: int) -> None:
        groups.grow(self._last, slots)


@entry_point
def _convert(
    last: np.ndarray,
    columns: np.ndarray,
    period_ms: float,
    slot: np.ndarray,
    restarts: np.ndarray,
    ts: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(slot)):
        totals, times = last[slot[row], 0], last[slot[row], 1]
        for index in range(len(columns)):
            if restarts[row]:
                totals[index] = times[index] = math.nan
            total = values[row, columns[index]]
            increase, step_ms = total - totals[index], ts[row] - times[index]
            is_sound = increase >= 0 and step_ms > 0
            values[row, columns[index]] = increase * period_ms / step_ms if is_sound else math.nan
            if math.isfinite(total):
                totals[index], times[index] = total, ts[row]
