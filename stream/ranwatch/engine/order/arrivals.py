"""Remembers each series' latest timestamps, to tell a late record from one that was sent twice."""

import math
import weakref
from functools import partial
from typing import Any

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups
from ranwatch.engine.compiled import compiled, entry_point, inlined
from ranwatch.engine.order.coverage import (
    COVERAGE,
    MOMENTS,
    SPAN,
    advance,
    is_marked,
    is_sampled,
    mark,
    opens_span,
    sample,
    start,
)
from ranwatch.engine.series.clocks import Clocks
from ranwatch.engine.series.tracker import Placed, Tracker
from ranwatch.engine.state import Scope, State, packed, put, unpacked
from ranwatch.records import Records

# How an arriving record relates to the earlier records of its series.
NEXT = 0  # later than all before it
LATE = 1  # not seen before, but older than one that was
RESET = 2  # the clock has gone back
PART = 3  # other KPIs for a time that was seen
SEEN = 4  # sent twice
OLD = 5  # too old to tell

_REMEMBERED = 32  # records of each series
_KPI_SET_BITS = 16  # an entry is a timestamp, then a digest of the set of KPIs that had values
_KPI_SET_MASK = 2**_KPI_SET_BITS - 1
_HISTORY = np.dtype(
    [
        ("entries", "i8", _REMEMBERED),  # a ring
        ("count", "i8"),
        ("newest", "i8"),
        ("too_old", "i8"),  # OLD records since the newest; negative in a resend
    ]
)


class Arrivals:
    def __init__(self, manifest: Manifest, tracker: Tracker) -> None:
        self.limit_ms = round(max(30_000, 30 * manifest.period_ms))  # of lateness
        # A resend must have time to repeat a sampled record, before it counts as a clock step.
        in_a_span = SPAN * self.limit_ms / MOMENTS / manifest.period_ms
        self._most_too_old = manifest.window, max(manifest.window, math.ceil(1.5 * in_a_span))
        self._tracker = tracker
        self._histories = np.zeros(0, _HISTORY)  # by series slot
        self._coverages = np.zeros(0, COVERAGE)  # likewise
        # By slot: the generation that its history is of.
        self._seen_generations = np.zeros(0, np.int64)
        # The tracker's clocks do not count waiting records, and it sweeps at times that depend on
        # the batches. So a history expires by these clocks, and its series is kept until then.
        self._clocks = Clocks(tracker.silence_ms)
        # With no cycle, a replaced engine frees its memory at once.
        tracker.is_needed = partial(Arrivals._is_remembered, weakref.proxy(self))

    def start_cells(self, cells: np.ndarray) -> None:
        for cell in cells.tolist():
            self._clocks.start(cell, 0)

    def classify(self, records: Records, placed: Placed) -> tuple[np.ndarray, np.ndarray]:
        """Each record's kind, and how many milliseconds it is behind its series' newest."""
        self._reserve()
        kinds, behind_ms = np.zeros(len(records), np.int8), np.zeros(len(records), np.int64)
        # Always the same kinds of array, or numba would compile again for each.
        ts, values = records.ts.astype(np.int64), np.require(records.values, float, ["C", "W"])
        elapsed = self._clocks.advance(placed.cell, ts)[1]
        _classify(
            self._histories,
            self._coverages,
            self._seen_generations,
            self._tracker.generations,
            placed.slot,
            ts,
            elapsed,
            values,
            values.view(np.int64),
            self._tracker.is_own,
            self._tracker.silence_ms,
            self.limit_ms,
            self._most_too_old,
            kinds,
            behind_ms,
        )
        return kinds, behind_ms

    def _is_remembered(self, slots: np.ndarray) -> np.ndarray:
        self._reserve()
        now = self._clocks.state["elapsed"][self._tracker.state["cell"][slots]]
        is_recent = now - self._coverages["heard"][slots] <= self._tracker.silence_ms
        is_current = self._seen_generations[slots] == self._tracker.generations[slots]
        return is_recent & is_current & (self._histories["count"][slots] > 0)

    def save(self, scope: Scope) -> State:
        """The tracker saves no series whose records are all waiting, so those follow by name."""
        self._reserve()
        waiting = np.setdiff1d(self._tracker.placed_in(scope.cells), scope.series)
        slots = np.append(scope.series, waiting)
        histories = groups.take(self._histories, slots)
        is_outdated = self._seen_generations[slots] != self._tracker.generations[slots]
        histories["count"][is_outdated] = 0
        return {
            "histories": histories,
            "coverages": groups.take(self._coverages, slots),
            "clocks": self._clocks.state[scope.cells],
            "waiting": packed([self._tracker.series.names[it][1:] for it in waiting.tolist()]),
        }

    def load(self, scope: Scope, state: State) -> None:
        self.start_cells(scope.cells)
        if not state:  # checkpoints have it from format 3
            return
        put(self._clocks.state, scope.cells, state["clocks"])
        names = unpacked(state["waiting"], list[tuple[str, str | None]])
        slots = np.append(scope.series, self._tracker.add_series(scope.partition, names))
        self._reserve()
        put(self._histories, slots, state["histories"])
        put(self._coverages, slots, state["coverages"])
        self._seen_generations[slots] = self._tracker.generations[slots]

    def _reserve(self) -> None:
        self._clocks.state = groups.grown(self._clocks.state, len(self._tracker.cells.names))
        if (slots := len(self._tracker.generations)) > len(self._seen_generations):
            groups.grow(self._histories, slots)
            groups.grow(self._coverages, slots)
            groups.grow(self._seen_generations, slots)


