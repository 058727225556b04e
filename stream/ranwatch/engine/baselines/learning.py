"""Learns each cell's baselines, a block of event time at a time.

A block is learned only when the block after it has ended too, and no incident has opened in
either. So a baseline holds nothing of an incident, nor of the time just before it.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.baselines import expectations, profiles
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.layouts import (
    CELL,
    DAY,
    FITTING_LEVELS,
    FITTING_TAILS,
    HOUR,
    SECOND,
    SERVING,
    SLOTS,
    SPANS,
    SUMMARY,
    UES_SIGNAL,
    Memory,
)

_MEMORY_MS, _MEMORY_BLOCKS = 14 * DAY, 100  # whichever is longer
_SHORTEST_MEMORY_MS = 12 * HOUR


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
    cell.block[0] = ts - (ts + cell.utc_offset) % block_ms(cell)
    cell.block_slot[0] = profiles.slot_at(cell.block[0] + block_ms(cell) // 2 + cell.utc_offset)
    expect_all(memory, place)


@compiled
def expect_all(memory: Memory, place: int) -> None:
    for group in range(3):
        for index in range(len(memory.signals)):
            expectations.expect(memory, place, group, index, block_ms(memory.cells[place]))


@compiled
def learn_all(memory: Memory, place: int) -> None:
    """Learns both blocks that are waiting."""
    for _ in range(2):
        begin_block(memory, place, memory.cells[place].interval)


@compiled
def _learn(memory: Memory, place: int, group: int) -> None:
    cell, mode = memory.cells[place], memory.settings[0].mode
    slot, length = cell.block_slot[1], block_ms(cell)
    slot_weight = profiles.weight_after(cell.slot_weight[group, slot], length)
    had_profile = has_profile(cell, group)
    most = max(_MEMORY_MS / length, _MEMORY_BLOCKS)
    learned = False
    for index in range(len(memory.signals)):
        pending = memory.pending[place, group, index, 1]
        baseline = memory.baselines[place, group, index]
        if pending.count[CELL] > 0 and mode in (SERVING, FITTING_LEVELS):
            learned = True
            level = pending.total / pending.count[CELL]
            offset = profiles.offset(cell, group, baseline, slot, 0.0) if had_profile else 0.0
            before = baseline.profile[slot]
            rate = profiles.sample_weight(length) / slot_weight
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
    """The learning rate. It is limited, or a short training would be overwritten in minutes."""
    if mode == SERVING and baseline.established:
        return 1 / max(blocks, learning_blocks(cell), _SHORTEST_MEMORY_MS / block_ms(cell))
    return 1 / blocks


@compiled
def start_again(memory: Memory, place: int, group: int, index: int) -> None:
    """Clears one baseline, which is then learned as in a new cell, with no known level."""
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
    return profiles.is_complete(cell, group, block_ms(cell))


@inlined
def has_had_ues(memory: Memory, place: int) -> bool:
    return not math.isnan(usual_ues(memory, place))


@compiled
def usual_ues(memory: Memory, place: int) -> float:
    """NaN in a cell that has had no UEs."""
    return memory.baselines[place, SUMMARY, UES_SIGNAL].centre ** 2
