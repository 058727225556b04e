"""The detection loop: takes records one at a time, so that no result depends on the batch."""

import numpy as np

from ranwatch.engine import layouts
from ranwatch.engine.baselines import learning
from ranwatch.engine.compiled import compiled, entry_point
from ranwatch.engine.detection import evidence, record_scoring, rule, summaries, timing
from ranwatch.engine.detection.levels import value_of
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    CELL_CLOSED,
    FINISHED,
    NEVER,
    OUTAGE_ENDED,
    PAUSED,
    SECOND,
    Memory,
)

# What one row of a batch asks for.
RECORD, HEARTBEAT, SILENCE, FLUSH, APPLY_CONTROLS, CLOSE_RUN = range(6)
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
ROOM = 8  # for transitions and summaries: more than one row can write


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
    headers: np.ndarray,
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
        cell_tracks, runs, tracks, readings, totals, transitions, headers, summarised, written,
        cell_controls, footprints, allowances, finished,
        tallies, traces, points, cell_notes, cell_tallies, cell_traces, cell_points, findings,
        excerpts,
    )  # fmt: skip
    for number in range(start, len(rows)):
        is_full = written[0] + ROOM > len(transitions) or written[1] + ROOM > len(headers)
        if is_full or written[FINISHED]:
            return number
        row = rows[number]
        place, slot = row.cell, row.slot
        if row.action == SILENCE:
            timing.handle_silence(memory, number, place, float(row.ts))
        elif row.action == FLUSH:
            learning.learn_all(memory, place)
        elif row.action == APPLY_CONTROLS:
            _apply_controls(memory, number, place)
        elif row.action == CLOSE_RUN:
            record_scoring.close_run(memory, number, row, cell_controls[place].closing)
        else:
            if was_paused and number == start:
                _apply_controls(memory, number, place)
                on_time = True
            else:
                if row.action == RECORD and row.restarts:
                    record_scoring.restart_series(memory, number, place, slot)
                on_time = timing.advance(memory, number, place, slot, row.ts, row.utc_offset)
                if on_time and feedback_hooks.is_due(memory, place):
                    written[PAUSED] = place + 1
                    return number
            cells[place].skips_learning |= cell_controls[place].is_suspended
            cells[place].reports_when_empty |= row.action == HEARTBEAT or row.is_own
            if row.action == RECORD:
                record_scoring.score_record(
                    memory, number, row, on_time, values[row.position], scores[row.position]
                )
                if len(expected):
                    _write_expected(memory, values[row.position], expected[row.position])
                if row.is_own and on_time and _interval_is_complete(memory, place):
                    summaries.end_interval(memory, number, place, True)
    return len(rows)


@compiled
def _interval_is_complete(memory: Memory, place: int) -> bool:
    """A cell that is one slow series need not wait a period for its summary."""
    has_ues = learning.has_had_ues(memory, place) or memory.cells[place].ues[0] > 0
    return memory.cells[place].period_ms >= SECOND and not has_ues


@compiled
def _apply_controls(memory: Memory, number: int, place: int) -> None:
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
        cell.in_outage, cell.own_affected_at, cell.idle_ms, cell.summary_score = False, NEVER, 0, 0
        for interval in range(2):
            cell.affected_ues[interval], cell.affected_since[interval] = 0, -NEVER
        run.is_open, run.evidence, run.recurrences = False, 0, 0
        evidence.forget(memory.cell_tracks[place], False)
        learning.discard(memory, place)
        cell.skips_learning, control.closing = True, 0
    learning.expect_all(memory, place)


@compiled
def _write_expected(memory: Memory, values: np.ndarray, expected: np.ndarray) -> None:
    for index in range(len(values)):
        expected[index] = value_of(memory.signals[index], memory.readings[index].expected, values)


run = entry_point(_run, layouts)
