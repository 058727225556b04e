"""Scores one record: moves its series on in time, applies the incident rule, and learns."""

import math
from typing import Any

import numpy as np

from ranwatch.engine import layouts
from ranwatch.engine.baselines import learning
from ranwatch.engine.causes import cause_hooks
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection import evidence, periods, rule, stuck_or_missing, summaries
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    ADOPTED,
    CLOSED,
    DAY,
    MAINTENANCE,
    NEVER,
    OPENED,
    OWN,
    SECOND,
    SERVING,
    SILENT,
    UE,
    Memory,
)

_MOVED_MS, _MOVED_PERIODS = 600 * SECOND, 64


@compiled
def restart_series(memory: Memory, number: int, place: int, slot: int) -> None:
    run = memory.runs[slot]
    _end_run(memory, number, place, slot)
    evidence.forget(memory.tracks[slot], True)
    run.last_ts = run.counted_in = run.suffered_in = run.strayed_at = run.closed = NEVER
    run.reached, run.surge = NEVER, 0
    memory.traces[slot].count = memory.traces[slot].first = 0


@compiled
def _end_run(memory: Memory, number: int, place: int, slot: int) -> None:
    run = memory.runs[slot]
    if run.is_open:
        rule.write(memory, SILENT, number, place, slot, run.last_ts, run.since).peak = run.peak
    run.is_open, run.evidence = False, 0
    evidence.forget(memory.tracks[slot], False)


@compiled
def close_run(memory: Memory, number: int, row: Any, reason: int) -> None:
    run = memory.runs[row.slot]
    if run.is_open:
        transition = rule.write(memory, CLOSED, number, row.cell, row.slot, row.ts, run.since)
        transition.peak, transition.reason = run.peak, reason
    run.is_open, run.evidence, run.recurrences = False, 0, 0
    evidence.forget(memory.tracks[row.slot], False)


@inlined
def score_record(
    memory: Memory, number: int, row: Any, on_time: bool, values: np.ndarray, scores: np.ndarray
) -> None:
    place, slot, group = row.cell, row.slot, OWN if row.is_own else UE
    cell, run, tracks = memory.cells[place], memory.runs[slot], memory.tracks[slot]
    settings, control, last_ts = memory.settings[0], memory.controls[place], run.last_ts
    step_ms = _step(memory, number, row, on_time)
    if control.is_suspended or last_ts < control.suspended_at <= row.ts:
        close_run(memory, number, row, MAINTENANCE)
    if last_ts < control.changed_at <= row.ts and not run.is_open:
        evidence.forget(tracks, False)

    evidence.read(memory, run, values, row.models)
    for index in range(len(tracks)):
        evidence.compare(memory, place, group, index, tracks[index])
    surge = group == UE and run.surge > 0
    leading, holds, rarity = evidence.compute_evidence(memory, place, group, tracks, surge, 1.0)
    scores[1], scores[2] = memory.readings[leading].evidence, rarity
    leading = stuck_or_missing.check(memory, place, group, tracks, values, leading)
    strongest = memory.readings[leading].evidence
    rarity += settings.usual_rarity * cell.summary_score**2
    score = evidence.combine(strongest, rarity, settings.usual_rarity)
    if settings.graph_decides:
        score, holds = 0.0, False
    scores[0] = max(score, row.at_least / control.graph_line) / cell.line
    score = scores[0] + 0.0  # as it is published
    if score >= 1:
        run.leading = leading
    elif not run.is_open and run.evidence > 0:  # an idle record does not show a recovery
        holds = math.isnan(memory.readings[run.leading].level)

    if 0 < run.reached - row.ts <= periods.resend_limit(cell):
        return  # it was sent again, and has been counted once
    if settings.mode == SERVING and not control.is_suspended:
        cause_hooks.before_rule(memory, row, on_time, score, holds, values)
        _apply_rule(memory, number, row, score, holds, step_ms, values)
        feedback_hooks.note(memory, place, group, tracks, score, 1.0)
        if score >= 1:
            control.graph_score = max(control.graph_score, row.at_least / cell.line)
    if on_time and row.is_own:
        summaries.add_own(memory, place, values, score)
    elif on_time:
        summaries.add(memory, place, values)
    cell.skips_learning |= row.is_faulty
    if on_time and not (run.is_open or cell.is_open or cell.skips_learning):
        evidence.learn(memory, place, group, tracks, 1.0)
    if not (row.is_faulty or control.is_suspended) and _may_remember(memory, place, run, row.ts):
        evidence.remember(memory, place, group, tracks, cell.period_ms)


