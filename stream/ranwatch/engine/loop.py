"""The detection loop: takes records one at a time, so that no result depends on the batch."""

import math
from typing import Any

import numpy as np

from ranwatch.engine import (
    baselines,
    controls,
    evidence,
    layouts,
    measurements,
    notes,
    periods,
    rule,
    summaries,
    timing,
)
from ranwatch.engine.compiled import compiled, entry_point, inlined
from ranwatch.engine.layouts import (
    ADOPTED,
    CELL_CLOSED,
    CLOSED,
    DAY,
    FINISHED,
    MAINTENANCE,
    NEVER,
    OPENED,
    OUTAGE_ENDED,
    OWN,
    PAUSED,
    SECOND,
    SERVING,
    SILENT,
    UE,
    Memory,
)
from ranwatch.engine.signals import value_of

# What one row of a batch asks for.
RECORD, HEARTBEAT, SILENCE, FLUSH, OBEY, OBEY_IN_SERIES = range(6)
ROW = np.dtype(
    [
        ("action", "i1"),
        ("is_own", "?"),  # of the cell's own series
        ("restarts", "?"),  # the slot held another series, or this one had fallen silent
        ("is_faulty", "?"),  # training must not learn from it
        ("cell", "i8"),
        ("slot", "i8"),
        ("utc_offset", "i8"),
        ("position", "i8"),  # among the batch's records that have values
        ("ts", "i8"),  # for a SILENCE, how long it has lasted
        ("models", "f8"),
        ("at_least", "f4"),  # the classifier's score, or that of a graph of format 1
        ("energy", "f4"),  # for excerpts, like the next
        ("cluster", "i4"),
    ]
)
ROOM = 8  # for transitions and headlines: more than one row can write
_MOVED_MS, _MOVED_PERIODS = 600 * SECOND, 64


def _run(
    settings: np.ndarray,
    signals: np.ndarray,
    pooled: np.ndarray,
    cells: np.ndarray,
    learned: np.ndarray,
    pending: np.ndarray,
    expectations: np.ndarray,
    sums: np.ndarray,
    cell_runs: np.ndarray,
    cell_tracks: np.ndarray,
    runs: np.ndarray,
    tracks: np.ndarray,
    readings: np.ndarray,
    totals: np.ndarray,
    transitions: np.ndarray,
    headlines: np.ndarray,
    summarised: np.ndarray,
    written: np.ndarray,
    cell_controls: np.ndarray,
    footprints: np.ndarray,
    allowances: np.ndarray,
    finished: np.ndarray,
    tallies: np.ndarray,
    traces: np.ndarray,
    points: np.ndarray,
    cell_notes: np.ndarray,
    cell_tallies: np.ndarray,
    cell_traces: np.ndarray,
    cell_points: np.ndarray,
    findings: np.ndarray,
    excerpts: np.ndarray,
    rows: np.ndarray,
    start: int,
    was_paused: bool,
    values: np.ndarray,
    scores: np.ndarray,
    expected: np.ndarray,
) -> int:
    """Returns the row at which it stopped, which is before the end if its outputs are full.

    It also pauses within a row, when the cell's controls are due, and goes on if `was_paused`.
    `scores` gets (m, 3): the score, the evidence and the rarity. `expected` gets (m, K), unless it
    is empty. The fields of Memory come one by one, as numba is slow to recognise a tuple's type.
    """
    memory = Memory(
        settings, signals, pooled, cells, learned, pending, expectations, sums, cell_runs,
        cell_tracks, runs, tracks, readings, totals, transitions, headlines, summarised, written,
        cell_controls, footprints, allowances, finished,
        tallies, traces, points, cell_notes, cell_tallies, cell_traces, cell_points, findings,
        excerpts,
    )  # fmt: skip
    for number in range(start, len(rows)):
        is_full = written[0] + ROOM > len(transitions) or written[1] + ROOM > len(headlines)
        if is_full or written[FINISHED]:
            return number
        row = rows[number]
        place, slot = row.cell, row.slot
        if row.action == SILENCE:
            timing.fall_silent(memory, number, place, float(row.ts))
        elif row.action == FLUSH:
            baselines.learn_all(memory, place)
        elif row.action == OBEY:
            _obey(memory, number, place)
        elif row.action == OBEY_IN_SERIES:
            _close_run(memory, number, row, cell_controls[place].closing)
        else:
            if was_paused and number == start:
                _obey(memory, number, place)
                on_time = True
            else:
                if row.action == RECORD and row.restarts:
                    _restart(memory, number, place, slot)
                on_time = timing.advance(memory, number, place, slot, row.ts, row.utc_offset)
                if on_time and controls.is_due(memory, place):
                    written[PAUSED] = place + 1
                    return number
            cells[place].is_spoiled |= cell_controls[place].is_suspended
            cells[place].speaks_when_empty |= row.action == HEARTBEAT or row.is_own
            if row.action == RECORD:
                _judge(memory, number, row, on_time, values[row.position], scores[row.position])
                if len(expected):
                    _write_expected(memory, values[row.position], expected[row.position])
                if row.is_own and on_time and _interval_is_complete(memory, place):
                    summaries.end_interval(memory, number, place, True)
    return len(rows)


