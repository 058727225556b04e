"""Adds up how far each signal was from its expected level while a fault lasted.

A series has one tally for each signal, from the first anomaly of its run. A cell has the tallies of
its affected UEs, of its own series and of its summaries, and merges them into its *findings*.
`cause_rules.py` reads a cause from these.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.causes import traces
from ranwatch.engine.compiled import compiled
from ranwatch.engine.detection.levels import IN_USE, UES, material_step
from ranwatch.engine.layouts import CELL, FINDINGS, OWN, PAST, SECOND, SUMMARY, UE, Memory

_NOISE = 2.5  # tails: a smaller change has a size below 1, even if it is material
_LARGEST, _LARGEST_OF_LOAD = 8.0, 4.0  # sizes: one outlier must not outweigh the others
_LARGEST_OF_UE_LOAD = 1.5  # so that it takes most of the UEs, and not one that starts a download
_CLEAR_TOTAL = 0.6  # a size: a cell's total load is noisy, and a smaller change says little
_DECISIVE = 0.6  # evidence from which the score's own choice of the expected level is kept
_WITHOUT_PAST = 0.1  # the weight of a UE that can only be compared with the cell's other UEs
_LOAD_STEP = 0.1  # of a load's fourth root: a factor of 1.5
_UES_FOR_LOAD = 4  # fewer say less about the load, since each starts and stops its own traffic
_SHARE_OF_REPORTS = 0.2  # the affected UEs decide the cell's cause if they sent this many of them
_MOST_WEIGHT = 1e6  # more would be lost in float32


@compiled
def begin(memory: Memory, slot: int) -> None:
    """At the first anomaly of a run."""
    _clear(memory.tallies[slot])
    for index in range(len(memory.signals)):
        if memory.signals[index].is_load:
            memory.tallies[slot, index].usual = traces.usual_load(memory, slot, index)


@compiled
def add_record(memory: Memory, place: int, slot: int, group: int, for_cell: bool) -> None:
    """Adds the readings of a record that shows a fault, or of the cell's own series during one."""
    if for_cell:
        _refresh(memory, place)
        memory.cell_notes[place].records[group] += 1
        memory.cell_notes[place].affected += group == UE
    in_use = traces.in_use_signal(memory)
    is_idle = in_use >= 0 and memory.readings[in_use].level == 0
    for index in range(len(memory.signals)):
        signal, reading = memory.signals[index], memory.readings[index]
        own, shared = memory.tallies[slot, index], memory.cell_tallies[place, group, index]
        if signal.is_load and group == UE:
            size, expected, weight = _change_of_ue_load(signal, reading, own.usual, is_idle)
        else:
            size, expected, weight = _change(memory, place, group, index, 1.0)
        lost = _is_lost(signal, reading, memory.tracks[slot, index], size)
        _add(own, size, reading.level, expected, weight, lost)
        if for_cell:
            _add(shared, size, reading.level, expected, weight, lost)
        if signal.is_load and group == UE:  # only the whole cell can tell whether it is congested
            _merge(memory, place, index, own, memory.cells[place].is_open)


@compiled
def add_summary(memory: Memory, place: int, precision: float, is_anomalous: bool) -> None:
    """At the end of an interval, adds its readings if it showed a fault."""
    note, reports = memory.cell_notes[place], memory.cells[place].reports
    if not (is_anomalous or note.affected >= _SHARE_OF_REPORTS * reports):
        return
    _refresh(memory, place)
    note.records[SUMMARY] += reports
    for index in range(len(memory.signals)):
        size, expected, weight = _change(memory, place, SUMMARY, index, precision)
        tally = memory.cell_tallies[place, SUMMARY, index]
        _add(tally, size, memory.readings[index].level, expected, weight, 0.0)


@compiled
def end_interval(memory: Memory, place: int) -> None:
    """Until a cell's incident opens, what its tallies hold fades."""
    note = memory.cell_notes[place]
    if memory.cells[place].is_open:
        conclude(memory, place)
    elif not (note.affected or memory.cell_runs[place].evidence > 0 or note.own_is_affected):
        note.is_current = False
    else:
        for group in range(FINDINGS):
            note.records[group] /= 2
            for index in range(len(memory.signals)):
                tally = memory.cell_tallies[place, group, index]
                tally.weight, tally.records = tally.weight / 2, tally.records / 2
    note.affected = 0


@compiled
def conclude(memory: Memory, place: int) -> None:
    """Brings the findings up to date, for an incident that is open or has just closed."""
    for index in range(len(memory.signals)):
        _merge(memory, place, index, memory.cell_tallies[place, FINDINGS, index], True)


