"""Learns each cell's baselines, a block of event time at a time, and says what they expect.

A block is learned only when the block after it has ended too, and no incident has opened in
either. So a baseline holds nothing of an incident, nor of the time just before it.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.compiled import compiled
from ranwatch.engine.layouts import (
    CELL,
    DAY,
    FITTING_LEVELS,
    FITTING_TAILS,
    HOUR,
    HOURS,
    OWN,
    PAST,
    SECOND,
    SERVING,
    SLOTS,
    SPANS,
    SUMMARY,
    UE,
    Memory,
)
from ranwatch.engine.signals import IN_USE, UES, material_step

MATERIAL = 5.0  # a floor is a material change divided by this, which is the default threshold
MANY_UES = 16  # more make a mean no more precise, since UEs also vary together
_MEMORY_MS, _MEMORY_BLOCKS = 14 * DAY, 100
_YOUNG_MS = 7 * DAY  # until then, a new cell is taken to vary at least as much as the known ones
_SHORTEST_MEMORY_MS = 12 * HOUR
_INDEPENDENT_MS = 600 * SECOND  # values this far apart count as separate samples of an hour
_PROFILE_DAYS = 20  # the memory of a slot
_PROFILE_HOURS = 20  # of the 24 must have been seen
_DECLINE = 2.0  # a centre may follow a decline for this many tails, and a tail grow by this factor
_OF_ARRIVALS = 0.35  # chance alone moves the root of a count of UEs by about this much
_OF_MEANS = 0.8  # a mean of several UEs has a light tail, so fewer widths are as rare
_FEW_UES = 3.0  # floors: the spread between UEs that is assumed while one has been seen
_UNLIKE = 3.0  # a learning cell's tail is this many times the widest known
_UNSEEN_LOAD_FALL, _UNSEEN_UES_FALL = 0.99, 0.8  # material until a cell has seen a whole day
_FIRST_DAY_FALL = 0.9  # material at an hour that has been seen once
_RANKING_FLOOR = 0.01


@compiled
def interval_ms(cell: Any) -> int:
    return max(SECOND, round(cell.period_ms))


@compiled
def block_ms(cell: Any) -> int:
    interval = interval_ms(cell)
    return interval * max(1, 10 * SECOND // interval)


@compiled
def learning_blocks(cell: Any) -> float:
    """The learning period: an hour or 48 periods, whichever is longer."""
    return max(HOUR, 48 * cell.period_ms) / block_ms(cell)


@compiled
def discard(memory: Memory, place: int) -> None:
    """Forgets all that waits to be learned."""
    for group in range(3):
        for index in range(len(memory.signals)):
            for block in range(2):
                _clear(memory.pending[place, group, index, block])
    memory.cells[place].block_ues[0] = memory.cells[place].block_ues[1] = 0


@compiled
def _clear(pending: Any) -> None:
    pending.total = 0
    for comparison in range(2):
        pending.count[comparison] = 0
        for span in range(SPANS):
            pending.powers[comparison, span] = 0


@compiled
def begin_block(memory: Memory, place: int, ts: int) -> None:
    """Learns the block before the one that has ended, and begins the one that holds `ts`."""
    cell = memory.cells[place]
    for group in range(3):
        _learn(memory, place, group)
    cell.ues_seen += cell.block_ues[1]
    cell.block[1], cell.block_slot[1] = cell.block[0], cell.block_slot[0]
    cell.block_ues[1], cell.block_ues[0] = cell.block_ues[0], 0
    cell.block[0] = ts - ts % block_ms(cell)
    local = cell.block[0] + block_ms(cell) // 2 + cell.utc_offset
    is_weekend = (local // DAY + 3) % 7 >= 5  # the epoch was a Thursday
    cell.block_slot[0] = HOURS * is_weekend + local % DAY // HOUR
    for group in range(3):
        for index in range(len(memory.signals)):
            expect_signal(memory, place, group, index)


@compiled
def learn_all(memory: Memory, place: int) -> None:
    """Learns both blocks that are waiting."""
    for _ in range(2):
        begin_block(memory, place, memory.cells[place].now)


@compiled
def _learn(memory: Memory, place: int, group: int) -> None:
    cell, mode = memory.cells[place], memory.settings[0].mode
    slot, length = cell.block_slot[1], block_ms(cell)
    sample = min(length / _INDEPENDENT_MS, 1.0)
    slot_weight = min(cell.slot_weight[group, slot] + sample, _PROFILE_DAYS * _day_weight(cell))
    most = max(_MEMORY_MS / length, _MEMORY_BLOCKS)
    learned = False
    for index in range(len(memory.signals)):
        pending = memory.pending[place, group, index, 1]
        baseline = memory.baselines[place, group, index]
        if pending.count[CELL] > 0 and mode in (SERVING, FITTING_LEVELS):
            learned = True
            level = pending.total / pending.count[CELL]
            offset = _offset(cell, group, baseline, slot, 0.0)
            before = baseline.profile[slot]
            rate = sample / slot_weight
            baseline.profile[slot] = (
                level if math.isnan(before) else before + rate * (level - before)
            )
            baseline.blocks = min(baseline.blocks + 1, most)
            rate = _rate(cell, mode, baseline, baseline.blocks)
            baseline.centre += rate * (level - offset - baseline.centre)
        for comparison in range(2):
            if pending.count[comparison] > 0 and mode in (SERVING, FITTING_TAILS):
                blocks = baseline.tail_blocks[comparison] = min(
                    baseline.tail_blocks[comparison] + 1, most
                )
                # In the worker, recent blocks weigh more: the first ones had no profile.
                rate = min(_rate(cell, mode, baseline, blocks) * (3 if mode == SERVING else 1), 1.0)
                for span in range(SPANS):
                    power = np.float64(baseline.tail[comparison, span]) ** 4
                    mean = pending.powers[comparison, span] / pending.count[comparison]
                    baseline.tail[comparison, span] = (power + rate * (mean - power)) ** 0.25
        if mode == SERVING and not baseline.established and _period_is_over(cell, baseline):
            baseline.established = True
        memory.pending[place, group, index, 1] = memory.pending[place, group, index, 0]
        _clear(memory.pending[place, group, index, 0])
    if learned:
        had_profile = has_profile(cell, group)
        cell.slot_weight[group, slot] = slot_weight
        if mode == SERVING and has_profile(cell, group):
            for index in range(len(memory.signals)):
                baseline = memory.baselines[place, group, index]
                if baseline.established and (math.isnan(baseline.anchor) or not had_profile):
                    set_anchor(baseline)


@compiled
def _period_is_over(cell: Any, baseline: Any) -> bool:
    return baseline.blocks >= learning_blocks(cell)


@compiled
def _rate(cell: Any, mode: int, baseline: Any, blocks: float) -> float:
    """A baseline from a short training capture is not overwritten within minutes."""
    if mode == SERVING and baseline.established:
        return 1 / max(blocks, learning_blocks(cell), _SHORTEST_MEMORY_MS / block_ms(cell))
    return 1 / blocks


@compiled
def start_again(memory: Memory, place: int, group: int, index: int) -> None:
    """Forgets one baseline, which then learns as that of a new cell does, from no known level."""
    baseline = memory.baselines[place, group, index]
    baseline.blocks = baseline.tail_blocks[CELL] = 0
    baseline.centre = baseline.anchor = math.nan
    baseline.established, baseline.is_unlike_others = False, True
    for slot in range(SLOTS):
        baseline.profile[slot] = math.nan
    memory.expectations[place, group, index].is_known = False


@compiled
def set_anchor(baseline: Any) -> None:
    baseline.anchor = baseline.centre
    for comparison in range(2):
        for span in range(SPANS):
            baseline.anchor_tail[comparison, span] = baseline.tail[comparison, span]


@compiled
def has_profile(cell: Any, group: int) -> bool:
    hours = 0
    for hour in range(HOURS):
        hours += cell.slot_weight[group, hour] + cell.slot_weight[group, HOURS + hour] > 0
    return hours >= min(_PROFILE_HOURS, max(DAY // block_ms(cell), 1))


@compiled
def _offset(cell: Any, group: int, baseline: Any, slot: int, past_middle: float) -> float:
    """How far the profile lies from its own mean, `past_middle` hours from the middle of a slot."""
    if not has_profile(cell, group):
        return 0.0
    mean = _profile_mean(cell, group, baseline)
    if math.isnan(mean):
        return 0.0
    here = _slot_offset(cell, group, baseline, slot, mean)
    if past_middle == 0:
        return here
    beside = slot - slot % HOURS + (slot + (1 if past_middle > 0 else HOURS - 1)) % HOURS
    there = _slot_offset(cell, group, baseline, beside, mean)
    return here + abs(past_middle) * (there - here)


@compiled
def _profile_mean(cell: Any, group: int, baseline: Any) -> float:
    total = weight = 0.0
    for slot in range(SLOTS):
        if not math.isnan(baseline.profile[slot]):
            total += cell.slot_weight[group, slot] * baseline.profile[slot]
            weight += cell.slot_weight[group, slot]
    return total / weight


@compiled
def _day_weight(cell: Any) -> float:
    """What one day adds to a slot's weight."""
    return max(HOUR / max(block_ms(cell), _INDEPENDENT_MS), 1.0)


