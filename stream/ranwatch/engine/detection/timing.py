"""Follows each cell's event time: its intervals and blocks, and its silences."""

import math
from typing import Any

from ranwatch.engine.baselines import learning
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection import evidence, rule, summaries
from ranwatch.engine.detection.periods import resend_limit, silence_limit
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    CELL_SILENT,
    DAY,
    HOUR,
    NEVER,
    OUTAGE,
    OUTAGE_ENDED,
    SERVING,
    SUMMARY,
    Memory,
)

_LONGEST_JUMP_MS = 30 * DAY  # the longest that needs no second record, in a cell with one series
_OFTEN_SILENT = 3.0  # silences within about _SILENCE_MEMORY_MS
_SILENCE_MEMORY_MS = 7 * DAY
_REPLAY_MS = 30 * DAY  # a clock that is farther behind than this was wrong before, and is right now


@inlined
def advance(memory: Memory, row: int, place: int, slot: int, ts: int, utc_offset: int) -> bool:
    """Moves the cell's time to a record's. False if the record's time is a stray one."""
    cell = memory.cells[place]
    limit, ahead = silence_limit(memory, cell), ts - cell.now
    earliest = 0 if cell.is_silent else -resend_limit(cell)
    if cell.now == NEVER or not earliest <= ahead <= limit:
        if cell.now != NEVER and not _is_confirmed(memory, cell, slot, ts, limit):
            return False
        _jump(memory, row, place, ts, utc_offset)
    elif cell.is_silent:  # by the wall clock alone
        _resume(memory, row, place, ts, utc_offset)
    cell.stray_ts, cell.now = NEVER, max(cell.now, ts)
    if summaries.is_over(memory, place, slot, ts):
        summaries.end_interval(memory, row, place, True)
        cell.utc_offset = utc_offset
        summaries.begin_interval(memory, place, ts)
        length = learning.block_ms(cell)
        if cell.interval >= cell.block[0] + length - length // 10 * (length > HOUR):  # a short day
            learning.begin_block(memory, place, cell.interval)
    cell.reports += 1
    if cell.learned_until - _REPLAY_MS < cell.now < cell.learned_until:
        cell.skips_learning = True  # this time has been learned before
    else:
        cell.learned_until = cell.now
    return True


@compiled
def _is_confirmed(memory: Memory, cell: Any, slot: int, ts: int, limit: float) -> bool:
    """A jump in time needs a second record in a row, from another series if the cell has one."""
    is_alone = max(cell.ues[0], cell.ues[1]) <= 1
    if is_alone and 0 < ts - cell.now < _LONGEST_JUMP_MS:
        return True
    if cell.stray_ts == NEVER or abs(ts - cell.stray_ts) > max(
        limit, rule.series_limit(cell.period_ms)
    ):
        cell.stray_ts = ts
        if slot >= 0:
            memory.runs[slot].strayed_at = ts
        return False
    is_another = slot < 0 or memory.runs[slot].strayed_at != cell.stray_ts
    return is_alone or is_another or ts - cell.stray_ts >= rule.series_limit(cell.period_ms)


@compiled
def _jump(memory: Memory, row: int, place: int, ts: int, utc_offset: int) -> None:
    cell = memory.cells[place]
    if cell.now != NEVER:
        is_forward = ts > cell.now
        if abs(ts - cell.stray_ts) <= silence_limit(memory, cell):
            ts = min(ts, cell.stray_ts)
        handle_silence(memory, row, place, ts - cell.now if is_forward else 0)
        cell.silences += 1  # again, for the stray record that came after a wall clock's silence
        if not is_forward:
            cell.rewinds += 1
        elif (
            feedback_hooks.silence_counts_from(memory, place, silence_limit(memory, cell))
            == cell.now
        ):
            gap = ts - cell.now
            cell.usual_silences += 1
            cell.usual_silence_ms += (gap - cell.usual_silence_ms) / cell.usual_silences
    cell.now, cell.steady = ts, 0
    _resume(memory, row, place, ts, utc_offset)


@compiled
def _resume(memory: Memory, row: int, place: int, ts: int, utc_offset: int) -> None:
    cell = memory.cells[place]
    if cell.in_outage:
        rule.write(memory, OUTAGE_ENDED, row, place, -1, ts, ts)
    if cell.is_silent:
        # Not before now, so that a stray first record meets the same baselines as in a file.
        learning.learn_all(memory, place)
        cell.summary_score = 0
    cell.is_silent = cell.in_outage = False
    cell.utc_offset, cell.ues[1], cell.interval = utc_offset, 0, NEVER
    summaries.begin_interval(memory, place, ts)
    learning.begin_block(memory, place, cell.interval)


@compiled
def handle_silence(memory: Memory, row: int, place: int, silent_ms: float) -> None:
    """Ends what was going on in a silent cell, and opens an outage if this silence is one."""
    cell = memory.cells[place]
    limit = silence_limit(memory, cell)
    if not cell.is_silent:
        ues = max(cell.ues[0], cell.ues[1])
        summaries.end_interval(memory, row, place, False)
        if cell.is_open:
            rule.close_cell(memory, CELL_SILENT, row, place, cell.now + int(limit), cell.now)
        cell.is_silent, cell.own_affected_at = True, NEVER
        cell.ues[1], cell.affected_ues[1], cell.affected_since[1] = ues, 0, -NEVER
        cell.silences += 1
        cell.idle_ms = 0
        memory.cell_runs[place].is_open, memory.cell_runs[place].evidence = False, 0
        evidence.forget(memory.cell_tracks[place], True)
        cell.usual_silences *= math.exp(
            -cell.steady * learning.interval_ms(cell) / _SILENCE_MEMORY_MS
        )
    start = feedback_hooks.silence_counts_from(memory, place, limit)
    if cell.usual_silences >= _OFTEN_SILENT - 0.5:
        limit = max(limit, 2 * cell.usual_silence_ms)
    # When its last UE leaves, a cell that reports only UEs stops sending.
    # A cell with a daily profile may lose its last two at once at night.
    should_report = cell.reports_when_empty or cell.ues[1] > 1 + learning.has_profile(cell, SUMMARY)
    was_serving = (should_report and cell.steady >= 2) or memory.controls[place].was_serving
    is_outage = silent_ms - (start - cell.now) > limit and was_serving
    if is_outage and not cell.in_outage and memory.settings[0].mode == SERVING:
        cell.in_outage = True
        since = start + round(cell.period_ms)
        transition = rule.write(memory, OUTAGE, row, place, -1, start + int(limit), since)
        transition.ues, transition.expected[0] = cell.ues[1], cell.period_ms
        learning.discard(memory, place)