@compiled
def _merge(memory: Memory, place: int, index: int, found: Any, has_incident: bool) -> None:
    signal, records = memory.signals[index], memory.cell_notes[place].records
    of_ues, of_cell = memory.cell_tallies[place, UE, index], memory.cell_tallies[place, OWN, index]
    best, scale = memory.cell_tallies[place, SUMMARY, index], 1.0
    uses_ues = records[UE] > 0 and records[UE] >= _SHARE_OF_REPORTS * records[SUMMARY]
    if uses_ues and of_ues.weight > 0:
        cell = memory.cells[place]
        ues = max(cell.affected_ues[0], cell.affected_ues[1], cell.most_ues * has_incident, 1)
        certainty = math.sqrt(min(ues / _UES_FOR_LOAD, 1.0))
        if not signal.is_load:
            best = of_ues
        elif signal.form == IN_USE:
            best = of_ues if ues >= _UES_FOR_LOAD - 1 else best
        elif abs(best.size) < max(certainty * abs(of_ues.size), _CLEAR_TOTAL):
            best, scale = of_ues, certainty
    if of_cell.weight > 0 and (best.weight == 0 or abs(of_cell.size) > scale * abs(best.size)):
        best, scale = of_cell, 1.0
    found.size, found.weight = scale * best.size, best.weight
    found.level, found.expected = best.level, best.expected
    found.lost = max(of_ues.lost * uses_ues, of_cell.lost)


@compiled
def _change(
    memory: Memory, place: int, group: int, index: int, precision: float
) -> tuple[float, float, float]:
    """The reading's size, its expected level, and its weight. A size of 1 is a clear change."""
    signal, reading = memory.signals[index], memory.readings[index]
    expected = memory.expectations[place, group, index]
    deviation, comparison = reading.deviation[PAST], PAST
    if math.isnan(deviation):
        deviation, comparison = reading.deviation[CELL], CELL
    elif reading.evidence >= _DECISIVE and not reading.is_stuck:
        scored_deviation = reading.level - reading.expected
        if scored_deviation > 2 * deviation:  # its past has followed a slow decline
            deviation, comparison = scored_deviation, CELL
    if math.isnan(deviation):
        return 0.0, 0.0, 0.0
    level = reading.level - deviation
    step = material_step(signal, level, signal.relative, 0.0)
    if signal.form == IN_USE:
        step = abs(level) / 2
    is_averaged = group == UE and memory.cells[place].period_ms < 60 * SECOND
    per_tail = expected.per_tail[comparison, 1 if is_averaged else 0]
    if per_tail > 0:
        step = max(step, _NOISE / (per_tail * (1.0 if signal.form == UES else precision)))
    most = _LARGEST_OF_LOAD if signal.is_load else _LARGEST
    is_vague = group == UE and comparison == CELL and signal.by_position
    size = min(max(deviation / max(step, 1e-12), -most), most)
    return size, level, _WITHOUT_PAST if is_vague else 1.0


@compiled
def _change_of_ue_load(
    signal: Any, reading: Any, usual: float, is_idle: bool
) -> tuple[float, float, float]:
    """A UE's load is compared with its own just before, and only while it has traffic."""
    if math.isnan(reading.level + usual) or (is_idle and signal.form != IN_USE):
        return 0.0, 0.0, 0.0
    if signal.form == IN_USE:
        return 2 * (reading.level - usual), usual, abs(usual)
    size = (reading.level - usual) / max(_LOAD_STEP * abs(reading.level + usual) / 2, 1e-12)
    return min(max(size, -_LARGEST_OF_UE_LOAD), _LARGEST_OF_UE_LOAD), usual, 1.0


@compiled
def _is_lost(signal: Any, reading: Any, track: Any, size: float) -> float:
    """From 0 to 1: how sure it is that the KPI is stuck or missing. One that jumps as it sticks
    opens an incident by its level, before the score has called it stuck."""
    if reading.is_stuck:
        return 1.0
    return min(2 * track.unchanged / signal.stuck_after, 1.0) if size >= 0.5 else 0.0


@compiled
def _add(
    tally: Any, size: float, level: float, expected: float, weight: float, lost: float
) -> None:
    tally.records = min(tally.records + 1, _MOST_WEIGHT)
    tally.lost += (lost - tally.lost) / tally.records
    if weight > 0:
        tally.weight = min(tally.weight + weight, _MOST_WEIGHT)
        rate = weight / tally.weight
        tally.size += rate * (size - tally.size)
        tally.level += rate * (level - tally.level)
        tally.expected += rate * (expected - tally.expected)


@compiled
def _refresh(memory: Memory, place: int) -> None:
    """Clears what the cell's tallies hold of an earlier fault."""
    note = memory.cell_notes[place]
    if not note.is_current:
        note.is_current = True
        for group in range(FINDINGS):
            note.records[group] = 0
            _clear(memory.cell_tallies[place, group])


@compiled
def _clear(tallies: np.ndarray) -> None:
    for index in range(len(tallies)):
        tally = tallies[index]
        tally.records = tally.weight = tally.size = tally.level = tally.expected = tally.lost = 0
