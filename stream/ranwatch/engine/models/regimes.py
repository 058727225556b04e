"""Follows each series' regime, for a worker that publishes only changes."""

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.models.scorer import NO_CLUSTER
from ranwatch.engine.state import Scope, State, put


class Regimes:
    def __init__(self) -> None:
        self._cluster = np.zeros(0, np.int64)  # by series slot

    def changes(self, slot: np.ndarray, cluster: np.ndarray) -> np.ndarray:
        """Marks the results whose cluster is not their series' last. Call it for every batch."""
        self._reserve(slot)
        order = groups.order_by(slot)
        slot, cluster = slot[order], cluster[order]
        first = groups.firsts(slot)
        before = groups.previous(cluster, first, self._cluster[slot[first]])
        last = groups.lasts(first)
        self._cluster[slot[last]] = cluster[last]
        changed = np.empty(len(slot), bool)
        changed[order] = (cluster != before) & (cluster != NO_CLUSTER)
        return changed

    def save(self, scope: Scope) -> State:
        self._reserve(scope.series)
        return {"cluster": self._cluster[scope.series]}

    def load(self, scope: Scope, state: State) -> None:
        self._reserve(scope.series)
        put(self._cluster, scope.series, state["cluster"])

    def _reserve(self, slots: np.ndarray) -> None:
        self._cluster = groups.grown(self._cluster, int(slots.max(initial=-1)) + 1)