@compiled
def _look_back(
    history: Any,
    coverage: Any,
    ts: int,
    kpi_set: int,
    bits: np.ndarray,
    limit_ms: int,
    most_too_old: tuple[int, int],
) -> int:
    """The kind of a record that is no later than its series' newest.

    `most_too_old` is for records that are beyond the limit, and for those within it.
    """
    is_near = history.newest - ts <= limit_ms
    is_covered, has_other_kpis = False, True
    for entry in history.entries[: history.count]:
        has_same_kpis = entry & _KPI_SET_MASK == kpi_set
        if entry >> _KPI_SET_BITS == ts:
            return SEEN if has_same_kpis else PART
        is_covered |= entry >> _KPI_SET_BITS < ts
        has_other_kpis &= not has_same_kpis
    if is_near:
        moment = _moment(ts, limit_ms)
        if ts > coverage.forgotten or not is_marked(coverage, moment):
            return LATE
        if has_other_kpis:
            return PART
        if is_sampled(coverage, moment, ts, bits):
            history.too_old = -MOMENTS  # the rest of the resend may come in any order
            return SEEN
        if not opens_span(coverage, moment):  # it cannot be compared with a sample
            history.too_old += 1
            return OLD
    elif is_covered:
        return RESET  # the newest timestamp was wrong
    history.too_old += 1
    if history.too_old <= most_too_old[1 if is_near else 0]:
        return OLD
    history.count = 0
    return RESET


@inlined
def _moment(ts: int, limit_ms: int) -> int:
    moment_ms = (limit_ms + MOMENTS - 1) // MOMENTS  # rounded up
    return ts // moment_ms


@entry_point
def _classify(
    histories: np.ndarray,
    coverages: np.ndarray,
    seen_generations: np.ndarray,
    generations: np.ndarray,
    slots: np.ndarray,
    times: np.ndarray,
    elapsed: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    is_own: np.ndarray,
    silence_ms: int,
    limit_ms: int,
    most_too_old: tuple[int, int],
    kinds: np.ndarray,
    behind_ms: np.ndarray,
) -> None:
    for row in range(len(slots)):
        slot, ts = slots[row], times[row]
        if slot < 0:
            continue
        history, coverage = histories[slot], coverages[slot]
        if seen_generations[slot] != generations[slot]:
            seen_generations[slot], history.count = generations[slot], 0
        if elapsed[row] - coverage.heard > silence_ms and not is_own[slot]:
            history.count = 0
        coverage.heard = elapsed[row]
        kpi_set = 0
        for value in values[row]:
            kpi_set = (3 * kpi_set + math.isfinite(value)) & _KPI_SET_MASK
        if history.count and ts <= history.newest:
            behind_ms[row] = history.newest - ts
            kinds[row] = _look_back(
                history, coverage, ts, kpi_set, bits[row], limit_ms, most_too_old
            )
            if kinds[row] >= PART:
                continue
        moment, newest = _moment(ts, limit_ms), _moment(history.newest, limit_ms)
        if kinds[row] == RESET or not history.count:
            start(coverage, kinds[row] == RESET)
            coverage.forgotten = ts if kinds[row] == RESET else 0
        elif kinds[row] == NEXT:
            advance(coverage, newest, moment)
        mark(coverage, moment)
        if kinds[row] != LATE:
            history.newest, history.too_old = ts, 0
            if moment // SPAN != newest // SPAN or not history.count:
                sample(coverage, moment, ts, bits[row])
        elif opens_span(coverage, moment):
            sample(coverage, moment, ts, bits[row])
        place = history.count % _REMEMBERED
        if history.count >= _REMEMBERED:
            leaving = history.entries[place] >> _KPI_SET_BITS
            if leaving <= history.newest:  # else it was a wrong timestamp
                coverage.forgotten = max(coverage.forgotten, leaving)
        history.entries[place] = ts << _KPI_SET_BITS | kpi_set
        history.count += 1
