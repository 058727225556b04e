"""What the loop calls to gather the data for causes and excerpts, and to add it to a transition."""

import math
from typing import Any

import numpy as np

from ranwatch.engine.causes import tallies, traces
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection.levels import value_of
from ranwatch.engine.layouts import (
    BLAMED,
    CELL,
    CELL_CLOSED,
    CELL_OPENED,
    CELL_SILENT,
    CLOSED,
    FINDINGS,
    MODEL_COLUMNS,
    OPENED,
    OWN,
    SILENT,
    SUMMARY,
    UE,
    Memory,
)

_POWER_FELL = 0.6  # a size


@inlined
def before_rule(
    memory: Memory, row: Any, on_time: bool, score: float, holds: bool, values: np.ndarray
) -> None:
    """For each record that the incident rule is about to see.

    One with a stray time counts only for its own series. It may be the first after a silence, which
    a worker has already noticed by the wall clock and a file has not.
    """
    place, slot = row.cell, row.slot
    cell, run, note = memory.cells[place], memory.runs[slot], memory.cell_notes[place]
    is_under_way = run.is_open or run.evidence > 0
    is_affected = score >= 1 or (is_under_way and holds)
    if on_time:
        traces.count_models(note, row)
    memory.traces[slot].is_own = row.is_own
    if memory.traces[slot].is_during != run.is_open:
        traces.switch(memory.traces[slot], run.is_open)
    if is_affected and not is_under_way:
        tallies.begin(memory, slot)
    if row.is_own:
        note.own_is_affected = is_affected
        is_affected |= cell.affected_ues[0] + cell.affected_ues[1] > 0
    if is_affected:
        tallies.add_record(memory, place, slot, OWN if row.is_own else UE, on_time)
    if is_affected or traces.is_due(memory.traces[slot], cell, row.ts):
        traces.add_record(memory, row, values)


@compiled
def describe(memory: Memory, number: int) -> None:
    """Gives a transition that has just been written its findings and its points."""
    transition = memory.transitions[number]
    place, slot, what = transition.cell, transition.slot, transition.what
    ts, points = transition.point_ts, memory.excerpts[number]
    transition.points = 0
    if what in (OPENED, CLOSED, SILENT):
        found = memory.tallies[slot]
        transition.points = traces.copy(memory.traces[slot], memory.points[slot], ts, points)
    elif what in (CELL_OPENED, CELL_CLOSED, CELL_SILENT):
        tallies.conclude(memory, place)
        found, trace = memory.cell_tallies[place, FINDINGS], memory.cell_traces[place]
        transition.points = traces.copy(trace, memory.cell_points[place], ts, points)
        traces.switch(trace, what == CELL_OPENED)
        if slot >= 0:  # its interval has no summary yet
            _add_newest_point(memory, slot, transition, points)
        memory.cell_notes[place].is_current = what == CELL_OPENED
    else:
        return
    for index in range(len(found)):
        memory.findings[number, index] = found[index]


@compiled
def _add_newest_point(memory: Memory, slot: int, transition: Any, points: np.ndarray) -> None:
    trace, number = memory.traces[slot], transition.points
    row = (trace.first + trace.count - 1) % len(trace.ts)
    transition.point_ts[number], transition.points = trace.ts[row], number + 1
    for column in range(MODEL_COLUMNS + len(memory.totals)):
        points[number, column] = memory.points[slot, row, column]
    points[number, -2] = points[number, -1] = math.nan


@compiled
def complete_blame(memory: Memory, transition: Any, values: np.ndarray) -> None:
    """Names a received power that fell, whatever else is worse, and adds the expected ranges."""
    found = memory.findings[memory.written[0] - 1]
    power, is_named = -1, False
    for index in range(len(memory.totals)):
        is_measured = found[index].weight > 0 and math.isfinite(values[index])
        if memory.signals[index].is_power and is_measured and found[index].size >= _POWER_FELL:
            power = index if power < 0 or found[index].size > found[power].size else power
    for rank in range(BLAMED):
        index = transition.signal[rank]
        is_named |= index >= 0 and memory.signals[index].kpi == power
    if power >= 0 and not is_named:
        for rank in range(BLAMED - 1, 0, -1):
            transition.signal[rank] = transition.signal[rank - 1]
            transition.observed[rank] = transition.observed[rank - 1]
            transition.expected[rank] = transition.expected[rank - 1]
            transition.stuck[rank] = transition.stuck[rank - 1]
        transition.signal[0], transition.observed[0] = power, values[power]
        transition.expected[0] = value_of(memory.signals[power], found[power].expected, values)
        transition.stuck[0] = False
    for rank in range(BLAMED):
        if transition.signal[rank] >= 0:
            _write_range(memory, transition, rank, values)


@compiled
def _write_range(memory: Memory, transition: Any, rank: int, values: np.ndarray) -> None:
    """The values that would score below the threshold in one record."""
    place, index = transition.cell, transition.signal[rank]
    signal, level = memory.signals[index], memory.readings[index].expected
    group = SUMMARY if transition.slot < 0 else OWN if memory.traces[transition.slot].is_own else UE
    expected, width = memory.expectations[place, group, index], math.inf
    for comparison in range(2):
        is_compared = comparison == CELL or level != expected.level
        if expected.is_known and is_compared:
            width = min(width, max(expected.tail[comparison, 0], expected.floor[comparison]))
    width *= memory.settings[0].threshold * memory.cells[place].line
    one, other = value_of(signal, level - width, values), value_of(signal, level + width, values)
    transition.ends[rank, 0] = min(one, other) if math.isfinite(width) else math.nan
    transition.ends[rank, 1] = max(one, other) if math.isfinite(width) else math.nan
