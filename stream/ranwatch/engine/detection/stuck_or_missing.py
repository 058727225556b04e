"""Finds the KPIs of a record that are stuck or missing."""

import math
from typing import Any

import numpy as np

from ranwatch.engine.compiled import inlined
from ranwatch.engine.layouts import Memory

_LARGEST_COUNT = 60_000  # fits the counts of a TRACK


@inlined
def check(
    memory: Memory, place: int, group: int, tracks: np.ndarray, values: np.ndarray, leading: int
) -> int:
    """Adds the evidence that a KPI is stuck or missing. Returns the leading signal."""
    for index in range(len(values)):
        signal, reading, track = memory.signals[index], memory.readings[index], tracks[index]
        value, evidence = np.float32(values[index]), 0.0
        if math.isfinite(value):
            track.unchanged = min(track.unchanged + 1, _LARGEST_COUNT) * (value == track.value)
            track.value, track.missing = value, 0
            if not (math.isnan(reading.level) or _is_at_rest(signal, values[index])):
                # Squared, since short pauses are common and long ones soon become very rare.
                evidence = (track.unchanged / signal.stuck_after) ** 2
        elif memory.expectations[place, group, index].is_known:
            track.missing = min(track.missing + 1, _LARGEST_COUNT)
            evidence = track.missing / signal.missing_after
        # No duration makes a lost measurement as severe as a failed cell.
        evidence = min(evidence, 2.5)
        if memory.controls[place].has_allowances:
            evidence *= not memory.allowances[place, group, index].may_be_stuck
        reading.is_stuck = evidence >= 0.8
        if evidence > reading.evidence:
            reading.evidence = evidence
            if evidence > memory.readings[leading].evidence:
                leading = index
    return leading


@inlined
def _is_at_rest(signal: Any, value: float) -> bool:
    slack = 1e-6 * abs(value)
    is_saturated = not signal.rests[0] + slack < value < signal.rests[1] - slack
    return is_saturated or abs(value - signal.rests[2]) <= slack
