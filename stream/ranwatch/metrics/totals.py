"""The worker's counts, by cell and by KPI. They outlive a partition, so they sum over workers."""

import threading
import time

import numpy as np

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.series.slots import Slots
from ranwatch.events import Incident

# Upper bounds of the histograms' buckets, by field of `Scores`.
BUCKETS = {
    "score": (0.2, 0.4, 0.6, 0.8, 1, 1.5, 2, 3, 5, 10, 30),
    "energy": (-60, -40, -30, -20, -10, 0, 10, 20, 40, 100, 1000),
    "reconstruction_error": (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 2, 5, 20, 100),
}
MOST_REGIMES = limits.REGIMES
COUNTS = ("records", "heartbeats", "anomalies", "unusual_records")
SCOPES = ("cell", "ue", "outage")
_WIDTHS = {
    **dict.fromkeys(COUNTS, 1),
    "incidents": len(SCOPES),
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
RECENT_SECONDS = 600
_REMEMBERED_SECONDS = 86_400


class Totals:
    """Added to by the worker's thread, and copied by each scrape's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cells: Slots[str] = Slots()
        self._rows = np.zeros((0, WIDTH))
        self._added = np.zeros(0)  # when each row was last added to
        self._filled: np.ndarray | int = 0  # values, by KPI
        # By cell: the last event of its incident or outage, and its epoch seconds; oldest first.
        self._recent: dict[str, tuple[Incident, float]] = {}

    def add_cells(self, names: list[str], rows: np.ndarray) -> None:
        """A name may repeat: a cell that is in two partitions is counted as one."""
        with self._lock:
            new = [self._cells.add(name) for name in names if name not in self._cells.by_name]
            slots = self._cells.find(names, len(names))
            self._rows = groups.grown(self._rows, len(self._cells.names))
            self._added = groups.grown(self._added, len(self._cells.names))
            self._rows[new] = 0
            np.add.at(self._rows, slots, rows)
            self._added[slots] = now = time.monotonic()
            if new:  # cells that come and go must not pile up
                live = self._cells.live()
                live = live[np.argsort(-self._added[live])]
                stale = self._added[live] < now - _REMEMBERED_SECONDS
                stale[2 * limits.CELLS :] = True
                self._cells.release(live[stale].tolist())

    def add_filled(self, filled: np.ndarray) -> None:
        self._filled = self._filled + filled

    def note_cell_incident(self, event: Incident) -> None:
        with self._lock:
            self._recent.pop(event.cell, None)
            self._recent[event.cell] = event, time.time()
            if len(self._recent) > limits.CELLS:
                del self._recent[next(iter(self._recent))]

    def forget_cell_incident(self, cell: str) -> None:
        with self._lock:
            self._recent.pop(cell, None)

    def cells(self) -> tuple[list[str], np.ndarray]:
        with self._lock:
            return list(self._cells.by_name), self._rows[self._cells.live()]

    def filled(self, kpis: int) -> list[float]:
        return (np.zeros(kpis) + self._filled).tolist()

    def recent_cell_incidents(self) -> dict[str, tuple[Incident, float]]:
        with self._lock:
            oldest = time.time() - RECENT_SECONDS
            return {cell: last for cell, last in self._recent.items() if last[1] > oldest}
