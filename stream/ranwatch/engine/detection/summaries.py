"""Summarises each cell over an interval, and scores the summaries as one more series.

That series shows what no single UE does: a fall that many share, a cell that carries nothing, and
one that has lost its UEs.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.baselines import learning
from ranwatch.engine.baselines.expectations import MANY_UES, MATERIAL
from ranwatch.engine.causes import tallies, traces
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection import evidence, periods, rule
from ranwatch.engine.detection.levels import IN_USE, UES, level_of, value_of
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    CELL,
    CLOSED,
    FROZEN,
    IN_USE_SIGNAL,
    NEVER,
    OWN,
    PAST,
    SERVING,
    SUMMARY,
    UE,
    UES_SIGNAL,
    Memory,
)

_CLIP = 3.0  # in tails: the most that one UE adds, so that it cannot decide for the cell
_FEWEST_UES, _FEWEST_FOR_LOAD = 2, 3  # for a mean, and for the load, to be evidence
_USUALLY_BUSY = 0.3  # the share of UEs with traffic, at this hour
_SHORTEST_IDLE_MS = 20_000  # is taken as usual, whatever has been seen
_NONE_AFFECTED = -NEVER


@inlined
def add(memory: Memory, place: int, values: np.ndarray) -> None:
    """Adds the readings of a UE's record to the interval."""
    clips = memory.settings[0].mode in (SERVING, FROZEN)
    for index in range(len(memory.signals)):
        sums, reading = memory.sums[place, index], memory.readings[index]
        if math.isnan(reading.level):
            continue
        expected = memory.expectations[place, UE, index]
        if index < len(values):
            sums.values += values[index]
        sums.count += 1
        sums.level += reading.level
        for comparison in range(2):
            deviation = reading.deviation[comparison]
            if not math.isnan(deviation):
                if clips:
                    most = _CLIP * max(expected.tail[comparison, 0], expected.floor[comparison])
                    deviation = min(max(deviation, -most), most)
                sums.clipped[comparison] += deviation + (
                    expected.level if comparison == CELL else 0
                )
                sums.with_past += comparison == PAST


@compiled
def add_own(memory: Memory, place: int, values: np.ndarray, score: float) -> None:
    cell = memory.cells[place]
    cell.own_score = max(cell.own_score, score) if cell.has_own else score
    cell.has_own = True
    for index in range(len(values)):
        if not math.isnan(memory.readings[index].level):
            memory.sums[place, index].own_value = values[index]


@compiled
def has_one_report(cell: Any) -> bool:
    """Whether each series reports once in an interval."""
    return 1.5 * cell.period_ms > learning.interval_ms(cell)


