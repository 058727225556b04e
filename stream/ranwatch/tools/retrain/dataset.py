"""The sample as a capture: in time order, with the parts of each record merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ranwatch.bundle.manifest import Columns
from ranwatch.engine import groups
from ranwatch.records import SUSPECT, Records
from ranwatch.tools.retrain.sample import HEARTBEAT, LEFT_OUT, FeedSample

_GAP_PERIODS = 10  # training's default
_HELD_OUT_MS = 2 * 86_400_000
_HELD_OUT_SHARES = 0.25, 0.1  # the most and the least


@dataclass(frozen=True)
class Dataset:
    """Records that are flagged stay in it, so that they leave no silence, labelled SUSPECT."""

    rows: np.ndarray  # (n,) sample.ROW
    position: np.ndarray  # (n,) of each one's values
    values: np.ndarray  # the sample's own array, unless records were merged
    all_kpis: list[str]  # the columns of `values`
    cells: list[str]
    kpis: list[str]
    columns: Columns
    period_ms: float
    sources: list[str]

    @classmethod
    def of(cls, sample: FeedSample, columns: Columns, period_ms: float, name: str) -> "Dataset":
        rows, values, position = _merged(*sample.arrays())
        kpis, cells = list(sample.header.kpis), list(sample.header.cells)
        return cls(rows, position, values, kpis, cells, kpis, columns, period_ms, [name])

    @property
    def records(self) -> int:
        return len(self.rows)

    @cached_property
    def series(self) -> int:
        rows = self.rows[self.rows["flags"] & HEARTBEAT == 0]
        return len(np.unique(np.where(rows["ue"] > 0, rows["ue"], -1 - rows["cell"].astype(int))))

    @cached_property
    def is_normal(self) -> np.ndarray:
        """(n,) a record with KPIs that is not left out."""
        return self.rows["flags"] == 0

    @property
    def left_out(self) -> int:
        flags = self.rows["flags"]
        return int(np.count_nonzero(flags[flags & HEARTBEAT == 0] & LEFT_OUT))

    @property
    def span_ms(self) -> float:
        return float(np.ptp(self.rows["ts"])) + self.period_ms

    def batches(self, size: int = 16_384) -> Iterator[Records]:
        cells, columns = np.array(self.cells, object), list(map(self.all_kpis.index, self.kpis))
        for start in range(0, len(self.rows), size):
            rows = self.rows[start : start + size]
            numbers, codes = np.unique(rows["ue"], return_inverse=True)
            ues = np.array([str(it) if it else None for it in numbers.tolist()], object)
            yield Records(
                rows["ts"].copy(),
                cells[rows["cell"]].tolist(),
                ues[codes].tolist(),
                self.values[self.position[start : start + size, None], columns],
                rows["flags"] & HEARTBEAT != 0,
                np.where(rows["flags"] & LEFT_OUT, SUSPECT, np.nan),
            )

    def with_kpis(self, kpis: Sequence[str]) -> "Dataset":
        return replace(self, kpis=list(kpis))

    def measured(self) -> dict[str, int]:
        """By KPI, the records that have a value of it."""
        counts = np.isfinite(self.values).sum(axis=0).tolist()
        return dict(zip(self.all_kpis, counts, strict=True))

    def split(self) -> tuple["Dataset", "Dataset"]:
        """The part to train on, and the newest normal records, which are held out."""
        ts = self.rows["ts"][self.is_normal]
        if not len(ts):
            return self, self.only(self.is_normal)
        earliest, latest = (ts[int(len(ts) * (1 - share))] for share in _HELD_OUT_SHARES)
        is_new = self.rows["ts"] >= min(max(ts[-1] - _HELD_OUT_MS, earliest), latest)
        return self.only(~is_new), self.only(is_new & (self.rows["flags"] & LEFT_OUT == 0))

    def covered_ms(self) -> float:
        """The time in which some cell has normal records. A skipped report or two is no pause."""
        steps = np.diff(self.rows["ts"][self.is_normal])
        steps = np.where(steps > _GAP_PERIODS * self.period_ms, self.period_ms, steps)
        return float(steps.sum() + self.period_ms * self.is_normal.any())

    def full_windows(self, window: int) -> int:
        """How many windows of normal records there are."""
        rows = self.rows[self.is_normal]
        rows = rows[np.lexsort((rows["ue"], rows["cell"]))]
        breaks = (np.diff(rows["cell"]) != 0) | (np.diff(rows["ue"]) != 0)
        breaks |= np.diff(rows["ts"]) > _GAP_PERIODS * self.period_ms
        lengths = np.diff([-1, *np.flatnonzero(breaks), len(rows) - 1])
        return int(np.maximum(lengths - window + 1, 0).sum())

    def only(self, wanted: np.ndarray) -> "Dataset":
        return replace(self, rows=self.rows[wanted], position=self.position[wanted])


def _merged(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One row for each cell, UE and time, with the first value that came of each KPI."""
    keys = rows["flags"] & HEARTBEAT, rows["ue"], rows["cell"], rows["ts"]
    order = np.lexsort(keys)
    is_first = np.logical_or.reduce([groups.firsts(key[order]) for key in keys])
    position, later = order[is_first], order[~is_first]
    if len(later):
        values, into = values.copy(), position[is_first.cumsum()[~is_first] - 1]
        for column in values.T:
            wanted = np.flatnonzero(np.isnan(column[into]) & ~np.isnan(column[later]))
            targets, first = np.unique(into[wanted], return_index=True)
            column[targets] = column[later[wanted[first]]]
    position = position[np.lexsort((position, rows["ts"][position]))]
    return rows[position], values, position
