"""Each cell's event time, which decides when one of its series counts as silent."""

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.compiled import entry_point

_STATE = np.dtype([(name, np.int64) for name in ("last_ts", "high", "elapsed", "behind_since")])
_NEVER = -1


class Clocks:
    """Counts the milliseconds that have elapsed in each cell, whatever its timestamps do.

    A time counts once two records in a row have reached it, so one wrong timestamp is ignored.
    A jump forward counts for at most half of the silence limit, so one UE with a wrong clock
    cannot silence the others. When all records stay far behind the highest time, the cell's clock
    was set back, and the count goes on from there.
    """

    def __init__(self, silence_ms: int) -> None:
        self._silence_ms = silence_ms
        self.state = np.zeros(0, _STATE)

    def start(self, cell: int, ts: int) -> None:
        self.state = groups.grown(self.state, cell + 1)
        self.state[cell] = (ts, 0, 0, _NEVER)

    def advance(self, cell: np.ndarray, ts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) cell slots and timestamps → the distinct slots, and (n,) elapsed milliseconds.

        A record whose cell is negative is skipped.
        """
        is_heard, elapsed = np.zeros(len(self.state), bool), np.zeros(len(ts), np.int64)
        _advance(self.state, self._silence_ms, cell, ts, is_heard, elapsed)
        return is_heard.nonzero()[0], elapsed


@entry_point
def _advance(
    clocks: np.ndarray,
    silence_ms: int,
    cell: np.ndarray,
    ts: np.ndarray,
    is_heard: np.ndarray,
    elapsed: np.ndarray,
) -> None:
    for row in range(len(cell)):
        if cell[row] < 0:
            continue
        clock = clocks[cell[row]]
        reached, clock.last_ts = min(ts[row], clock.last_ts), ts[row]
        if reached >= clock.high - silence_ms:
            clock.elapsed += min(max(reached - clock.high, 0), silence_ms // 2)
            clock.high, clock.behind_since = max(clock.high, reached), _NEVER
        elif clock.behind_since == _NEVER or reached < clock.behind_since:
            clock.behind_since = reached
        elif reached - clock.behind_since > silence_ms:
            clock.high, clock.behind_since = reached, _NEVER
        is_heard[cell[row]], elapsed[row] = True, clock.elapsed