@compiled
def _least_load(cell: Any, group: int, baseline: Any, slot: int) -> float:
    """As an offset: this hour's own mean, or the quietest hour's on a kind of day not yet seen."""
    level = baseline.profile[slot]
    if cell.slot_weight[group, slot] < 0.9 * _day_weight(cell) or math.isnan(level):
        for other in range(SLOTS):
            if math.isnan(level) or baseline.profile[other] > level:
                level = baseline.profile[other]
    offset = level - _profile_mean(cell, group, baseline)
    return 0.0 if math.isnan(offset) else offset


@compiled
def _slot_offset(cell: Any, group: int, baseline: Any, slot: int, mean: float) -> float:
    """A slot that has few samples leans on the same hour of all days, and that on the mean."""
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


@compiled
def expect_signal(memory: Memory, place: int, group: int, index: int) -> None:
    cell, signal = memory.cells[place], memory.signals[index]
    baseline, pooled = memory.baselines[place, group, index], memory.pooled[group, index]
    expected = memory.expectations[place, group, index]
    expected.is_known = not math.isnan(baseline.centre)
    if not expected.is_known:
        return
    slot, length, past_middle = cell.block_slot[0], block_ms(cell), 0.0
    if length < HOUR:
        past_middle = (cell.block[0] + length // 2 + cell.utc_offset) % HOUR / HOUR - 0.5
    expected.offset = _offset(cell, group, baseline, slot, past_middle)
    relative = signal.relative
    expected.must_be_sudden = signal.is_load and not (
        baseline.established and has_profile(cell, group)
    )
    if expected.must_be_sudden:
        relative = _UNSEEN_UES_FALL if signal.form in (UES, IN_USE) else _UNSEEN_LOAD_FALL
    elif signal.is_load:  # one day may have been an unusually busy one
        days = max(cell.slot_weight[group, slot] / _day_weight(cell), 1.0)
        relative += max(_FIRST_DAY_FALL - relative, 0.0) / days**2
    floor = material_step(signal, baseline.centre + expected.offset, relative) / MATERIAL
    # The load may grow or shrink in any measure, and so may a KPI with no worse direction.
    is_limited = not (signal.is_load or signal.is_unknown or math.isnan(baseline.anchor))
    centre = baseline.centre
    if is_limited:
        centre = min(centre, baseline.anchor + _DECLINE * max(baseline.anchor_tail[CELL, 2], floor))
    expected.level = centre + expected.offset

    is_young = not baseline.is_trained and baseline.blocks * length < _YOUNG_MS
    is_total = signal.is_load and signal.form != IN_USE
    for comparison in range(2):
        doubt = math.sqrt(1 + 8 / max(baseline.tail_blocks[comparison], 1.0))
        for span in range(SPANS):
            tail = ranking = baseline.tail[comparison, span]
            anchored = baseline.anchor_tail[comparison, span]
            if is_limited and comparison == CELL:
                tail = min(tail, max(_DECLINE * anchored, floor))
            if not math.isnan(baseline.anchor):
                ranking = min(ranking, anchored)
            widest = pooled.tail[comparison, span]  # infinite where no cell is known
            if is_young and math.isfinite(widest):
                tail = max(tail, widest)
            tail *= doubt * (_OF_MEANS if group == SUMMARY and signal.form != UES else 1)
            if signal.form == UES:
                tail = max(tail, _OF_ARRIVALS)
            of_ues = memory.expectations[place, UE, index]
            if group == SUMMARY and comparison == CELL and signal.by_position and of_ues.is_known:
                # The next UEs may be anywhere, however alike the means have been so far.
                tail = max(tail, _OF_MEANS * of_ues.tail[CELL, span] / math.sqrt(MANY_UES))
            if not baseline.established:
                tail = max(tail, widest) * (_UNLIKE if comparison == CELL else _UNLIKE / 2)
                ranking = widest
            if group == UE and comparison == CELL and signal.by_position:
                tail = math.hypot(tail, _FEW_UES * floor / math.sqrt(max(cell.ues_seen, 1.0)))
            expected.tail[comparison, span] = tail
            expected.per_tail[comparison, span] = 1 / max(ranking, _RANKING_FLOOR * floor)
        expected.floor[comparison] = floor * (2 if group == UE and signal.by_position else 1)

    expected.shift[0] = expected.shift[1] = 0
    if is_total and not expected.must_be_sudden:
        least = _least_load(cell, group, baseline, slot)
        expected.shift[0] = expected.shift[1] = min(expected.offset - least, 0.0)
    is_compared = not (baseline.established or baseline.is_unlike_others or signal.is_load)
    if is_compared and not math.isnan(pooled.centre):
        expected.shift[0] = centre - pooled.worst
        if index >= len(memory.totals) and signal.kpi >= 0:
            expected.shift[0] = 0  # how two KPIs relate depends on the kind of cell
        elif signal.two_sided:
            expected.shift[0] = centre - min(max(centre, pooled.best), pooled.worst)
        expected.shift[1] = centre - pooled.centre
        expected.floor[CELL] = _UNLIKE * material_step(signal, pooled.worst, relative) / MATERIAL
    if not signal.pages:
        expected.floor[CELL] = expected.floor[PAST] = math.inf
    if group == OWN and baseline.established and not signal.is_load:
        expected.floor[PAST] = math.inf  # the baseline is its own past


@compiled
def usual_ues(memory: Memory, place: int) -> float:
    """NaN in a cell that has had no UEs."""
    index = len(memory.signals) - 2
    assert memory.signals[index].form == UES
    return memory.baselines[place, SUMMARY, index].centre ** 2
