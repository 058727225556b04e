"""Works out what a baseline expects during one block, and how large a deviation must be."""

import math
from typing import Any

from ranwatch.engine.baselines import profiles
from ranwatch.engine.compiled import compiled
from ranwatch.engine.detection.levels import IN_USE, UES, material_step, quantity_of
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import CELL, DAY, HOUR, OWN, PAST, SECOND, SPANS, SUMMARY, UE, Memory

MATERIAL = 5.0  # a floor is a material change divided by this, which is the default threshold
MANY_UES = 16  # more make a mean no more precise, since UEs also vary together
_DECLINE = 2.0  # a centre may follow a decline for this many tails, and a tail grow by this factor
_RANKING_FLOOR = 0.01  # of the floor
_STABLE_MS = HOUR // 6  # a cell's means change slowly, so a shorter time shows little of them
_OF_ARRIVALS = 0.35  # chance alone moves the root of a count of UEs by about this much
_LEAST_LOAD = 0.15  # of a cell's mean load: a smaller fall, as in a quiet night, is not material
_LEARNING_TAIL_FACTOR = 3.0  # a learning cell's tail is this many times the widest known
_YOUNG_MS = 7 * DAY  # until then, a new cell is taken to vary at least as much as the known ones
# The falls of load that are material until a cell has seen a day, and at an hour seen only once.
_UNSEEN_LOAD_FALL, _UNSEEN_UES_FALL, _FIRST_DAY_FALL = 0.99, 0.8, 0.9


@compiled
def expect(memory: Memory, place: int, group: int, index: int, block_ms: int) -> None:
    cell, signal = memory.cells[place], memory.signals[index]
    baseline, expected = (
        memory.baselines[place, group, index],
        memory.expectations[place, group, index],
    )
    expected.is_known = not math.isnan(baseline.centre)
    if not expected.is_known:
        return
    slot, has_profile = cell.block_slot[0], profiles.is_complete(cell, group, block_ms)
    expected.offset = expected.shift[0] = expected.shift[1] = 0
    if has_profile:
        middle = cell.block[0] + block_ms // 2 + cell.utc_offset
        past_middle = middle % HOUR / HOUR - 0.5 if block_ms < HOUR else 0.0
        expected.offset = profiles.offset(cell, group, baseline, slot, past_middle)
    expected.must_be_sudden = signal.is_load and not (baseline.established and has_profile)
    relative = signal.relative
    if expected.must_be_sudden:
        relative = _UNSEEN_UES_FALL if signal.form in (UES, IN_USE) else _UNSEEN_LOAD_FALL
    elif signal.is_load:  # one day may have been an unusually busy one
        days = max(cell.slot_weight[group, slot] / profiles.day_weight(block_ms), 1.0)
        relative += max(_FIRST_DAY_FALL - relative, 0.0) / days**2
        if signal.form != IN_USE:
            quietest = profiles.least_load(cell, group, baseline, slot, block_ms)
            expected.shift[0] = expected.shift[1] = min(expected.offset - quietest, 0.0)
    least = _LEAST_LOAD * abs(quantity_of(signal, baseline.centre)) if signal.is_load else 0.0
    floor = material_step(signal, baseline.centre + expected.offset, relative, least) / MATERIAL

    expected.level = baseline.centre + expected.offset
    if _is_limited(signal, baseline):
        lowest = baseline.anchor + _DECLINE * max(baseline.anchor_tail[CELL, 2], floor)
        expected.level = min(baseline.centre, lowest) + expected.offset
    _set_tails(memory, place, group, index, floor, baseline.blocks * block_ms)
    expected.floor[CELL] = expected.floor[PAST] = floor * (
        2 if group == UE and signal.by_position else 1
    )
    if not (baseline.established or baseline.is_unlike_others or signal.is_load):
        _compare_with_known_cells(memory, group, index, baseline.centre, expected)
    if not signal.pages:
        expected.floor[CELL] = expected.floor[PAST] = math.inf
    if group == OWN and baseline.established and not signal.is_load:
        expected.floor[PAST] = math.inf  # the baseline is its own past
    if feedback_hooks.is_allowed(memory, place, group, index):
        feedback_hooks.allow(memory, place, group, index)


