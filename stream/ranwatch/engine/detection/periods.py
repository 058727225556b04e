"""Each cell's period, and the limits that follow from it."""

from typing import Any

import numpy as np

from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.layouts import SECOND, Memory


def silent_after(timeout_ms: Any, period_ms: Any, own_period_ms: Any = 0.0) -> Any:
    """A cell that has sent nothing for longer has fallen silent. It takes numbers or arrays."""
    return np.maximum(timeout_ms, 3 * np.maximum(period_ms, own_period_ms))


_silent_after = inlined(silent_after)


@inlined
def silence_limit(memory: Memory, cell: Any) -> float:
    return _silent_after(memory.settings[0].timeout_ms, cell.period_ms, cell.own_period_ms)


@inlined
def resend_limit(cell: Any) -> float:
    """Records up to this far behind were sent again. Beyond it, the clock was set back."""
    return max(30 * SECOND, 30 * cell.period_ms)


@compiled
def follow_own_period(cell: Any, step_ms: int) -> None:
    """A cell's own series may be far slower than its UEs'. One long gap moves this little."""
    if cell.own_period_ms == 0 or step_ms < cell.own_period_ms:
        cell.own_period_ms = step_ms
    else:
        cell.own_period_ms += (min(step_ms, 2 * cell.own_period_ms) - cell.own_period_ms) / 4


@inlined
def period_of(cell: Any, is_own: bool) -> float:
    return max(cell.period_ms, cell.own_period_ms) if is_own else cell.period_ms


@compiled
def follow_period(cell: Any, step_ms: int) -> None:
    """Changes a cell's period from the model's when all its series report at another one."""
    if cell.period_ms / 2.5 < step_ms < cell.period_ms * 2.5:
        cell.odd_steps = 0
        return
    cell.odd_steps += 1
    if cell.odd_steps >= 4 * max(cell.ues[1], 1):
        cell.period_ms, cell.odd_steps = step_ms, 0
