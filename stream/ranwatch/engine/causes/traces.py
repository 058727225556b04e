"""Keeps a few points of each series and each cell, from which an incident's excerpt is made.

Outside an incident, a trace is a ring with about one point in each interval. During one it covers
all the time since the opening: when it is full, it drops every second point.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.baselines.learning import interval_ms
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection.levels import IN_USE, level_of
from ranwatch.engine.layouts import (
    CLUSTERS,
    IN_USE_SIGNAL,
    MODEL_COLUMNS,
    NEVER,
    POINTS,
    UES_SIGNAL,
    Memory,
)

_CLUSTER, _ENERGY = range(MODEL_COLUMNS)
_RESENT_MS = 30_000  # a record up to this far behind was sent again


@inlined
def in_use_signal(memory: Memory) -> int:
    """-1 if no KPI shows whether a UE has traffic."""
    index = len(memory.signals) + IN_USE_SIGNAL
    return index if memory.signals[index].form == IN_USE else -1


@inlined
def count_models(note: Any, row: Any) -> None:
    """Adds a record's cluster and energy to the cell's next point."""
    if row.cluster >= 0:
        note.clusters[min(row.cluster, CLUSTERS - 1)] += 1
        note.energy += row.energy


@inlined
def is_due(trace: Any, cell: Any, ts: int) -> bool:
    if trace.count == 0 or trace.is_during:
        return True
    return not 0 <= 4 * (ts - trace.ts[_row(trace, trace.count - 1)]) < 3 * interval_ms(cell)


@compiled
def add_record(memory: Memory, row: Any, values: np.ndarray) -> None:
    trace, points = memory.traces[row.slot], memory.points[row.slot]
    if trace.count and 0 <= trace.ts[_row(trace, trace.count - 1)] - row.ts < _RESENT_MS:
        return
    hold(trace, memory.runs[row.slot])
    point = points[_make_room(trace, points, memory.cells[row.cell], row.ts)]
    point[_CLUSTER], point[_ENERGY] = row.cluster, row.energy
    for index in range(len(values)):
        point[MODEL_COLUMNS + index] = values[index]


@compiled
def add_summary(memory: Memory, place: int) -> None:
    """After the KPIs come the share of UEs with traffic, and the number of UEs."""
    cell, note, points = memory.cells[place], memory.cell_notes[place], memory.cell_points[place]
    hold(memory.cell_traces[place], memory.cell_runs[place])
    point = points[_make_room(memory.cell_traces[place], points, cell, cell.interval)]
    commonest, most, windows = -1, 0, 0
    for cluster in range(CLUSTERS):
        if note.clusters[cluster] > most:
            commonest, most = cluster, note.clusters[cluster]
        windows += note.clusters[cluster]
        note.clusters[cluster] = 0
    point[_CLUSTER], point[_ENERGY] = commonest, note.energy / windows if windows else math.nan
    note.energy = 0
    for index in range(len(memory.totals)):
        total = memory.totals[index]
        own = memory.sums[place, index].own_value
        point[MODEL_COLUMNS + index] = own if math.isnan(total) else total
    in_use = in_use_signal(memory)
    sums = memory.sums[place, in_use]
    point[-2] = abs(sums.level) / sums.count if in_use >= 0 and sums.count else math.nan
    point[-1] = cell.ues[0]


@compiled
def switch(trace: Any, is_during: bool) -> None:
    """Empties the trace when an incident has opened or closed."""
    if trace.is_during != is_during:
        trace.is_during, trace.count, trace.first, trace.step_ms = is_during, 0, 0, 0


@inlined
def hold(trace: Any, run: Any) -> None:
    """While a run is on its way to an incident, it must not push out the points from before it."""
    if not trace.is_during:
        trace.step_ms = -NEVER if run.evidence > 0 else 0


@compiled
def copy(trace: Any, points: np.ndarray, ts: np.ndarray, target: np.ndarray) -> int:
    """In order of time. Returns the number of points."""
    for number in range(trace.count):
        row = _row(trace, number)
        ts[number] = trace.ts[row]
        for column in range(points.shape[1]):
            target[number, column] = points[row, column]
    return trace.count


@compiled
def usual_load(memory: Memory, slot: int, index: int) -> float:
    """A UE's level of load while it had traffic. Each point counts twice the one before it."""
    signal, trace, in_use = memory.signals[index], memory.traces[slot], in_use_signal(memory)
    total = weights = 0.0
    if index == len(memory.signals) + UES_SIGNAL or trace.is_during:
        return math.nan
    for number in range(trace.count):
        values = memory.points[slot, _row(trace, number), MODEL_COLUMNS:]
        value = values[signal.kpi]
        if index == in_use:
            value = 1.0 if value > 0 else 0.0
        elif in_use >= 0 and not values[memory.signals[in_use].kpi] > 0:
            continue
        if value >= 0:
            total, weights = total / 2 + level_of(signal, value), weights / 2 + 1
    return total / weights if weights else math.nan


@inlined
def _row(trace: Any, number: int) -> int:
    return (trace.first + number) % POINTS


@compiled
def _make_room(trace: Any, points: np.ndarray, cell: Any, ts: int) -> int:
    """Returns the row for a point. The newest is replaced until it is a step from the last."""
    if trace.count and ts < trace.ts[_row(trace, trace.count - 1)]:
        trace.count = trace.first = 0  # the clock was set back
    step_ms = max(trace.step_ms, 3 * interval_ms(cell) // 4)
    newest, before = _row(trace, trace.count - 1), _row(trace, trace.count - 2)
    if trace.count < 2 or trace.ts[newest] - trace.ts[before] >= step_ms:
        if trace.count < POINTS:
            trace.count += 1
        elif trace.is_during:
            for row in range(1, POINTS // 2):
                trace.ts[row] = trace.ts[2 * row]
                for column in range(points.shape[1]):
                    points[row, column] = points[2 * row, column]
            trace.count, trace.step_ms = POINTS // 2 + 1, 2 * step_ms
        else:
            trace.first = _row(trace, 1)
    row = _row(trace, trace.count - 1)
    trace.ts[row] = ts
    return row
