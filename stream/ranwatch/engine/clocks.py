"""Each cell's own event time, by which its series fall silent."""

import numpy as np

from ranwatch.engine import groups

_STATE = np.dtype([(name, np.int64) for name in ("last_ts", "high", "elapsed", "behind_since")])
_NEVER = -1
_TS_BITS = 43  # holds any accepted timestamp


class Clocks:
    """Counts the milliseconds that have elapsed in each cell, whatever its timestamps do.

    A time counts once two records in a row have reached it, so one wild timestamp moves nothing.
    A leap forward counts for at most half of the silence limit, so one UE with a wrong clock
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
        """(n,) cell slots and timestamps → the distinct slots, and (n,) elapsed milliseconds."""
        order = groups.order_by(cell)
        cell, ts = cell[order], ts[order]
        first = groups.firsts(cell)
        last = groups.lasts(first)
        group = first.cumsum() - 1
        cells = cell[first]
        state = self.state[cells]

        reached = np.minimum(ts, groups.previous(ts, first, state["last_ts"]))
        lift = group << _TS_BITS  # keeps one running maximum from crossing between cells
        high = np.maximum.accumulate(np.maximum(reached, state["high"][group]) + lift) - lift
        behind = reached < high - self._silence_ms
        behind_since = np.full(len(cells), _NEVER)
        if behind.any():
            bounds = np.append(np.flatnonzero(first), len(cell))
            for index in np.unique(group[behind]):
                rows = slice(bounds[index], bounds[index + 1])
                high[rows], behind_since[index] = self._follow(reached[rows], state[index])

        step = high - groups.previous(high, first, state["high"])
        step = np.minimum(np.maximum(step, 0), self._silence_ms // 2)
        total = step.cumsum()
        elapsed = total + (state["elapsed"] - (total - step)[first])[group]

        state["last_ts"], state["high"], state["elapsed"] = ts[last], high[last], elapsed[last]
        state["behind_since"] = behind_since
        self.state[cells] = state
        in_arrival_order = np.empty_like(elapsed)
        in_arrival_order[order] = elapsed
        return cells, in_arrival_order

    def _follow(self, reached: np.ndarray, state: np.void) -> tuple[list[int], int]:
        """The highest time at each record of a cell whose clock may have been set back."""
        high, since = int(state["high"]), int(state["behind_since"])
        highs = []
        for time in reached.tolist():
            if time >= high - self._silence_ms:
                high, since = max(high, time), _NEVER
            elif since == _NEVER or time < since:
                since = time
            elif time - since > self._silence_ms:
                high, since = time, _NEVER
            highs.append(high)
        return highs, since
