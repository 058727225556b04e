"""Scores and regimes over time, in a bounded number of bins. Time without records has none."""

import numpy as np

from ranwatch.engine.models.scorer import Scores

_MOST_BINS = 600
_WIDEST_GAP = 5  # in bins: a longer pause is drawn this wide


class ScoreTimeline:
    def __init__(self, period_ms: float, regimes: int) -> None:
        self.bin_ms = max(1, round(period_ms))
        self.bins = np.zeros(0, np.int64)  # (bins,) ts // bin_ms, ascending
        self.peak = np.zeros(0)
        # (bins, …): the sum of scores, the anomalies, and the records of no regime and of each
        self._sums = np.zeros((0, 3 + regimes))

    def add(self, ts: np.ndarray, scores: Scores) -> None:
        sums = np.zeros((len(ts), self._sums.shape[1]))
        sums[:, 0], sums[:, 1] = scores.score, scores.score >= 1
        sums[np.arange(len(ts)), 3 + scores.cluster] = 1
        self._merge(np.append(self.bins, ts // self.bin_ms), scores.score, sums)
        while len(self.bins) > _MOST_BINS:
            self.bin_ms *= 2
            self._merge(self.bins // 2, self.peak[:0], self._sums[:0])

    def _merge(self, bins: np.ndarray, score: np.ndarray, sums: np.ndarray) -> None:
        order = np.argsort(bins, kind="stable")
        self.bins, first = np.unique(bins[order], return_index=True)
        self.peak = np.maximum.reduceat(np.append(self.peak, score)[order], first)
        self._sums = np.add.reduceat(np.vstack([self._sums, sums])[order], first)

    @property
    def records(self) -> np.ndarray:
        return self._sums[:, 2:].sum(axis=1)

    @property
    def anomalies(self) -> np.ndarray:
        return self._sums[:, 1]

    @property
    def mean(self) -> np.ndarray:
        return self._sums[:, 0] / self.records

    @property
    def regimes(self) -> np.ndarray:
        """(bins, regimes) counts of records. One whose window was still filling has no regime."""
        return self._sums[:, 3:]

    def edges(self) -> np.ndarray:
        """(bins, 2): where each bin starts and ends across the page, from 0 to 1."""
        steps = np.minimum(np.diff(self.bins, prepend=self.bins[0]), 1 + _WIDEST_GAP).cumsum()
        return np.column_stack([steps, steps + 1]) / (steps[-1] + 1)

    def place(self, ts: list[int]) -> np.ndarray:
        times = np.column_stack([self.bins, self.bins + 1]) * self.bin_ms
        return np.interp(ts, times.ravel(), self.edges().ravel())

    def cuts(self) -> list[tuple[float, float, int]]:
        """The pauses that are drawn shorter than they were: start, end and milliseconds."""
        edges, pauses = self.edges(), np.diff(self.bins) - 1
        return [
            (edges[index, 1], edges[index + 1, 0], int(pauses[index]) * self.bin_ms)
            for index in np.flatnonzero(pauses > _WIDEST_GAP)
        ]
