"""The sliding window of each series, with missing values filled in."""

from dataclasses import dataclass

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.scaling import Scaler
from ranwatch.engine.state import Scope, State, put

_LARGEST = float(np.finfo(np.float32).max)


def _stretches(tape: np.ndarray, length: int) -> np.ndarray:
    """A view, (starts, length, KPIs), of every stretch of `length` rows of a contiguous tape."""
    shape = (max(len(tape) - length + 1, 0), length, tape.shape[1])
    return np.ndarray(shape, tape.dtype, tape, strides=(tape.strides[0], *tape.strides))


@dataclass(frozen=True, slots=True)
class WindowBatch:
    """The window that ends at each of n records. Overlapping windows share rows of one tape."""

    tape: np.ndarray  # (rows, KPIs) float32, scaled
    start: np.ndarray  # (n,) the tape row at which each window starts
    length: int
    filled: np.ndarray  # (n,) float32: records in the window; copies of the oldest pad the rest
    missing: np.ndarray  # (n, KPIs) float32: how many records in a row have lacked each KPI

    def __len__(self) -> int:
        return len(self.start)

    def inputs(self, rows: slice | np.ndarray) -> dict[str, np.ndarray]:
        """The inputs of the scorer and the explainer; `window` is (rows, length, KPIs)."""
        return {
            "window": _stretches(self.tape, self.length)[self.start[rows]],
            "filled": self.filled[rows],
            "missing": self.missing[rows],
        }


class Windows:
    """Each slot's newest records: raw, to outlive a model, and scaled, so as to scale them once."""

    def __init__(self, length: int, kpis: int, scaler: Scaler) -> None:
        self._length = length
        self._scaler = scaler
        self._count = np.zeros(0, np.int64)  # records since the window started afresh
        self._missing = np.zeros((0, kpis), np.float32)
        self._raw = np.zeros((0, length, kpis), np.float32)  # a ring; NaN stands for the median
        self._scaled = np.zeros((0, length - 1, kpis), np.float32)  # oldest first

    def push(self, slot: np.ndarray, fresh: np.ndarray, values: np.ndarray) -> WindowBatch:
        """Appends records that are grouped by slot. A `fresh` one empties its window first."""
        self._reserve(int(slot.max(initial=-1)) + 1)
        past = self._length - 1
        row = np.arange(len(slot))
        first = groups.firsts(slot)
        last = groups.lasts(first)

        # A run is a stretch of one series' records with no fresh start inside it.
        opens_run = first | fresh
        heads = opens_run.nonzero()[0]
        run = opens_run.cumsum() - 1
        run_slot, run_fresh = slot[heads], fresh[heads]
        count = row + (np.where(run_fresh, 0, self._count[run_slot]) + 1 - heads)[run]

        raw = np.where(np.abs(values) <= _LARGEST, values, np.nan).astype(np.float32)
        missing = self._hold(raw, heads, run, run_slot, run_fresh)
        scaled = self._scaler.scale(raw)

        # On the tape, each run follows the rows that its first window needs.
        start = row + run * past
        tape = np.empty((len(slot) + len(heads) * past, raw.shape[1]), np.float32)
        tape[start + past] = scaled
        stretch = _stretches(tape, past)
        stretch[start[heads]] = self._scaled[run_slot]
        if len(new := heads[run_fresh]):
            stretch[start[new]] = scaled[new, None]

        last_slot = slot[last]
        self._scaled[last_slot] = stretch[start[last] + 1]
        self._count[last_slot] = count[last]
        self._missing[last_slot] = missing[last]
        # Of rows that share a place in the ring, numpy keeps the last.
        self._raw[slot, (count - 1) % self._length] = raw
        filled = np.minimum(count, self._length).astype(np.float32)
        return WindowBatch(tape, start, self._length, filled, missing)

    def _hold(
        self,
        raw: np.ndarray,
        heads: np.ndarray,
        run: np.ndarray,
        run_slot: np.ndarray,
        run_fresh: np.ndarray,
    ) -> np.ndarray:
        """Gives each NaN of `raw` its KPI's last value in the window; returns `missing`."""
        absent = np.isnan(raw)
        missing = np.zeros(raw.shape, np.float32)
        if not absent.any():
            return missing
        kpi = np.flatnonzero(absent.any(axis=0))
        row = np.arange(len(raw))[:, None]
        head = heads[run, None]
        source = np.maximum.accumulate(np.where(absent[:, kpi], -1, row), axis=0)
        in_run = source >= head
        newest = self._raw[run_slot, (self._count[run_slot] - 1) % self._length][:, kpi]
        carried_value = np.where(run_fresh[:, None], np.nan, newest)[run]
        carried_count = np.where(run_fresh[:, None], 0, self._missing[run_slot][:, kpi])[run]
        lacked = np.where(in_run, row - source, row - head + 1 + carried_count)
        held = np.where(in_run, raw[source, kpi], carried_value)
        raw[:, kpi] = np.where(lacked < self._length, held, np.nan)
        missing[:, kpi] = lacked
        return missing

    def save(self, scope: Scope) -> State:
        slots = scope.series
        self._reserve(int(slots.max(initial=-1)) + 1)
        return {
            "count": self._count[slots],
            "missing": self._missing[slots],
            "raw": self._raw[slots],
        }

    def load(self, scope: Scope, state: State) -> None:
        """The state may have been saved under another model."""
        slots = scope.series
        self._reserve(int(slots.max(initial=-1)) + 1)
        for name, array in (("count", self._count), ("missing", self._missing), ("raw", self._raw)):
            put(array, slots, state[name])
        for step in range(self._length - 1):
            place = np.maximum(state["count"] - self._length + 1 + step, 0) % self._length
            self._scaled[slots, step] = self._scaler.scale(self._raw[slots, place])

    def _reserve(self, slots: int) -> None:
        if slots > len(self._count):
            for array in (self._count, self._missing, self._raw, self._scaled):
                groups.grow(array, slots + slots // 32 + 16)
