"""The incident rule: when a run of anomalies opens an incident, and when the incident closes.

The decisions are written as transitions, from which the incidents stage makes the events.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.baselines import learning
from ranwatch.engine.causes import cause_hooks
from ranwatch.engine.compiled import compiled
from ranwatch.engine.detection.evidence import NOTABLE, rarity_of
from ranwatch.engine.detection.levels import IN_USE, MODELS, value_of
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    BLAMED,
    CELL_CLOSED,
    CELL_OPENED,
    CELL_SILENT,
    CLOSED,
    HOUR,
    NEVER,
    OPENED,
    SECOND,
    Memory,
)

NOTHING = -1
_SCORE_CAP = 4.0  # the most that one record adds to a run's evidence
_OPENING_MS = 200  # a run is at least this long when it opens an incident
_CALM_MS = 2_700
_CELL_CALM_MS = 2_000  # with the interval that holds the recovery, this is at most 3 s
_CALM_PERIODS = 2.5  # three records, with room for jitter
# A fault that comes and goes would page each time. So the third incident in a row with less than
# this between them needs this long to close.
_FLAPPING_MS = 30_000
_CELL_SHARE = 0.5  # the cell's incident opens when this share of its active UEs is affected
_CLOSING_SHARE = 0.25
_LONE_UE_SCORE = 2.0  # for one UE to open the incident of a cell that usually has several


@compiled
def series_limit(period_ms: float) -> float:
    """A series that has sent nothing for longer has gone, and starts with no past if it returns."""
    return max(10 * SECOND, 30 * period_ms)


@compiled
def needed_evidence(period_ms: float) -> float:
    """2 for an hourly feed, and 16.5 at 20 ms: a faster feed has more chance anomalies."""
    return 2 + 1.2 * max(math.log(HOUR / period_ms), 0.0)


@compiled
def advance(
    run: Any, score: float, holds: bool, ts: int, step_ms: int, period_ms: float, is_summary: bool
) -> int:
    """Adds one record to a run. Returns OPENED, CLOSED or NOTHING."""
    if score >= 1 and not (run.is_open or run.evidence > 0):
        run.since, run.peak = ts, 0
    run.peak = max(run.peak, score)
    if run.is_open:
        run.calm_ms = 0 if score >= 1 or holds else run.calm_ms + step_ms
        calm_ms = _FLAPPING_MS if is_flapping(run) else _CELL_CALM_MS if is_summary else _CALM_MS
        if run.calm_ms < max(calm_ms, _CALM_PERIODS * period_ms):
            return NOTHING
        if is_flapping(run):
            run.recurrences, ts = 0, NEVER
        run.is_open, run.evidence, run.closed = False, 0, ts
        return CLOSED
    if score < 1:
        run.evidence = max(run.evidence - (0.1 if holds else 1), 0)
        return NOTHING
    run.evidence += min(score, _SCORE_CAP)
    needed = needed_evidence(period_ms)
    if is_summary:  # a cell has one, and many UEs
        needed = max(needed / 2, 2.0)
    if run.evidence < needed or abs(ts - run.since) + period_ms <= _OPENING_MS:
        return NOTHING
    run.is_open, run.has_parent, run.calm_ms = True, False, 0
    run.recurrences = run.recurrences + 1 if 0 < run.since - run.closed <= _FLAPPING_MS else 0
    return OPENED


@compiled
def is_flapping(run: Any) -> bool:
    return run.recurrences >= 2


@compiled
def write(memory: Memory, what: int, row: int, place: int, slot: int, ts: int, since: int) -> Any:
    transition = memory.transitions[memory.written[0]]
    memory.written[0] += 1
    transition.what, transition.row, transition.cell, transition.slot = what, row, place, slot
    transition.ts, transition.since, transition.reason = ts, since, 0
    transition.rewinds = memory.cells[place].rewinds
    transition.peak, transition.ues = memory.cells[place].peak, memory.cells[place].most_ues
    for rank in range(BLAMED):
        transition.signal[rank] = -1
    cause_hooks.describe(memory, memory.written[0] - 1)
    return transition


@compiled
def blame(memory: Memory, transition: Any, values: np.ndarray, ues: int) -> None:
    """Names the KPIs with the most evidence. A cause, such as coverage, goes before its effects."""
    for rank in range(BLAMED):
        best, highest = -1, 0.0
        for index in range(len(memory.signals)):
            signal, reading = memory.signals[index], memory.readings[index]
            is_named = False
            for earlier in range(rank):
                is_named |= memory.signals[transition.signal[earlier]].kpi == signal.kpi
            is_minor_load = signal.is_load and reading.evidence < 2 * NOTABLE
            if is_named or is_minor_load or signal.form == MODELS:
                continue
            rarity = rarity_of(reading.odds[0], reading.odds[1])
            weight = reading.evidence + 1e-3 * rarity + 1e-9 * math.isfinite(reading.level)
            if reading.is_stuck or (signal.is_cause and reading.evidence >= 0.6):
                weight += 1e3
            if weight > highest or best < 0:
                best, highest = index, weight
        if rank and highest < NOTABLE:
            break
        best = max(best, 0)
        signal, reading = memory.signals[best], memory.readings[best]
        transition.signal[rank], transition.stuck[rank] = best, reading.is_stuck
        transition.observed[rank] = values[signal.kpi] if signal.kpi >= 0 else ues
        if signal.form == IN_USE:
            transition.observed[rank] = value_of(signal, reading.level, values)
        transition.expected[rank] = value_of(signal, reading.expected, values)
    cause_hooks.complete_blame(memory, transition, values)


@compiled
def count_affected_ue(cell: Any, run: Any) -> None:
    """Counts a UE whose incident is open or well on the way, once in each interval."""
    if run.is_open or run.evidence >= needed_evidence(cell.period_ms) / 4:
        if cell.is_open:
            cell.peak = max(cell.peak, run.peak)
        if run.suffered_in != cell.interval:
            run.suffered_in = cell.interval
            cell.affected_ues[0] += 1
            cell.affected_since[0] = min(cell.affected_since[0], run.since)
            if cell.is_open:
                cell.most_ues = max(cell.most_ues, cell.affected_ues[0])


@compiled
def are_affected_together(memory: Memory, place: int, run: Any) -> bool:
    """Whether enough UEs are affected to open the cell's incident.

    One of two is not enough. One of one is, unless its fault is slight and the cell usually has
    more UEs.
    """
    cell = memory.cells[place]
    active, affected_ues = (
        max(cell.ues[0], cell.ues[1]),
        max(cell.affected_ues[0], cell.affected_ues[1]),
    )
    if active <= 1:
        return run.peak >= _LONE_UE_SCORE or not learning.usual_ues(memory, place) >= 1.5
    return affected_ues >= max(_CELL_SHARE * active, 2)


@compiled
def open_cell(
    memory: Memory, row: int, place: int, slot: int, ts: int, run: Any, values: np.ndarray
) -> None:
    """Opens the cell's incident, for the run of the series `slot`, or of its summaries."""
    cell = memory.cells[place]
    cell.is_open, cell.opened, cell.peak, cell.calm_ms = True, ts, run.peak, 0
    cell.empty_ms = 0
    cell.most_ues = max(cell.affected_ues[0], cell.affected_ues[1]) if slot >= 0 else cell.ues[0]
    since = min(run.since, cell.affected_since[0], cell.affected_since[1], ts)
    memory.controls[place].since = since
    transition = write(memory, CELL_OPENED, row, place, slot, ts, since)
    blame(memory, transition, values, cell.ues[0])
    cell.blamed = transition.signal[0]
    learning.discard(memory, place)