@compiled
def _interval_is_complete(memory: Memory, place: int) -> bool:
    """A cell that is one slow series need not wait a period for its summary."""
    has_ues = baselines.has_had_ues(memory, place) or memory.cells[place].ues[0] > 0
    return memory.cells[place].period_ms >= SECOND and not has_ues


@compiled
def _restart(memory: Memory, number: int, place: int, slot: int) -> None:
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
def _obey(memory: Memory, number: int, place: int) -> None:
    """Acts on a change of the cell's controls."""
    cell, control, run = memory.cells[place], memory.controls[place], memory.cell_runs[place]
    if control.closing:
        first, ts = memory.written[0], control.closed_at
        if cell.is_open:
            rule.close_cell(memory, CELL_CLOSED, number, place, ts, ts)
        if cell.in_outage:
            rule.write(memory, OUTAGE_ENDED, number, place, -1, ts, ts)
        for position in range(first, memory.written[0]):
            memory.transitions[position].reason = control.closing
        cell.in_outage, cell.own_suffered, cell.idle_ms, cell.summary_score = False, NEVER, 0, 0
        for interval in range(2):
            cell.suffering[interval], cell.suffering_since[interval] = 0, -NEVER
        run.is_open, run.evidence, run.recurrences = False, 0, 0
        evidence.forget(memory.cell_tracks[place], False)
        baselines.discard(memory, place)
        cell.is_spoiled, control.closing = True, 0
    baselines.expect_all(memory, place)


@compiled
def _close_run(memory: Memory, number: int, row: Any, reason: int) -> None:
    run = memory.runs[row.slot]
    if run.is_open:
        transition = rule.write(memory, CLOSED, number, row.cell, row.slot, row.ts, run.since)
        transition.peak, transition.reason = run.peak, reason
    run.is_open, run.evidence, run.recurrences = False, 0, 0
    evidence.forget(memory.tracks[row.slot], False)


