"""The sliding window of each series, with missing values filled in."""

import math
from dataclasses import dataclass

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.compiled import entry_point, inlined
from ranwatch.engine.series.scaling import Scaler
from ranwatch.engine.state import Scope, State, put

_LARGEST = float(np.finfo(np.float32).max)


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
        tape = self.tape
        shape = (max(len(tape) - self.length + 1, 0), self.length, tape.shape[1])
        every_window = np.ndarray(shape, tape.dtype, tape, strides=(tape.strides[0], *tape.strides))
        return {
            "window": every_window[self.start[rows]],
            "filled": self.filled[rows],
            "missing": self.missing[rows],
        }


class Windows:
    """Each slot's newest records: raw, for a change of model, and scaled, to save work."""

    def __init__(self, length: int, kpis: int, scaler: Scaler) -> None:
        self._length = length
        self._scaler = scaler
        self._count = np.zeros(0, np.int64)  # records since the window was last emptied
        self._missing = np.zeros((0, kpis), np.float32)
        # Rings, in which record number n, from 0, is at n modulo the ring's length.
        self._raw = np.zeros((0, length, kpis), np.float32)  # NaN stands for the median
        self._scaled = np.zeros((0, length - 1, kpis), np.float32)
        self._head = np.zeros(0, np.int64)  # working space for `_plan_tape`

    def push(self, slot: np.ndarray, fresh: np.ndarray, values: np.ndarray) -> WindowBatch:
        """Appends n records. A `fresh` one empties its window first."""
        number, head, start = np.empty((3, len(slot)), np.int64)
        raw, missing = np.empty((2, *values.shape), np.float32)
        _append(self._count, self._missing, self._raw, slot, fresh, values, number, raw, missing)
        rows = _plan_tape(self._head, self._length - 1, slot, number, head, start)
        tape = np.empty((rows, values.shape[1]), np.float32)
        _write_tape(self._scaled, slot, number, head, start, self._scaler.scale(raw), tape)
        filled = np.minimum(number + 1, self._length, dtype=np.float32)
        return WindowBatch(tape, start, self._length, filled, missing)

    def save(self, scope: Scope) -> State:
        slots = scope.series
        return {
            "count": self._count[slots],
            "missing": self._missing[slots],
            "raw": self._raw[slots],
        }

    def load(self, scope: Scope, state: State) -> None:
        """The state may have been saved under another model."""
        slots = scope.series
        for name, array in (("count", self._count), ("missing", self._missing), ("raw", self._raw)):
            put(array, slots, state[name])
        past = self._length - 1
        for number in state["count"] - np.arange(1, self._length)[:, None]:
            raw = self._raw[slots, np.maximum(number, 0) % self._length]
            self._scaled[slots, number % past] = self._scaler.scale(raw)

    def grow(self, slots: int) -> None:
        for array in (self._count, self._missing, self._raw, self._scaled, self._head):
            groups.grow(array, slots)


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fills `target` from the start of `source`. Both are contiguous."""
    for index in range(target.size):
        target.flat[index] = source.flat[index]


@entry_point
def _append(
    counts: np.ndarray,
    lacked: np.ndarray,
    rings: np.ndarray,
    slots: np.ndarray,
    fresh: np.ndarray,
    values: np.ndarray,
    number: np.ndarray,
    raw: np.ndarray,
    missing: np.ndarray,
) -> None:
    """Fills the last three arrays. A missing value repeats the last one that is in the window."""
    length = rings.shape[1]
    for row in range(len(slots)):
        slot = slots[row]
        number[row] = 0 if fresh[row] else counts[slot]
        counts[slot], place = number[row] + 1, number[row] % length
        for kpi in range(values.shape[1]):
            value, absent = values[row, kpi], 0.0
            if not abs(value) <= _LARGEST:
                absent = 1 if fresh[row] else lacked[slot, kpi] + 1
                is_held = absent < length and not fresh[row]
                value = rings[slot, place - 1, kpi] if is_held else math.nan
            raw[row, kpi] = rings[slot, place, kpi] = value
            missing[row, kpi] = lacked[slot, kpi] = absent


@entry_point
def _plan_tape(
    head_of: np.ndarray,
    past: int,
    slots: np.ndarray,
    number: np.ndarray,
    head: np.ndarray,
    start: np.ndarray,
) -> int:
    """Gives `head` and `start`, and returns the length of the tape.

    A run is one series' records in the batch, up to a fresh start. Its head is the first of them.
    On the tape, each run follows the `past` rows that its head's window needs.
    """
    for row in range(len(slots)):
        head_of[slots[row]] = -1
    for row in range(len(slots)):
        if head_of[slots[row]] < 0 or number[row] == 0:
            head_of[slots[row]], start[row] = row, past
        head[row] = head_of[slots[row]]
        start[head[row]] += 1  # for now, the rows that the run takes
    length = 0
    for row in range(len(slots)):
        if head[row] == row:
            start[row], length = length, length + start[row]
        else:
            start[row] = start[head[row]] + number[row] - number[head[row]]
    return length


@entry_point
def _write_tape(
    rings: np.ndarray,
    slots: np.ndarray,
    number: np.ndarray,
    head: np.ndarray,
    start: np.ndarray,
    scaled: np.ndarray,
    tape: np.ndarray,
) -> None:
    past = rings.shape[1]
    for row in range(len(slots)):
        ring, oldest = rings[slots[row]], number[row] % past
        window = tape[start[row] :]
        if number[row] == 0:
            for place in range(past):
                _copy(scaled[row], ring[place])
        if head[row] == row:
            _copy(ring[oldest:], window[: past - oldest])
            _copy(ring, window[past - oldest : past])
        _copy(scaled[row], window[past])
        _copy(scaled[row], ring[oldest])