@compiled
def count_calm(cell: Any, interval_ms: int, is_held: bool) -> None:
    """At the end of an interval: adds it to the time for which few UEs have been affected.

    It `is_held` while the summaries still show what the incident blames.
    """
    if cell.ues[0] == 0 and not cell.has_own:
        cell.empty_ms += interval_ms
        return
    few = cell.affected_ues[0] <= _CLOSING_SHARE * cell.ues[0] and not is_held
    cell.calm_ms, cell.empty_ms = cell.calm_ms + interval_ms if few else 0, 0


@compiled
def close_cell_if_calm(memory: Memory, row: int, place: int, ts: int) -> None:
    cell = memory.cells[place]
    if not cell.is_open or cell.own_affected_at != NEVER or memory.cell_runs[place].is_open:
        return
    is_calm = cell.calm_ms >= max(_CELL_CALM_MS, _CALM_PERIODS * cell.period_ms)
    if cell.empty_ms > series_limit(cell.period_ms):
        close_cell(memory, CELL_SILENT, row, place, ts, ts)
    elif is_calm or not learning.has_had_ues(memory, place):
        close_cell(memory, CELL_CLOSED, row, place, ts, ts)


@compiled
def close_cell(memory: Memory, what: int, row: int, place: int, ts: int, since: int) -> None:
    memory.cells[place].is_open = False
    write(memory, what, row, place, -1, ts, since)
    feedback_hooks.finish_footprint(memory, place)