@inlined
def _judge(
    memory: Memory, number: int, row: Any, on_time: bool, values: np.ndarray, scores: np.ndarray
) -> None:
    place, slot, group = row.cell, row.slot, OWN if row.is_own else UE
    cell, run, tracks = memory.cells[place], memory.runs[slot], memory.tracks[slot]
    settings, control, last_ts = memory.settings[0], memory.controls[place], run.last_ts
    step_ms = _step(memory, number, row, on_time)
    if control.is_suspended or last_ts < control.suspended_at <= row.ts:
        _close_run(memory, number, row, MAINTENANCE)
    if last_ts < control.changed_at <= row.ts and not run.is_open:
        evidence.forget(tracks, False)

    evidence.read(memory, run, values, row.models)
    for index in range(len(tracks)):
        evidence.compare(memory, place, group, index, tracks[index])
    surge = group == UE and run.surge > 0
    leading, holds, rarity = evidence.weigh(memory, place, group, tracks, surge, 1.0)
    scores[1], scores[2] = memory.readings[leading].evidence, rarity
    leading = measurements.check(memory, place, group, tracks, values, leading)
    strongest = memory.readings[leading].evidence
    rarity += settings.usual_rarity * cell.summary_score**2
    score = evidence.combine(strongest, rarity, settings.usual_rarity)
    if settings.graph_decides:
        score, holds = 0.0, False
    scores[0] = max(score, row.at_least / control.graph_line) / cell.line
    score = scores[0] + 0.0  # as it is published
    if score >= 1:
        run.leading = leading
    elif not run.is_open and run.evidence > 0:  # an idle moment says nothing of a recovery
        holds = math.isnan(memory.readings[run.leading].level)

    if 0 < run.reached - row.ts <= periods.resend_limit(cell):
        return  # it was sent again, and has been counted once
    if settings.mode == SERVING and not control.is_suspended:
        notes.before_rule(memory, row, on_time, score, holds, values)
        _apply_rule(memory, number, row, score, holds, step_ms, values)
        controls.note(memory, place, group, tracks, score, 1.0)
        if score >= 1:
            control.graph_score = max(control.graph_score, row.at_least / cell.line)
    if on_time and row.is_own:
        summaries.add_own(memory, place, values, score)
    elif on_time:
        summaries.add(memory, place, values)
    cell.is_spoiled |= row.is_faulty
    if on_time and not (run.is_open or cell.is_open or cell.is_spoiled):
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
            if row.is_own and baselines.has_had_ues(memory, place):
                periods.follow_own_period(cell, step_ms)
            else:
                periods.follow_period(cell, step_ms)
        # Its last record was the stray one that came before the end of a silence was believed.
        was_stray = run.silences != cell.silences and (
            0 < row.ts - run.last_ts <= periods.silence_limit(memory, cell)
        )
        if was_stray or step_ms > rule.series_limit(periods.period_of(cell, row.is_own)):
            _restart(memory, number, place, slot)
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
    if row.is_own:  # the cell's own series speaks through the cell's incident
        cell.own_suffered = ts if run.is_open else NEVER
        if run.is_open and not cell.is_open:
            rule.open_cell(memory, number, place, slot, ts, run, values)
        if run.is_open:
            cell.peak = max(cell.peak, run.peak)
            _accept_lasting_change(memory, place, slot, OWN, ts - run.since)
        if what == CLOSED:
            rule.close_cell_if_calm(memory, number, place, ts)
        return
    if score >= 1 or (run.is_open and (holds or (rule.is_flapping(run) and cell.ues[1] <= 1))):
        rule.note_suffering(cell, run)
        if run.is_open and not cell.is_open and rule.suffer_together(memory, place, run):
            rule.open_cell(memory, number, place, slot, ts, run, values)
    if what != rule.NOTHING:
        transition = rule.write(memory, what, number, place, slot, ts, run.since)
        transition.peak = run.peak
        if what == OPENED:
            rule.blame(memory, transition, values, 1)
            baselines.discard(memory, place)
    if run.is_open and cell.is_open:
        _accept_lasting_change(memory, place, slot, UE, ts - cell.opened)
        if not run.has_parent:
            run.has_parent = True
            rule.write(memory, ADOPTED, number, place, slot, ts, run.since)


@compiled
def _accept_lasting_change(memory: Memory, place: int, slot: int, group: int, age_ms: int) -> None:
    """A KPI with no worse direction that has stayed elsewhere for a day is learned again."""
    if age_ms < max(DAY, 48 * memory.cells[place].period_ms):
        return
    for index in range(len(memory.signals)):
        if memory.signals[index].is_unknown and memory.readings[index].evidence >= 0.6:
            evidence.forget(memory.tracks[slot, index : index + 1], True)
            evidence.forget(memory.cell_tracks[place, index : index + 1], True)
            for affected in (group, layouts.SUMMARY):
                baselines.start_again(memory, place, affected, index)


@inlined
def _may_remember(memory: Memory, place: int, run: Any, ts: int) -> bool:
    """A series' past holds no fault. But a UE that is alone in lasting trouble has moved."""
    cell, of_cell = memory.cells[place], memory.cell_runs[place]
    if run.is_open and ts - run.since > max(_MOVED_MS, _MOVED_PERIODS * cell.period_ms):
        return not cell.is_open or cell.ues[1] == 1
    return not (run.evidence > 0 or cell.is_open or of_cell.evidence > 0)


@compiled
def _write_expected(memory: Memory, values: np.ndarray, expected: np.ndarray) -> None:
    for index in range(len(values)):
        expected[index] = value_of(memory.signals[index], memory.readings[index].expected, values)


run = entry_point(_run, layouts)
