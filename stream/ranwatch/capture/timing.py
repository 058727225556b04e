"""Gives each row of a file its time in milliseconds: from a column, or from `--period`."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.capture.blocks import Block, Source, factorised
from ranwatch.codecs import names, times, values
from ranwatch.engine import groups
from ranwatch.settings import CaptureSettings

if TYPE_CHECKING:
    from ranwatch.capture.dates import Dates

_PERIODS_BETWEEN_RUNS = 1000  # far past any gap limit, so that no window spans two runs
_DAY_MS = times.MS_PER["d"]
_SPREADSHEET_EPOCH_DAYS = 25569  # from 1899-12-30 to 1970
_UNIT_WORDS = {"sec": "s", "secs": "s", "seconds": "s", "μs": "us", "millis": "ms"}


class ColumnClock:
    """Reads one file's time column. The first rows settle its unit or its spelling."""

    def __init__(self, source: Source, settings: CaptureSettings, remembered: Columns) -> None:
        self._source = source
        self._date_order = settings.date_order or remembered.date_order
        self._zone = settings.timezone or remembered.timezone
        self.unit: str | None = settings.time_unit  # as stated
        self.usual_unit = remembered.time_unit  # for a count from the start that states none
        self._dates: Dates | None = None
        self._scale: float | None = None  # milliseconds in one unit
        self._origin = 0.0
        self._epoch = True
        self._last = self._added = 0.0
        self.restarts = False  # whether a step back means that the logger was started again
        self.guessed_unit: str | None = None

    def ms(self, block: Block, series: np.ndarray) -> np.ndarray:
        """(n,) whole milliseconds as floats; NaN where a row has no usable time."""
        first, *others = (block.columns[name] for name in block.layout.time)
        if others:
            parts = zip(first.tolist(), others[0].tolist(), strict=True)
            ms = self._from_text([" ".join(map(_text, part)) for part in parts], block, series)
        elif first.dtype == object or self._dates or 1.99e13 < first[0] < 2.2e13:
            ms = self._from_text(first.tolist(), block, series)
        else:
            ms = self._from_numbers(first, block, series)
        ms = np.rint(ms)
        lowest = 1e10 if self._epoch else -times.EARLIEST_EPOCH_MS
        ms[~((ms >= lowest) & (ms < limits.LATEST_TS))] = np.nan
        return ms

    def _from_text(self, fields: list, block: Block, series: np.ndarray) -> np.ndarray:
        distinct, codes = factorised(fields)
        sample = [values.number(field, block.decimal) for field in distinct[:100]]
        numeric = self._scale or 2 * sample.count(None) < sum(not s or s[0] == s[0] for s in sample)
        compact = any(it and 1.99e13 < it[0] < 2.2e13 for it in sample[:1])  # 20260301120000
        if not self._dates and not compact and (numeric or None not in sample):
            parsed = [values.number(field, block.decimal) or (np.nan, None) for field in distinct]
            self.unit = self.unit or next((unit for _, unit in parsed if unit), None)
            return self._from_numbers(np.array([it for it, _ in parsed])[codes], block, series)
        if not self._dates:
            from ranwatch.capture.dates import Dates

            self._dates = Dates(self._date_order, self._zone)
        ms = self._dates.ms([_text(field) for field in distinct])[codes]
        self._epoch = bool((ms >= times.EARLIEST_EPOCH_MS).any())  # else counted from 1970-01-01
        if self._dates.time_of_day:
            return self._carried(ms, lambda last, now: _DAY_MS * (last - now > _DAY_MS / 2))
        return ms

    def _from_numbers(self, raw: np.ndarray, block: Block, series: np.ndarray) -> np.ndarray:
        finite = np.isfinite(raw)
        if self._scale is None and finite.any():
            self._scale = self._settle(raw[finite], series[finite], block.layout.time[0])
        with np.errstate(over="ignore"):
            ms = raw * (self._scale or 1) + self._origin
        if self.restarts:
            pause = _PERIODS_BETWEEN_RUNS * 1e3
            return self._carried(ms, lambda last, now: (last + pause) * (now < last))
        return ms

    def _settle(self, raw: np.ndarray, series: np.ndarray, column: str) -> float:
        middle = float(np.median(raw))
        unit = self.unit or names.unit_of(column) or re.sub(".*_", "", names.canonical(column))
        unit = _UNIT_WORDS.get(unit.lower(), unit.lower())
        if unit not in times.MS_PER or middle * times.MS_PER[unit] >= limits.LATEST_TS:
            unit = times.epoch_unit(middle) or self.usual_unit or ""
        if not unit:
            order = np.lexsort((raw, series))
            steps = np.diff(raw[order])[np.diff(series[order]) == 0]
            step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1
            if 30_000 < middle < 80_000 and step < 1e-3:  # days, as a spreadsheet counts them
                self._origin = -_SPREADSHEET_EPOCH_DAYS * _DAY_MS
                return _DAY_MS
            unit = "s" if step < 10 else "ms" if step < 1e4 else "us" if step < 1e7 else "ns"
            self.guessed_unit = unit
            self._source.note(
                f'"{column}" counts from the start in no stated unit, and was read as {unit}. '
                "If that is wrong, give --time-unit s, ms, us or ns"
            )
        self._epoch = middle * times.MS_PER[unit] >= times.EARLIEST_EPOCH_MS
        return times.MS_PER[unit]

    def _carried(self, ms: np.ndarray, added_at: Callable) -> np.ndarray:
        """Keeps time rising through midnights and restarts. `added_at(last, now)` is the leap."""
        known = np.flatnonzero(np.isfinite(ms))
        if len(known):
            now = ms[known]
            added = self._added + np.cumsum(added_at(np.append(self._last, now[:-1]), now))
            self._last, self._added = now[-1], added[-1]
            ms[known] += added
        return ms


def _text(field: object) -> str:
    return values.identity(field) or "" if not isinstance(field, str) else field


class PeriodClock:
    """Times each series' rows one period apart. A series starts where the row before it stands."""

    def __init__(self, period_ms: float) -> None:
        self.period_ms = period_ms
        self._next = np.zeros(0, np.int64)  # by series: its next row's tick, plus 1; 0 if unseen
        self._tick = 0

    def new_file(self) -> None:
        self._next[self._next > 0] += _PERIODS_BETWEEN_RUNS
        self._tick = 0

    def ms(self, series: np.ndarray) -> np.ndarray:
        order = np.argsort(series, kind="stable")
        first = groups.firsts(series[order])
        starts = np.flatnonzero(first)
        counts = np.diff(starts, append=len(series))
        rank = np.empty_like(order)
        rank[order] = np.arange(len(series)) - np.repeat(starts, counts)
        self._next = np.pad(self._next, (0, max(0, series.max() + 1 - len(self._next))))
        for row in np.sort(order[starts]).tolist():
            if not self._next[series[row]]:
                before = self._next[series[row - 1]] - 1 + rank[row - 1] if row else self._tick
                self._next[series[row]] = before + 1
        ticks = self._next[series] - 1 + rank
        self._next[series[order[starts]]] += counts
        self._tick = ticks[-1]
        return np.rint(ticks * self.period_ms)