@inlined
def is_over(memory: Memory, place: int, slot: int, ts: int) -> bool:
    """Whether a record begins the next interval.

    With one report in each, jitter would put some UEs on the wrong side of a fixed boundary. So an
    interval then ends when a UE reports again.
    """
    cell, length = memory.cells[place], learning.interval_ms(memory.cells[place])
    if not has_one_report(cell):
        return ts >= cell.interval + length
    is_again = cell.reports == 0 or (slot >= 0 and memory.runs[slot].counted_in == cell.interval)
    return ts >= cell.first_ts + (length // 2 if is_again else length)


@compiled
def begin_interval(memory: Memory, place: int, ts: int) -> None:
    cell = memory.cells[place]
    length = learning.interval_ms(cell)
    # A report that comes just before its time belongs to the interval that it is for.
    early = length // 10 if has_one_report(cell) else 0
    start = ts + early - (ts + early + cell.utc_offset) % length
    cell.interval = start if start > cell.interval else ts
    cell.first_ts = ts
    cell.reports, cell.has_own, cell.skips_learning = 0, False, False
    feedback_hooks.forget_old_onset(memory, place)
    for index in range(len(memory.signals)):
        sums = memory.sums[place, index]
        sums.count = sums.level = sums.with_past = sums.values = 0
        sums.clipped[CELL] = sums.clipped[PAST] = 0
        sums.own_value = math.nan


@compiled
def end_interval(memory: Memory, row: int, place: int, is_whole: bool) -> None:
    """Scores and publishes the interval. One that a silence has cut short is only published."""
    cell = memory.cells[place]
    if not cell.reports:
        return
    length = learning.interval_ms(cell)
    ts = cell.interval + length
    has_ues = cell.ues[0] > 0 or learning.has_had_ues(memory, place)
    precision = math.sqrt(min(max(cell.ues[0], 1), MANY_UES) / MANY_UES)
    _total(memory, place)
    traces.add_summary(memory, place)
    if has_ues and is_whole:
        _score_summary(memory, row, place, precision)
    _publish(memory, place, precision)
    is_held = has_ues and is_whole and memory.readings[cell.blamed].holds
    rule.count_calm(cell, length, is_held)
    own_limit = rule.series_limit(periods.period_of(cell, True))
    if cell.own_affected_at != NEVER and ts - cell.own_affected_at > own_limit:
        cell.own_affected_at = NEVER  # the cell's own series has stopped, and its UEs go on
    if is_whole:
        rule.close_cell_if_calm(memory, row, place, ts if has_ues else cell.now)
    tallies.end_interval(memory, place)
    cell.ues[1], cell.affected_ues[1] = cell.ues[0], cell.affected_ues[0]
    cell.affected_since[1] = cell.affected_since[0]
    cell.ues[0], cell.affected_ues[0], cell.affected_since[0] = 0, 0, _NONE_AFFECTED
    cell.steady += 1
    cell.reports = 0


@compiled
def _total(memory: Memory, place: int) -> None:
    """Each KPI's value for the cell: the total of a load, and otherwise the typical value."""
    ues = memory.cells[place].ues[0]
    for related in (False, True):  # a share needs its attempts' total first
        for index in range(len(memory.totals)):
            signal, sums = memory.signals[index], memory.sums[place, index]
            if (signal.other >= 0) != related:
                continue
            memory.totals[index] = math.nan
            if sums.count == 0:
                continue
            if signal.is_load:
                memory.totals[index] = sums.values / sums.count * ues
            else:
                memory.totals[index] = value_of(signal, sums.level / sums.count, memory.totals)


@compiled
def _score_summary(memory: Memory, row: int, place: int, precision: float) -> None:
    cell, run, tracks = memory.cells[place], memory.cell_runs[place], memory.cell_tracks[place]
    settings, length = memory.settings[0], learning.interval_ms(cell)
    for index in range(len(memory.signals)):
        signal, sums = memory.signals[index], memory.sums[place, index]
        reading = memory.readings[index]
        reading.level = math.nan
        if signal.form == UES:
            reading.level = level_of(signal, cell.ues[0])
        elif sums.count > 0 and signal.form == IN_USE:
            reading.level = sums.level / sums.count
        elif sums.count > 0 and signal.is_load:
            reading.level = level_of(signal, memory.totals[index])
        elif sums.count > 0:
            reading.level = sums.clipped[CELL] / sums.count
        evidence.compare(memory, place, SUMMARY, index, tracks[index])
        if not signal.is_load:  # each UE is compared with its own past
            enough = 2 * sums.with_past > sums.count
            reading.deviation[PAST] = sums.clipped[PAST] / sums.with_past if enough else math.nan
            floor = memory.expectations[place, SUMMARY, index].floor[PAST]
            sums.is_improved = cell.ues[0] > 1 and reading.deviation[PAST] < -MATERIAL * floor
        if (
            cell.ues[0] < (_FEWEST_FOR_LOAD if signal.is_load else _FEWEST_UES)
            and signal.form != UES
        ):
            reading.deviation[CELL] = reading.deviation[PAST] = math.nan
    leading, holds, _ = evidence.compute_evidence(memory, place, SUMMARY, tracks, False, precision)
    leading = _check_idle_time(memory, place, leading)
    cell.summary_score = memory.readings[leading].evidence
    score = cell.summary_score / cell.line
    if memory.controls[place].is_suspended:
        cell.idle_ms = 0
        return
    if settings.mode == SERVING:
        is_affected = score >= 1 or (holds and (run.is_open or run.evidence > 0))
        tallies.add_summary(memory, place, precision, is_affected)
        what = rule.advance(run, score, holds, cell.interval, length, length, True)
        if what == CLOSED:
            evidence.forget(tracks, False)
        if run.is_open and not cell.is_open:
            rule.open_cell(memory, row, place, -1, cell.interval + length, run, memory.totals)
        if run.is_open:
            cell.peak = max(cell.peak, run.peak)
        feedback_hooks.note(memory, place, SUMMARY, tracks, score, precision)
    if not (cell.is_open or cell.skips_learning):
        evidence.learn(memory, place, SUMMARY, tracks, precision)
        if run.evidence == 0:
            evidence.remember(memory, place, SUMMARY, tracks, length)


@compiled
def _check_idle_time(memory: Memory, place: int, leading: int) -> int:
    """Adds the evidence that all UEs have had no traffic for far longer than ever before.

    In a small cell they are often all idle for a moment. Returns the leading signal.
    """
    cell, index = memory.cells[place], len(memory.signals) + IN_USE_SIGNAL
    if memory.signals[index].form != IN_USE:
        return leading
    if feedback_hooks.is_allowed(memory, place, SUMMARY, index):
        cell.idle_ms = 0
        return leading
    reading, longest = memory.readings[index], cell.longest_idle_ms
    if reading.level != 0:
        if cell.idle_ms > longest[1] and not (cell.is_open or cell.skips_learning):
            # The second longest counts, so that one fault that went unseen hides no other.
            longest[0], longest[1] = max(longest[0], cell.idle_ms), min(longest[0], cell.idle_ms)
        cell.idle_ms = 0
        return leading
    length = learning.interval_ms(cell)
    cell.idle_ms += length * (cell.ues[0] >= _FEWEST_FOR_LOAD)
    is_known = memory.baselines[place, SUMMARY, index].established
    if is_known and -reading.expected >= _USUALLY_BUSY:
        usual_ms = max(longest[1], _SHORTEST_IDLE_MS, 2 * length)
        reading.evidence = max(reading.evidence, min(cell.idle_ms / (3 * usual_ms), 2.5))
    return index if reading.evidence > memory.readings[leading].evidence else leading


@compiled
def _publish(memory: Memory, place: int, precision: float) -> None:
    cell, number = memory.cells[place], memory.written[1]
    memory.written[1] += 1
    header, summary = memory.headers[number], memory.summaries[number]
    header.cell, header.ts, header.ms = place, cell.interval, learning.interval_ms(cell)
    header.ues = cell.ues[0]
    of_ues = memory.expectations[place, SUMMARY, UES_SIGNAL]
    header.expected_ues = of_ues.level**2 if of_ues.is_known else math.nan
    header.score = max(cell.summary_score / cell.line, cell.own_score if cell.has_own else 0.0)
    for index in range(len(memory.totals)):
        if math.isnan(memory.totals[index]):
            memory.totals[index] = memory.sums[place, index].own_value
    established = known = 0
    for index in range(len(memory.totals)):
        of_cell = memory.expectations[place, OWN, index].is_known
        group = OWN if of_cell and memory.sums[place, index].count == 0 else SUMMARY
        expected = memory.expectations[place, group, index]
        summary[index, 0] = memory.totals[index]
        summary[index, 1] = summary[index, 2] = summary[index, 3] = math.nan
        if expected.is_known:
            known += 1
            established += memory.baselines[place, group, index].established
            _write_range(
                memory,
                summary[index],
                index,
                expected,
                1.0 if group == OWN else precision,
                cell.line,
            )
    header.learning = 2 * established < max(known, 1)


@compiled
def _write_range(
    memory: Memory, summary: np.ndarray, index: int, expected: Any, precision: float, line: float
) -> None:
    signal = memory.signals[index]
    floor = expected.floor[CELL] if math.isfinite(expected.floor[CELL]) else 0.0
    width = memory.settings[0].threshold * line * max(expected.tail[CELL, 0] / precision, floor)
    summary[1] = value_of(signal, expected.level, memory.totals)
    if math.isfinite(width):
        one = value_of(signal, expected.level - width, memory.totals)
        other = value_of(signal, expected.level + width, memory.totals)
        summary[2], summary[3] = min(one, other), max(one, other)