@compiled
def _is_limited(signal: Any, baseline: Any) -> bool:
    """Whether drift is limited. It is not for a load, or for a KPI with no worse direction."""
    return not (signal.is_load or signal.is_unknown or math.isnan(baseline.anchor))


@compiled
def _set_tails(
    memory: Memory, place: int, group: int, index: int, floor: float, learned_ms: float
) -> None:
    """The learned tails, widened wherever little has been seen."""
    signal, baseline = memory.signals[index], memory.baselines[place, group, index]
    expected, of_ues = (
        memory.expectations[place, group, index],
        memory.expectations[place, UE, index],
    )
    for comparison in range(2):
        for span in range(SPANS):
            tail = ranking = baseline.tail[comparison, span]
            anchored = baseline.anchor_tail[comparison, span]
            widest = memory.pooled[group, index].tail[comparison, span]  # infinite if none is known
            if comparison == CELL and _is_limited(signal, baseline):
                tail = min(tail, max(_DECLINE * anchored, floor))
            if not math.isnan(baseline.anchor):
                ranking = min(ranking, anchored)
            if not baseline.established:
                tail = max(tail, widest) * (
                    _LEARNING_TAIL_FACTOR if comparison == CELL else _LEARNING_TAIL_FACTOR / 2
                )
                ranking = widest
            else:
                if not baseline.is_trained and learned_ms < _YOUNG_MS and math.isfinite(widest):
                    tail = max(tail, widest)
                tail *= math.sqrt(1 + 8 / max(baseline.tail_blocks[comparison], 1.0))
            if signal.form == UES:
                tail = max(tail, _OF_ARRIVALS)
            elif group == SUMMARY:
                if comparison == CELL and signal.by_position and of_ues.is_known:
                    # The next UEs may be anywhere, however alike the means have been so far.
                    tail = max(tail, of_ues.tail[CELL, span] / math.sqrt(MANY_UES))
                tail *= _summary_tail_factor(
                    memory.cells[place].period_ms, learned_ms, baseline.established
                )
            elif group == UE and comparison == CELL and signal.by_position:
                ues = max(memory.cells[place].ues_seen, 1.0)
                tail = math.hypot(tail, signal.between_ues * floor / math.sqrt(ues))
            expected.tail[comparison, span] = tail
            expected.per_tail[comparison, span] = 1 / max(ranking, _RANKING_FLOOR * floor)


@compiled
def _summary_tail_factor(period_ms: float, learned_ms: float, is_established: bool) -> float:
    """The factor for the tail of a summary: 0.8 for one summary a minute, as a mean has a light
    tail.

    More frequent summaries pass a threshold by chance more often, so their factor is higher.
    """
    widths = max(0.8 + 0.03 * math.log(60 * SECOND / max(period_ms, SECOND)), 0.7)
    return widths * min(math.sqrt(1 + _STABLE_MS / learned_ms), 1.5) if is_established else widths


@compiled
def _compare_with_known_cells(
    memory: Memory, group: int, index: int, centre: float, expected: Any
) -> None:
    """A learning cell is scored against the worst known cell, and ranked against a typical one."""
    signal, pooled = memory.signals[index], memory.pooled[group, index]
    if math.isnan(pooled.centre):
        return
    expected.shift[0], expected.shift[1] = centre - pooled.worst, centre - pooled.centre
    if index >= len(memory.totals) and signal.kpi >= 0:
        expected.shift[0] = 0  # how two KPIs relate depends on the kind of cell
    elif signal.two_sided:
        expected.shift[0] = centre - min(max(centre, pooled.best), pooled.worst)
    floor = material_step(signal, pooled.worst, signal.relative, 0.0) / MATERIAL
    expected.floor[CELL] = _LEARNING_TAIL_FACTOR * floor * (2 if signal.by_position else 1)
