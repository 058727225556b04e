"""A baseline's profile: its mean level in each hour of a working day and of a weekend."""

import math
from typing import Any

from ranwatch.engine.compiled import compiled
from ranwatch.engine.layouts import DAY, HOUR, HOURS, SECOND, SLOTS

_INDEPENDENT_MS = 600 * SECOND  # values this far apart count as separate samples of an hour
_MEMORY_DAYS = 20  # of a slot
_FEWEST_HOURS = 20  # of the 24 must have been seen


@compiled
def slot_at(local_ts: int) -> int:
    is_weekend = (local_ts // DAY + 3) % 7 >= 5  # the epoch was a Thursday
    return HOURS * is_weekend + local_ts % DAY // HOUR


@compiled
def sample_weight(block_ms: int) -> float:
    return min(block_ms / _INDEPENDENT_MS, 1.0)


@compiled
def weight_after(weight: float, block_ms: int) -> float:
    """A slot's weight after one more block."""
    return min(weight + sample_weight(block_ms), _MEMORY_DAYS * day_weight(block_ms))


@compiled
def day_weight(block_ms: int) -> float:
    """What one day adds to a slot's weight."""
    return max(HOUR / max(block_ms, _INDEPENDENT_MS), 1.0)


@compiled
def is_complete(cell: Any, group: int, block_ms: int) -> bool:
    """Whether the cell has seen a day. Until then it has no profile."""
    hours = 0
    for hour in range(HOURS):
        hours += cell.slot_weight[group, hour] + cell.slot_weight[group, HOURS + hour] > 0
    return hours >= min(_FEWEST_HOURS, max(DAY // block_ms, 1))


@compiled
def offset(cell: Any, group: int, baseline: Any, slot: int, past_middle: float) -> float:
    """How far the profile lies from its own mean, `past_middle` hours from the middle of a slot."""
    mean = _mean(cell, group, baseline)
    if math.isnan(mean):
        return 0.0
    here = _slot_offset(cell, group, baseline, slot, mean)
    beside = slot - slot % HOURS + (slot + (1 if past_middle > 0 else HOURS - 1)) % HOURS
    return here + abs(past_middle) * (_slot_offset(cell, group, baseline, beside, mean) - here)


@compiled
def least_load(cell: Any, group: int, baseline: Any, slot: int, block_ms: int) -> float:
    """As an offset: this hour's own mean, or the quietest hour's on a kind of day not yet seen."""
    level = baseline.profile[slot]
    if cell.slot_weight[group, slot] < 0.9 * day_weight(block_ms) or math.isnan(level):
        for other in range(SLOTS):
            if math.isnan(level) or baseline.profile[other] > level:
                level = baseline.profile[other]
    least = level - _mean(cell, group, baseline)
    return 0.0 if math.isnan(least) else least


@compiled
def _mean(cell: Any, group: int, baseline: Any) -> float:
    total = weight = 0.0
    for slot in range(SLOTS):
        if not math.isnan(baseline.profile[slot]):
            total += cell.slot_weight[group, slot] * baseline.profile[slot]
            weight += cell.slot_weight[group, slot]
    return total / weight


@compiled
def _slot_offset(cell: Any, group: int, baseline: Any, slot: int, mean: float) -> float:
    """With few samples, a slot is pulled towards that hour of all days, and the mean."""
    total = weight = 0.0
    for other in (slot, (slot + HOURS) % SLOTS):
        if not math.isnan(baseline.profile[other]):
            total += cell.slot_weight[group, other] * (baseline.profile[other] - mean)
            weight += cell.slot_weight[group, other]
    any_day = total / (weight + 1)
    if math.isnan(baseline.profile[slot]):
        return any_day
    weight = cell.slot_weight[group, slot]
    return (weight * (baseline.profile[slot] - mean) + any_day) / (weight + 1)