@inlined
def _step(memory: Memory, number: int, row: Any, on_time: bool) -> int:
    """Moves a series to its record's time, and returns the time that counts as passed."""
    place, slot = row.cell, row.slot
    cell, run = memory.cells[place], memory.runs[slot]
    step_ms = round(cell.period_ms)
    if run.last_ts != NEVER:
        if row.ts > run.last_ts:
            step_ms = row.ts - run.last_ts
            if row.is_own and learning.has_had_ues(memory, place):
                periods.follow_own_period(cell, step_ms)
            else:
                periods.follow_period(cell, step_ms)
        # Its last record came after a silence, before the jump in time was confirmed.
        was_stray = run.silences != cell.silences and (
            0 < row.ts - run.last_ts <= periods.silence_limit(memory, cell)
        )
        if was_stray or step_ms > rule.series_limit(periods.period_of(cell, row.is_own)):
            restart_series(memory, number, place, slot)
        elif run.silences != cell.silences:
            _end_run(memory, number, place, slot)
    if run.silences != cell.silences or abs(row.ts - run.reached) > periods.resend_limit(cell):
        run.reached = NEVER
    run.reached = max(run.reached, min(row.ts, run.last_ts))
    if on_time and run.last_ts == NEVER and not row.is_own:
        cell.block_ues[0] += 1
    run.last_ts, run.silences = row.ts, cell.silences
    if on_time and not row.is_own and run.counted_in != cell.interval:
        run.counted_in = cell.interval
        cell.ues[0] += 1
    return min(step_ms, round(10 * periods.period_of(cell, row.is_own)))


@inlined
def _apply_rule(
    memory: Memory,
    number: int,
    row: Any,
    score: float,
    holds: bool,
    step_ms: int,
    values: np.ndarray,
) -> None:
    place, slot, ts = row.cell, row.slot, row.ts
    cell, run = memory.cells[place], memory.runs[slot]
    what = rule.advance(run, score, holds, ts, step_ms, periods.period_of(cell, row.is_own), False)
    if what == CLOSED:
        evidence.forget(memory.tracks[slot], False)
    if row.is_own:  # the cell's own series opens the cell's incident directly
        cell.own_affected_at = ts if run.is_open else NEVER
        if run.is_open and not cell.is_open:
            rule.open_cell(memory, number, place, slot, ts, run, values)
        if run.is_open:
            cell.peak = max(cell.peak, run.peak)
            _accept_lasting_change(memory, place, slot, OWN, ts - run.since)
        if what == CLOSED:
            rule.close_cell_if_calm(memory, number, place, ts)
        return
    if score >= 1 or (run.is_open and (holds or (rule.is_flapping(run) and cell.ues[1] <= 1))):
        rule.count_affected_ue(cell, run)
        if run.is_open and not cell.is_open and rule.are_affected_together(memory, place, run):
            rule.open_cell(memory, number, place, slot, ts, run, values)
    if what != rule.NOTHING:
        transition = rule.write(memory, what, number, place, slot, ts, run.since)
        transition.peak = run.peak
        if what == OPENED:
            rule.blame(memory, transition, values, 1)
            learning.discard(memory, place)
    if run.is_open and cell.is_open:
        _accept_lasting_change(memory, place, slot, UE, ts - cell.opened)
        if not run.has_parent:
            run.has_parent = True
            rule.write(memory, ADOPTED, number, place, slot, ts, run.since)


@compiled
def _accept_lasting_change(memory: Memory, place: int, slot: int, group: int, age_ms: int) -> None:
    """Learns a KPI again if it has no worse direction and has kept a new level for a day."""
    if age_ms < max(DAY, 48 * memory.cells[place].period_ms):
        return
    for index in range(len(memory.signals)):
        if memory.signals[index].is_unknown and memory.readings[index].evidence >= 0.6:
            evidence.forget(memory.tracks[slot, index : index + 1], True)
            evidence.forget(memory.cell_tracks[place, index : index + 1], True)
            for affected in (group, layouts.SUMMARY):
                learning.start_again(memory, place, affected, index)


@inlined
def _may_remember(memory: Memory, place: int, run: Any, ts: int) -> bool:
    """Keeps faults out of a series' past. A UE that alone stays worse for long has moved."""
    cell, of_cell = memory.cells[place], memory.cell_runs[place]
    if run.is_open and ts - run.since > max(_MOVED_MS, _MOVED_PERIODS * cell.period_ms):
        return not cell.is_open or cell.ues[1] == 1
    return not (run.evidence > 0 or cell.is_open or of_cell.evidence > 0)
