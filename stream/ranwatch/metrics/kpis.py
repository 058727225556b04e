"""Keeps each cell's last summary, and how far its KPIs have drifted from training."""

import time

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.pipeline import Engine, Summaries

OF_CELL = ("learning", "expected_ues")
OF_KPI = ("value", "expected", "low", "high", "drift")
DRIFT_SECONDS = 600
_DRIFT_PERIODS = 30
_FEWEST_VALUES = 20  # a share of fewer is reported as a share of this many
_ALL_BELOW = 1024  # records at a time: of more, a random sample is taken
_SAMPLED = 8  # one in so many


class KpiMeter:
    """By cell slot of one engine. Batches are put by until `settle`."""

    def __init__(self) -> None:
        self._records: list[tuple[np.ndarray, np.ndarray]] = []
        self._summaries: list[Summaries] = []
        self._of_cell = np.zeros((0, len(OF_CELL)))
        self._of_kpi = np.zeros((0, 0, 4))
        self._counts = np.zeros((0, 2, 0))  # fading: values outside the usual range, and all
        self._faded = time.monotonic()
        self._random = np.random.default_rng(0)

    def add(self, cell: np.ndarray, values: np.ndarray, summaries: Summaries) -> None:
        self._records.append((cell, values))
        if summaries.cells:
            self._summaries.append(summaries)

    def settle(self, engine: Engine) -> None:
        self._reserve(engine)
        for summaries in self._summaries:  # of rows that share a cell, numpy keeps the last
            cells = summaries.headlines["cell"]
            self._of_cell[cells] = np.transpose([summaries.headlines[name] for name in OF_CELL])
            self._of_kpi[cells] = summaries.values
        if self._records:
            self._count_drift(engine, *map(np.concatenate, zip(*self._records, strict=True)))
        self._records, self._summaries = [], []

    def _count_drift(self, engine: Engine, cell: np.ndarray, values: np.ndarray) -> None:
        if len(cell) > _ALL_BELOW:  # at random, since a fixed step could miss a cell for ever
            rows = self._random.integers(len(cell), size=max(len(cell) // _SAMPLED, _ALL_BELOW))
            cell, values = cell[rows], values[rows]
        low, high = np.array(engine.manifest.usual_range).T
        slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # the range was kept as float32
        outside = (values < low - slack) | (values > high + slack)
        counts = self._counts[: len(engine.tracker.cells.names)]
        period_ms = engine.detection.memory.cells["period_ms"][: len(counts)]
        memory = np.maximum(DRIFT_SECONDS, _DRIFT_PERIODS * period_ms / 1000)
        now = time.monotonic()
        counts *= np.exp((self._faded - now) / memory)[:, None, None]
        self._faded = now
        places = cell[:, None] * len(low) + np.arange(len(low))
        for row, marked in enumerate((outside, np.isfinite(values))):
            added = np.bincount(places[marked], minlength=len(counts) * len(low))
            counts[:, row] += added.reshape(len(counts), len(low))

    def forget(self, engine: Engine, cells: np.ndarray) -> None:
        self._reserve(engine)
        self._of_cell[cells] = self._of_kpi[cells] = np.nan
        self._counts[cells] = 0

    def rows(self, engine: Engine) -> np.ndarray:
        """A row for each cell slot: OF_CELL, and then OF_KPI for each KPI. NaN where unknown."""
        self._reserve(engine)
        cells, kpis = len(engine.tracker.cells.names), len(engine.manifest.kpis)
        drift = self._counts[:cells, 0] / np.maximum(self._counts[:cells, 1], _FEWEST_VALUES)
        of_kpi = np.dstack([self._of_kpi[:cells], drift])
        of_kpi[engine.detection.memory.cells["is_silent"][:cells], :, 0] = np.nan
        return np.hstack([self._of_cell[:cells], of_kpi.reshape(cells, kpis * len(OF_KPI))])

    def _reserve(self, engine: Engine) -> None:
        cells, kpis = len(engine.tracker.cells.names), len(engine.manifest.kpis)
        if not (known := len(self._counts)):
            self._of_kpi, self._counts = np.zeros((0, kpis, 4)), np.zeros((0, 2, kpis))
        if cells > known:
            self._of_cell = groups.grown(self._of_cell, cells)
            self._of_kpi = groups.grown(self._of_kpi, cells)
            self._counts = groups.grown(self._counts, cells)
            self._of_cell[known:] = self._of_kpi[known:] = np.nan
