"""What the loop calls for feedback: applies each cell's controls, and records footprints.

The feedback stage sets the controls. The loop pauses for it when a cell's time leaves their range.
"""

import math
from typing import Any

from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.layouts import (
    CELL,
    FINISHED,
    NEVER,
    SECOND,
    SPANS,
    SUMMARY,
    UE,
    Memory,
)

_ONSET_MS, _ONSET_PERIODS = 30 * SECOND, 8  # earlier anomalies are not part of an incident
_RECENT_MS, _RECENT_PERIODS = 600 * SECOND, 32
_NOTABLE = 0.5  # of the threshold
_OF_USUAL_RANGE = 0.7  # is allowed on top of what an accepted incident has reached


@inlined
def is_due(memory: Memory, place: int) -> bool:
    """Controls change only at an interval's first record, so one setting covers all of it."""
    cell, control = memory.cells[place], memory.controls[place]
    return cell.reports == 1 and not control.valid_from <= cell.now < control.valid_until


@compiled
def silence_counts_from(memory: Memory, place: int, limit: float) -> int:
    """The cell's last record, or the end of the time in which it may be silent."""
    now, control = memory.cells[place].now, memory.controls[place]
    return max(now, control.excused_until) if now + limit >= control.excused_from else now


@compiled
def allow(memory: Memory, place: int, group: int, index: int) -> None:
    """Moves and widens an expectation, during the time of day that was accepted."""
    allowance = memory.allowances[place, group, index]
    expected = memory.expectations[place, group, index]
    expected.level += allowance.shift
    expected.offset += allowance.shift
    for comparison in range(2):
        for span in range(SPANS):
            usual = max(expected.tail[comparison, span], expected.floor[comparison])
            if math.isfinite(usual):
                wider = _OF_USUAL_RANGE * usual + allowance.tail[comparison, span]
                expected.tail[comparison, span] = max(expected.tail[comparison, span], wider)


@inlined
def is_allowed(memory: Memory, place: int, group: int, index: int) -> bool:
    """Whether a signal is in its accepted time of day, from which nothing is learned."""
    return memory.controls[place].has_allowances and memory.allowances[place, group, index].is_on


@inlined
def note(
    memory: Memory, place: int, group: int, tracks: Any, score: float, precision: float
) -> None:
    """Takes the readings of a record or a summary, after the incident rule has seen them."""
    control = memory.controls[place]
    if control.is_watching and control.watched_group == group:
        deviation = _deviation(memory, place, group, control.watched_signal)
        if not math.isnan(deviation):
            control.watched_total += deviation
            control.watched_count += 1
    if score >= 1 or memory.cells[place].is_open:
        _add_to_footprint(memory, place, group, tracks, precision)


@compiled
def _deviation(memory: Memory, place: int, group: int, index: int) -> float:
    """A summary's reading clips what each UE adds to it, which would hide a fault's depth."""
    deviation, sums = memory.readings[index].deviation[CELL], memory.sums[place, index]
    if group != SUMMARY or memory.signals[index].is_load or math.isnan(deviation) or not sums.count:
        return deviation
    return sums.level / sums.count - memory.expectations[place, group, index].level


@compiled
def _add_to_footprint(
    memory: Memory, place: int, group: int, tracks: Any, precision: float
) -> None:
    cell, control = memory.cells[place], memory.controls[place]
    if control.began == NEVER:
        control.began = cell.now
    period_ms = max(cell.period_ms, SECOND) if group == SUMMARY else cell.period_ms
    most = max(_RECENT_PERIODS, _RECENT_MS / period_ms)
    if group == UE:
        most *= max(cell.ues[0], cell.ues[1], 1)
    for index in range(len(memory.signals)):
        reading, mark = memory.readings[index], memory.footprints[place, group, index]
        two_sided = memory.signals[index].two_sided
        mark.stuck += reading.is_stuck
        if reading.is_stuck or math.isnan(reading.deviation[CELL]):
            continue
        mark.notable += reading.evidence >= _NOTABLE * cell.line
        mark.anomalous += reading.evidence >= cell.line
        mark.precision = max(mark.precision, precision)
        for comparison in range(2):
            deviation = reading.deviation[comparison]
            if comparison == CELL:
                deviation = _deviation(memory, place, group, index)
            if math.isnan(deviation):
                continue
            mark.count[comparison] += 1
            mark.total[comparison] += deviation
            rate = 1 / min(mark.count[comparison], most)
            mark.recent[comparison] += rate * (deviation - mark.recent[comparison])
            excess = deviation - mark.recent[comparison]
            power = (excess if two_sided else max(excess, 0.0)) ** 4
            mark.power[comparison] += rate * (power - mark.power[comparison])
            if comparison == CELL:
                level = memory.expectations[place, group, index].level
                mark.expected += rate * (level - mark.expected)
            for span in range(SPANS):
                size = deviation
                if span and group != SUMMARY:
                    size = tracks[index].average[comparison, span - 1]
                size = abs(size) if two_sided else size
                mark.peak[comparison, span] = max(mark.peak[comparison, span], size)


@compiled
def forget_old_onset(memory: Memory, place: int) -> None:
    cell, control = memory.cells[place], memory.controls[place]
    if control.began == NEVER or cell.is_open:
        return
    if abs(cell.now - control.began) > max(_ONSET_MS, _ONSET_PERIODS * cell.period_ms):
        _clear_footprint(memory, place)


@compiled
def finish_footprint(memory: Memory, place: int) -> None:
    """Called when a cell's incident closes. The loop then pauses for the footprint to be saved."""
    for group in range(3):
        for index in range(len(memory.signals)):
            memory.finished[group, index] = memory.footprints[place, group, index]
    control = memory.controls[place]
    control.finished_since, control.finished_score = control.since, control.graph_score
    memory.written[FINISHED] = place + 1
    _clear_footprint(memory, place)


@compiled
def _clear_footprint(memory: Memory, place: int) -> None:
    memory.controls[place].began, memory.controls[place].graph_score = NEVER, 0
    for group in range(3):
        for index in range(len(memory.signals)):
            memory.footprints[place, group, index] = memory.finished[3, index]  # always empty
