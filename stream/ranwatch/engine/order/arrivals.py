"""Remembers each series' latest timestamps, to tell a late record from one that was sent twice."""

import math
from typing import Any

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups
from ranwatch.engine.compiled import compiled, entry_point
from ranwatch.engine.series.tracker import Placed, Tracker
from ranwatch.engine.state import Scope, State, put
from ranwatch.records import Records

# How an arriving record relates to the earlier records of its series.
NEXT = 0  # later than all before it
LATE = 1  # not seen before, but older than one that was
RESET = 2  # the clock has gone back
PART = 3  # other KPIs for a time that was seen
SEEN = 4  # sent twice
OLD = 5  # too old to tell

_REMEMBERED = 32  # records of each series
_SHAPE_BITS = 16  # an entry is a timestamp, followed by a digest of which KPIs had values
_SHAPE_MASK = 2**_SHAPE_BITS - 1
_HISTORY = np.dtype(
    [
        ("entries", "i8", _REMEMBERED),  # a ring
        ("count", "i8"),
        ("newest", "i8"),
        ("gap_end", "i8"),  # the last timestamp that came after a missing report
        ("too_old", "i8"),  # consecutive OLD records
    ]
)


class Arrivals:
    def __init__(self, manifest: Manifest, tracker: Tracker) -> None:
        self.limit_ms = round(max(30_000, 30 * manifest.period_ms))  # of lateness
        self._period_ms = float(manifest.period_ms)
        self._most_too_old = manifest.window
        self._tracker = tracker
        self._histories = np.zeros(0, _HISTORY)  # by series slot
        # By slot: the generation that its history is of.
        self._seen_generations = np.zeros(0, np.int64)

    def classify(self, records: Records, placed: Placed) -> tuple[np.ndarray, np.ndarray]:
        """Each record's kind, and how many milliseconds it is behind its series' newest."""
        self._reserve()
        kinds, behind_ms = np.zeros(len(records), np.int8), np.zeros(len(records), np.int64)
        history = self._histories, self._seen_generations, self._tracker.generations
        # Always the same kinds of array, or numba would compile again for each.
        ts, values = records.ts.astype(np.int64), np.require(records.values, float, ["C", "W"])
        rules = self._period_ms, self.limit_ms, self._most_too_old
        _classify(*history, placed.slot, ts, values, *rules, kinds, behind_ms)
        return kinds, behind_ms

    def save(self, scope: Scope) -> State:
        self._reserve()
        histories = groups.take(self._histories, scope.series)
        histories["count"] *= (
            self._seen_generations[scope.series] == self._tracker.generations[scope.series]
        )
        return {"histories": histories}

    def load(self, scope: Scope, state: State) -> None:
        self._reserve()
        if state:  # checkpoints have it from format 3
            put(self._histories, scope.series, state["histories"])
            self._seen_generations[scope.series] = self._tracker.generations[scope.series]

    def _reserve(self) -> None:
        if (slots := len(self._tracker.generations)) > len(self._seen_generations):
            groups.grow(self._histories, slots)
            groups.grow(self._seen_generations, slots)


@compiled
def _look_back(history: Any, ts: int, shape: int, limit_ms: int, most_too_old: int) -> int:
    """The kind of a record that is no later than its series' newest."""
    is_near = history.newest - ts <= limit_ms
    is_covered, is_other_shape = False, True
    for entry in history.entries[: history.count]:
        is_same_shape = entry & _SHAPE_MASK == shape
        if entry >> _SHAPE_BITS == ts:
            return SEEN if is_same_shape else PART
        is_covered |= entry >> _SHAPE_BITS < ts
        is_other_shape &= not is_same_shape
    if is_covered:
        return LATE if is_near else RESET  # the newest timestamp was wrong
    if is_near and history.count < _REMEMBERED:
        return LATE
    # It is older than all that is remembered.
    if is_near and is_other_shape:
        return PART
    if is_near and ts < history.gap_end:
        return LATE
    history.too_old += 1
    if history.too_old <= most_too_old:
        return OLD
    history.count = 0
    return RESET


@entry_point
def _classify(
    histories: np.ndarray,
    seen_generations: np.ndarray,
    generations: np.ndarray,
    slots: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    period_ms: float,
    limit_ms: int,
    most_too_old: int,
    kinds: np.ndarray,
    behind_ms: np.ndarray,
) -> None:
    for row in range(len(slots)):
        slot, ts = slots[row], times[row]
        if slot < 0:
            continue
        history = histories[slot]
        if seen_generations[slot] != generations[slot]:
            seen_generations[slot], history.count = generations[slot], 0
        shape = 0
        for value in values[row]:
            shape = (3 * shape + math.isfinite(value)) & _SHAPE_MASK
        if history.count and ts <= history.newest:
            behind_ms[row] = history.newest - ts
            kinds[row] = _look_back(history, ts, shape, limit_ms, most_too_old)
            if kinds[row] >= PART:
                continue
        if not history.count:
            history.gap_end = 0
        elif ts - history.newest > 1.5 * period_ms:
            history.gap_end = ts
        if kinds[row] != LATE:
            history.newest = ts
        history.entries[history.count % _REMEMBERED] = ts << _SHAPE_BITS | shape
        history.count, history.too_old = history.count + 1, 0
