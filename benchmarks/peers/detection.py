"""The worker's detection stage, which gives the score, with only the bookkeeping that it needs."""

from types import SimpleNamespace

import numpy as np

from ranwatch.bundle.contents import Bundle
from ranwatch.engine import groups
from ranwatch.engine.detection.stage import Detection
from ranwatch.engine.layouts import Memory


class PeerBaselines:
    """Numbers the series in place of the engine's tracker, and scores their records. It pickles."""

    def __init__(self, bundle: Bundle) -> None:
        self._slots: dict[tuple[str, str], int] = {}
        self._cells: dict[str, int] = {}
        self._last_frames: dict[str, tuple[list[str], bytes]] = {}
        self._cell_of = np.zeros(0, np.int64)  # by series slot, like the next
        self._is_started = np.zeros(0, bool)
        self._tracker = SimpleNamespace(
            cells=SimpleNamespace(names=[]), series=SimpleNamespace(names=self._slots), is_own=None
        )
        self._detection = Detection(bundle.manifest, bundle.baselines, self._tracker)

    def __len__(self) -> int:
        return len(self._slots)

    def __setstate__(self, state: dict) -> None:
        self.__dict__ = state
        # The stage grows its arrays in place, which those that pickle has made do not allow.
        self._detection.memory = Memory(*map(np.copy, self._detection.memory))

    def find_in_cell(self, cell: str, ues: list[str]) -> bytes:
        """A frame's slots, as packed int64. Most frames have the UEs of their cell's last."""
        last = self._last_frames.get(cell)
        if last is None or last[0] != ues:
            last = self._last_frames[cell] = ues, self.find([(cell, ue) for ue in ues]).tobytes()
        return last[1]

    def find(self, names: list[tuple[str, str]]) -> np.ndarray:
        """The slot of each cell and UE."""
        slots = self._slots
        try:
            return np.fromiter(map(slots.__getitem__, names), np.int64, len(names))
        except KeyError:
            found = np.array([slots.setdefault(name, len(slots)) for name in names])
        self._cell_of = groups.grown(self._cell_of, len(slots))
        self._cell_of[found] = [self._cells.setdefault(cell, len(self._cells)) for cell, _ in names]
        self._is_started = groups.grown(self._is_started, len(slots))
        self._tracker.is_own = np.zeros(len(slots), bool)
        self._tracker.cells.names = [(0, cell) for cell in self._cells]
        return found

    def score(
        self,
        slot: np.ndarray,
        ts: np.ndarray,
        values: np.ndarray,
        evidence: np.ndarray,
        at_least: np.ndarray | float,
    ) -> np.ndarray:
        """The records are in the order of their arrival, and none is late."""
        restarts, cell = ~self._is_started[slot], self._cell_of[slot]
        heard = cell[restarts]  # the stage looks only for new cells among these
        if len(heard):
            new = np.flatnonzero(restarts)
            restarts[new] = False
            restarts[new[np.unique(slot[new], return_index=True)[1]]] = True
            self._is_started[slot], heard = True, np.unique(heard)
        tracked = SimpleNamespace(
            accepted=np.arange(len(slot)),
            slot=slot,
            cell=cell,
            heard=heard,
            restarts=restarts,
            values=values,
        )
        return self._detection.process(_Times(ts), tracked, evidence, at_least).scores[:, 0]


class _Times:
    """All that the stage reads of a batch of records."""

    def __init__(self, ts: np.ndarray) -> None:
        self.ts = ts

    def __len__(self) -> int:
        return len(self.ts)
