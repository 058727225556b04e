"""Keeps each cell's last summary, and how far its KPIs have drifted from training."""

import math
import time

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.compiled import entry_point
from ranwatch.engine.pipeline import Engine, Outcome
from ranwatch.metrics.totals import Totals

OF_CELL = ("learning", "expected_ues")
OF_KPI = ("value", "expected", "low", "high", "drift")
DRIFT_SECONDS = 600
_DRIFT_PERIODS = 30
_FEWEST_VALUES = 20  # a share of fewer is reported as a share of this many


class KpiMeter:
    """The KPI gauges of one engine, by cell slot."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._of_cell = np.zeros((0, len(OF_CELL)))
        self._of_kpi = np.zeros((0, 0, 4))
        self._counts = np.zeros((0, 2, 0))  # fading: values outside the usual range, and all
        self._usual = np.zeros((2, 0))  # the low and the high end of that range
        self._faded = time.monotonic()

    def add(self, engine: Engine, outcome: Outcome) -> None:
        self._reserve(engine)
        tracked, headers = outcome.tracked, outcome.summaries.headers
        if len(headers):  # of rows that share a cell, numpy keeps the last
            self._of_cell[headers["cell"]] = np.transpose([headers[name] for name in OF_CELL])
            self._of_kpi[headers["cell"]] = outcome.summaries.values
        filled, cell = np.zeros(self._usual.shape[1]), tracked.cell[tracked.accepted]
        _count(self._counts, filled, self._usual, cell, tracked.values, tracked.windows.missing)
        self._totals.add_filled(filled)

    def forget(self, engine: Engine, cells: np.ndarray) -> None:
        self._reserve(engine)
        self._of_cell[cells] = self._of_kpi[cells] = np.nan
        self._counts[cells] = 0

    def rows(self, engine: Engine) -> np.ndarray:
        """A row for each cell slot: OF_CELL, and then OF_KPI for each KPI. NaN where unknown."""
        self._reserve(engine)
        cells, kpis = len(engine.tracker.cells.names), len(engine.manifest.kpis)
        period_ms = engine.detection.memory.cells["period_ms"][:cells]
        memory, now = np.maximum(DRIFT_SECONDS, _DRIFT_PERIODS * period_ms / 1000), time.monotonic()
        self._counts[:cells] *= np.exp((self._faded - now) / memory)[:, None, None]
        self._faded = now
        drift = self._counts[:cells, 0] / np.maximum(self._counts[:cells, 1], _FEWEST_VALUES)
        of_kpi = np.dstack([self._of_kpi[:cells], drift])
        of_kpi[engine.detection.memory.cells["is_silent"][:cells], :, 0] = np.nan
        return np.hstack([self._of_cell[:cells], of_kpi.reshape(cells, kpis * len(OF_KPI))])

    def _reserve(self, engine: Engine) -> None:
        cells, kpis = len(engine.tracker.cells.names), len(engine.manifest.kpis)
        if not (known := len(self._counts)):
            self._of_kpi, self._counts = np.zeros((0, kpis, 4)), np.zeros((0, 2, kpis))
            usual = np.array(list(zip(*engine.manifest.usual_range, strict=True)))
            slack = 1e-6 * np.abs(usual).max(axis=0)  # the range was kept as float32
            self._usual = usual + np.array([-slack, slack])
        if cells > known:
            self._of_cell = groups.grown(self._of_cell, cells)
            self._of_kpi = groups.grown(self._of_kpi, cells)
            self._counts = groups.grown(self._counts, cells)
            self._of_cell[known:] = self._of_kpi[known:] = np.nan


@entry_point
def _count(
    counts: np.ndarray,
    filled: np.ndarray,
    usual: np.ndarray,
    cell: np.ndarray,
    values: np.ndarray,
    missing: np.ndarray,
) -> None:
    for row in range(len(cell)):
        outside, measured = counts[cell[row], 0], counts[cell[row], 1]
        for kpi in range(len(filled)):
            value = values[row, kpi]
            outside[kpi] += (value < usual[0, kpi]) | (value > usual[1, kpi])
            measured[kpi] += math.isfinite(value)
            filled[kpi] += missing[row, kpi] > 0
