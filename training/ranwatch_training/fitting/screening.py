"""Finds the faults in a training capture that nobody labelled, so that they are not learned as
normal.

A fault is an episode that is rare, that lasts, and that is far worse than all the rest of its own
cell's time. What comes back again and again is part of how the cell behaves, and stays in.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranwatch.engine import groups, layouts
from ranwatch.engine.baselines.expectations import MATERIAL
from ranwatch.engine.compiled import entry_point
from ranwatch.engine.detection.levels import IN_USE, material_step, measure
from ranwatch.engine.layouts import DAY, HOUR, SECOND
from ranwatch.records import Records, Series
from ranwatch_training.sampling import Source, is_normal, placed

_MOST_VALUES = 2**20  # in each statistic; beyond this the bins are made twice as long
_FEWEST_BINS = 20  # of a cell, to tell an episode from the rest
_MOST_SHARE = 0.1  # of a cell's time
_MOST_EPISODES = 3  # for one signal of one cell, and one more for each week
_APART = 5  # bins between two episodes
_SMOOTHED, _LONGEST_SMOOTHED_MS = 16, 600 * SECOND  # bins
_PAST_RECORDS = 2048
_BIN_BITS = 40
# The sums of a bin: measurements, their levels, their rises over their series' past, their values.
_COUNT, _LEVEL, _RISE, _VALUE = range(4)


@dataclass(frozen=True)
class Faults:
    cells: dict[str, int]
    bin_ms: int
    keys: np.ndarray  # of the bins that hold a fault

    def __call__(self, records: Records) -> np.ndarray:
        cell = np.fromiter(map(self.cells.__getitem__, records.cell), np.int64, len(records))
        return np.isin(cell << _BIN_BITS | records.ts // self.bin_ms, self.keys)


def find_faults(source: Source, signals: np.ndarray, window: int) -> Faults | None:
    """`signals` is (F,) SIGNAL, of those that are made of KPIs."""
    bins = _Bins(signals, source.period_ms)
    for records, label, _ in placed(source):
        bins.add(records, label)
    bins.merge()
    is_slow = source.period_ms >= 600 * SECOND  # one record can open an incident
    faulty = []
    for rows in np.split(
        np.arange(len(bins.keys)), groups.firsts(bins.keys >> _BIN_BITS).nonzero()[0]
    ):
        if len(rows) >= _FEWEST_BINS:
            keys = bins.keys[rows]
            most = _MOST_EPISODES + len(rows) * bins.ms // (7 * DAY)
            for deviations, floor, is_rate in bins.deviations(rows):
                episodes = _episodes(keys[_outliers(deviations, floor)])
                if len(episodes) <= most:
                    # In a small cell, one bad hour of a rate is a call or two.
                    shortest = 1 if is_slow and not is_rate else 2
                    faulty += [episode for episode in episodes if len(episode) >= shortest]
    if not faulty:
        return None
    # A quick fault begins in the bin before, and stays in the windows after.
    after = 0 if is_slow else math.ceil(window * source.period_ms / bins.ms)
    spans = [np.arange(episode[0] - (not is_slow), episode[-1] + after + 1) for episode in faulty]
    return Faults(bins.cells, bins.ms, np.unique(np.concatenate(spans)))


def _outliers(deviations: np.ndarray, floor: float) -> np.ndarray:
    """Marks as many of the worst as would be anomalies against the tail of the rest."""
    ranked = np.sort(np.maximum(deviations[~np.isnan(deviations)], 0))[::-1]
    most = int(_MOST_SHARE * len(ranked))
    left = np.arange(len(ranked), 0, -1)
    tails = ((ranked[::-1] ** 4).cumsum()[::-1] / left) ** 0.25  # of each value and those below it
    beyond = np.flatnonzero(ranked[:most] > MATERIAL * np.maximum(tails[1 : most + 1], floor))
    return deviations >= (ranked[beyond[-1]] if len(beyond) else np.inf)


def _episodes(keys: np.ndarray) -> list[np.ndarray]:
    return np.split(keys, np.flatnonzero(np.diff(keys) > _APART) + 1) if len(keys) else []


class _Bins:
    """Statistics of each signal, by cell and by stretch of time."""

    def __init__(self, signals: np.ndarray, period_ms: float) -> None:
        self._signals, self._period_ms = signals, period_ms
        self.ms = max(SECOND, round(period_ms))
        self.cells: dict[str, int] = {}
        self._series: dict[Series, int] = {}
        self._past = np.zeros((0, 2, len(signals)))  # by series: records, and their mean level
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add(self, records: Records, label: np.ndarray) -> None:
        cell = np.array([self.cells.setdefault(name, len(self.cells)) for name in records.cell])
        names = zip(records.cell, records.ue, strict=True)
        series = np.array([self._series.setdefault(name, len(self._series)) for name in names])
        self._past = groups.grown(self._past, len(self._series))
        rows = np.flatnonzero(~records.heartbeat & is_normal(label))
        sums = np.zeros((len(rows), 4, len(self._signals)))
        _measure_all(self._signals, records.values[rows], series[rows], self._past, sums)
        worst = np.where(sums[:, _COUNT] > 0, sums[:, _LEVEL], np.nan)
        self._parts.append(
            _merged(cell[rows] << _BIN_BITS | records.ts[rows] // self.ms, sums, worst)
        )
        most = max(_MOST_VALUES // len(self._signals), 2 * _FEWEST_BINS * len(self.cells))
        if sum(len(part[0]) for part in self._parts) > 2 * most:
            self.merge()
            while len(self.keys) > most and self.ms < DAY:
                cell, time = np.divmod(self.keys, 1 << _BIN_BITS)
                self._parts, self.ms = (
                    [(cell << _BIN_BITS | time // 2, *self._parts[0][1:])],
                    2 * self.ms,
                )
                self.merge()

    def merge(self) -> None:
        self._parts = [_merged(*map(np.concatenate, zip(*self._parts, strict=True)))]
        self.keys, self._sums, self._worst = self._parts[0]

    def deviations(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, float, bool]]:
        """For one cell's bins: each statistic less its median, the floor of its tail, and whether
        it is a rate of failures."""
        hour = self.keys[rows] % (1 << _BIN_BITS) * self.ms % DAY // HOUR
        has_days = len(rows) * self.ms >= 3 * DAY
        for index, signal in enumerate(self._signals):
            count, level, rise, total = self._sums[rows, :, index].T
            if not signal["pages"] or np.count_nonzero(count) < _FEWEST_BINS:
                continue
            count = np.where(count > 0, count, np.nan)
            statistics = [level / count, rise / count, self._worst[rows, index]]
            if signal["form"] == IN_USE:  # of the records; a lone UE may rest as it likes
                statistics = [
                    np.where(count * self._period_ms >= 3 * self.ms, level / count, np.nan)
                ]
                if np.isfinite(statistics[0]).sum() < _FEWEST_BINS:
                    continue
            elif signal["is_load"]:
                statistics = [np.where(count > 0, -(np.abs(total) ** 0.25), np.nan)]
            floor = _step(self._signals, index, float(np.nanmedian(statistics[0]))) / MATERIAL
            # A fault can be lost in the noise of short bins, and stand out of several together.
            if (
                self.ms * _SMOOTHED <= _LONGEST_SMOOTHED_MS
                and len(rows) >= _SMOOTHED * _FEWEST_BINS
            ):
                statistics.append(_smoothed(statistics[0]))
            for statistic in statistics:
                usual = np.full(len(rows), np.nanmedian(statistic))
                if has_days:
                    for same in np.unique(hour[~np.isnan(statistic)]):
                        usual[hour == same] = np.nanmedian(statistic[hour == same])
                deviations = np.abs(statistic - usual) if signal["two_sided"] else statistic - usual
                yield deviations, floor, signal["is_sporadic"]


def _smoothed(statistic: np.ndarray) -> np.ndarray:
    known, ones = np.isfinite(statistic), np.ones(_SMOOTHED)
    total = np.convolve(np.where(known, statistic, 0), ones, "same")
    return np.where(known, total / np.convolve(known, ones, "same").clip(1), np.nan)


def _merged(
    keys: np.ndarray, sums: np.ndarray, worst: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.argsort(keys, kind="stable")
    heads = groups.firsts(keys[order]).nonzero()[0]
    return (
        keys[order][heads],
        np.add.reduceat(sums[order], heads),
        np.fmax.reduceat(worst[order], heads),
    )


def _measure_rows(
    signals: np.ndarray, values: np.ndarray, series: np.ndarray, past: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(values)):
        own = past[series[row]]
        for index in range(len(signals)):
            level = measure(signals[index], values[row])
            if not math.isnan(level):
                own[0, index] = min(own[0, index] + 1, _PAST_RECORDS)
                own[1, index] += (level - own[1, index]) / own[0, index]
                sums[row, _COUNT, index], sums[row, _LEVEL, index] = 1, level
                sums[row, _RISE, index] = level - own[1, index]
                sums[row, _VALUE, index] = values[row, signals[index].kpi]


def _material_step(signals: np.ndarray, index: int, level: float) -> float:
    return material_step(signals[index], level, signals[index].relative, 0.0)


_measure_all, _step = entry_point(_measure_rows, layouts), entry_point(_material_step, layouts)
