"""The worker's counts, by cell and by KPI. They outlive a partition, so they sum over workers."""

import math
import threading
import time

import numpy as np

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.slots import UNKNOWN, Slots

# Upper bounds of the histograms' buckets, by field of `Scores`.
BUCKETS = {
    "score": (0.2, 0.4, 0.6, 0.8, 1, 1.5, 2, 3, 5, 10, 30),
    "energy": (-60, -40, -30, -20, -10, 0, 10, 20, 40, 100, 1000),
    "reconstruction_error": (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 2, 5, 20, 100),
}
MOST_REGIMES = limits.REGIMES
COUNTS = ("records", "heartbeats", "anomalies", "cell_incidents", "ue_incidents")
_WIDTHS = {
    **dict.fromkeys(COUNTS, 1),
    "regimes": MOST_REGIMES,
    **{name: len(bounds) + 1 for name, bounds in BUCKETS.items()},
    **{f"{name}_sum": 1 for name in BUCKETS},
}
_ENDS = np.cumsum(list(_WIDTHS.values())).tolist()
# Where each quantity lies in a cell's row.
COLUMNS = {
    name: slice(end - width, end) for (name, width), end in zip(_WIDTHS.items(), _ENDS, strict=True)
}
WIDTH = _ENDS[-1]
DRIFT_SECONDS = 600
_REMEMBERED_SECONDS = 86_400


class Totals:
    """Added to by the worker's thread, and copied by each scrape's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cells: Slots[str] = Slots()
        self._rows = np.zeros((0, WIDTH))
        self._added = np.zeros(0)  # when each row was last added to
        self._kpis = np.zeros((3, 0))  # filled in; and, fading, outside the usual range and seen
        self._faded = time.monotonic()

    def add_cells(self, names: list[str], rows: np.ndarray) -> None:
        with self._lock:
            slots = self._cells.find(names, len(names))
            new = np.flatnonzero(slots == UNKNOWN)
            slots[new] = [self._cells.add(names[index]) for index in new]
            self._rows = groups.grown(self._rows, len(self._cells.names))
            self._added = groups.grown(self._added, len(self._cells.names))
            self._rows[slots[new]] = 0
            self._rows[slots] += rows
            self._added[slots] = now = time.monotonic()
            if len(new):  # cells that come and go must not pile up
                live = self._cells.live()
                live = live[np.argsort(-self._added[live])]
                stale = self._added[live] < now - _REMEMBERED_SECONDS
                stale[2 * limits.CELLS :] = True
                self._cells.release(live[stale].tolist())

    def add_kpis(self, filled: np.ndarray, outside: np.ndarray, seen: np.ndarray) -> None:
        with self._lock:
            if not self._kpis.size:
                self._kpis = np.zeros((3, len(filled)))
            now = time.monotonic()
            self._kpis[1:] *= math.exp((self._faded - now) / DRIFT_SECONDS)
            self._kpis += [filled, outside, seen]
            self._faded = now

    def restart_drift(self) -> None:
        with self._lock:
            self._kpis[1:] = 0

    def cells(self) -> tuple[list[str], np.ndarray]:
        with self._lock:
            return list(self._cells.by_name), self._rows[self._cells.live()]

    def kpis(self) -> tuple[list[float], list[float]]:
        """By KPI: values filled in, and the recent share outside the usual range."""
        with self._lock:
            filled, outside, seen = self._kpis.copy()
        return filled.tolist(), (outside / np.maximum(seen, 1)).tolist()
