"""Learns how a file writes its times, or gives its rows times by `--period`."""

import re
from dataclasses import replace
from datetime import timezone

import numpy as np

from ranwatch import limits
from ranwatch.capture.source import CaptureFile, FirstRows
from ranwatch.codecs import dates, durations, names, srsran, timestamps, units, vocabulary, zones
from ranwatch.codecs.columns import factorised, numbers
from ranwatch.codecs.conversion import FieldTable, joined_ids
from ranwatch.codecs.layout import Layout
from ranwatch.codecs.timestamps import Clock
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

_PERIODS_BETWEEN_RUNS = 1000  # far past any gap limit, so that no window spans two runs
_MOST_STEPS_BACK = 0.25  # of the rows: only midnight takes a time of day back
_SAMPLE_ROWS = 20_000
_DAY_MS = durations.MS_PER["d"]
_DAY_AND_MONTH = re.compile(r"\s*\d\d?([-/.])\d\d?[-/.]\d\d")
_SMALL_NUMBER = re.compile(r"-?\d{1,3}(\.\d+)?")
_EXPORT_MINUTES = np.array([5, 10, 15, 30, 60])


class FileClock:
    """The first table of a file decides the unit of its times, or the order of its dates."""

    def __init__(
        self, table: FieldTable, source: CaptureFile, settings: CaptureSettings, usual: Clock
    ):
        """`usual` is the clock of the bundle or the earlier files, and is updated here."""
        self.clock = Clock(None, None, settings.date_order, usual.zone)
        self._source, self._usual, self._column = source, usual, " ".join(table.layout.time)
        self._time_of_day = False
        self._last = self._added = 0.0
        # srsRAN 4G starts its time again when it appends to a file.
        self._srsran_unit = source.format.startswith("CSV") and srsran.csv_time_unit(
            [*table.layout.ue, *table.layout.kpis, *table.layout.left_out]
        )
        if self._srsran_unit:
            source.format = "srsRAN 4G CSV"

        fields = timestamps.joined([table.columns[name] for name in table.layout.time])
        first, _ = numbers(fields[:500], table.decimal)
        if 2 * np.isfinite(first).sum() >= len(first):
            counts, stated = numbers(fields[:_SAMPLE_ROWS], table.decimal)
            counts = np.where(np.isfinite(counts), counts.clip(-1e30, 1e30), np.nan)
            self._learn_unit(table, counts, settings.time_unit or units.spelling(stated or ""))
        else:
            self._learn_dates([str(field)[:100] for field in factorised(fields)[0][:_SAMPLE_ROWS]])

    def _learn_unit(self, table: FieldTable, counts: np.ndarray, unit: str | None) -> None:
        known = counts[np.isfinite(counts)]
        middle, unit = float(np.median(known)), unit or timestamps.stated_unit(self._column)
        if unit not in durations.MS_PER or middle * durations.MS_PER[unit] >= limits.LATEST_TS:
            digits = [f"{count:.0f}" for count in np.unique(known)[-500:]]
            if all(len(it) in (8, 10, 12, 14) and dates.parse(it, None) for it in digits):
                unit = self._usual.other_unit = timestamps.DIGITS
            elif timestamps.epoch_ms(middle) > 0:
                self.clock.earliest_ms = 1e10
                return
            else:
                unit = "ms" if table.native else self._srsran_unit or self._usual.other_unit
                unit = unit or self._guess_unit(table, counts, middle)
        if unit not in durations.MS_PER:
            self._source.local_times = not zones.of_column(self._column)
            self.clock.other_unit = unit
        else:
            self.clock.unit = unit
        is_date = middle * durations.MS_PER.get(unit, np.inf) >= durations.EARLIEST_EPOCH_MS
        self.clock.earliest_ms = 1e10 if is_date else -durations.EARLIEST_EPOCH_MS

    def _guess_unit(self, table: FieldTable, counts: np.ndarray, middle: float) -> str:
        series = factorised(_series(table)[: len(counts)])[1]
        order = np.lexsort((counts, series))
        steps = np.diff(counts[order])[np.diff(series[order]) == 0]
        step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1
        is_export = np.isclose(step * 1440, _EXPORT_MINUTES, rtol=0.005).any()
        is_daily = step == 1 and re.search("date|day|period", names.key(self._column))
        if 30_000 < middle < 80_000 and (step < 1e-3 or is_export or is_daily):
            unit = timestamps.SPREADSHEET_DAYS
        else:
            unit = "s" if step < 10 else "ms" if step < 1e4 else "us" if step < 1e7 else "ns"
            self._source.note(
                f'"{self._column}" counts from the start in no stated unit, and was read as '
                f"{unit}. If that is wrong, give --time-unit s, ms, us or ns"
            )
        self._usual.other_unit = unit
        return unit

    def _learn_dates(self, texts: list[str]) -> None:
        if _are_ranges(texts):
            self.clock.has_ranges = True
            texts = [timestamps.RANGE.sub(r"\1", text) for text in texts]
        if not self.clock.date_order and (found := _DAY_AND_MONTH.match(texts[len(texts) // 2])):
            self.clock.date_order = self._usual.date_order = self._date_order(texts, found[1])
        read = [dates.parse(text, self.clock.date_order, self.clock.zone) for text in texts[:200]]
        dated = [moment for moment in read if moment and moment.year > 1970]
        self.clock.earliest_ms = 1e10 if dated else 0
        self._time_of_day = not dated and "1970" not in texts[0]
        # A zone's name, unlike an offset, leaves open which pass of a repeated hour is meant.
        has_offset = zones.of_column(self._column) or all(
            isinstance(it.tzinfo, timezone) for it in dated
        )
        self._source.local_times = not has_offset
        if not (has_offset or self.clock.zone) and (named := zones.named_in(self._column)):
            raise CaptureError(
                f'the times in "{self._column}" are in {named}.\n'
                "Name that zone with --timezone, e.g. --timezone Europe/Berlin"
            )

    def _date_order(self, texts: list[str], mark: str) -> str | None:
        by_day, by_month = (
            [it.date() for text in texts if (it := dates.parse(text, order, self.clock.zone))]
            for order in ("dmy", "mdy")
        )
        if len(by_day) != len(by_month):
            return "dmy" if len(by_day) > len(by_month) else "mdy"
        if self._usual.date_order or by_day == by_month:
            return self._usual.date_order
        # With points the day usually comes first, but not in Nokia's exports.
        is_nokia = names.key(self._column).startswith("periodstarttime")
        if (
            mark == "."
            and not is_nokia
            and max(by_day) - min(by_day) <= max(by_month) - min(by_month)
        ):
            return "dmy"
        raise CaptureError(
            f'its dates, such as "{texts[len(texts) // 2][:40]}", could have the day or the month '
            "first.\nSay which: --date-order dmy or --date-order mdy"
        )

    def tells_rows_apart(self, table: FieldTable) -> bool:
        fields = timestamps.joined([table.columns[name] for name in table.layout.time])
        ms = self.clock.ms(fields, self._column, table.native, table.decimal).tolist()
        distinct = {it for it in zip(ms, _series(table), strict=True) if it[0] >= 0}
        return len(distinct) > 0.9 * len(ms)

    def continued(self, ms: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Keeps time rising through midnights and restarts, given the next rows in file order."""
        if not (self._time_of_day or self._srsran_unit):
            return ms
        before = np.append(self._last, ms[:-1])
        if self._time_of_day:
            jumps = _DAY_MS * (before - ms > _DAY_MS / 2)
            if jumps.any() and np.mean(before - ms > _DAY_MS / 24) > _MOST_STEPS_BACK:
                self._source.note(
                    "its times have no date and are out of order, so their days may be wrong. "
                    "Add the dates, or sort the rows"
                )
        else:
            jumps = (before + _PERIODS_BETWEEN_RUNS * 1e3) * (ms < before)
        added = self._added + np.cumsum(jumps)
        self._last, self._added = ms[-1], added[-1]
        return ms + added.astype(np.int64)


def _are_ranges(texts: list[str]) -> bool:
    """Whether times such as 10:00-11:00 end a fixed time after they start, as no offset would."""
    found = [
        tuple(map(int, it.groups("0")[1:]))
        for it in map(timestamps.RANGE.search, texts[:200])
        if it
    ]
    minutes = {(60 * (h2 - h1) + m2 - m1) % 1440 for h1, m1, h2, m2 in found}
    if len(set(found)) == 1:  # a file for each hour
        return minutes <= {15, 30, 60} and texts[-1].count(":") == 2 and "T" not in texts[-1]
    return len(minutes) == 1


def with_zone(layout: Layout, sample: FirstRows) -> Layout:
    """Adds a column such as `Time Zone` to the time, if it completes dates that have no zone."""
    zone = names.best(layout.left_out, vocabulary.ZONE)[:1]
    if not zone or not layout.time or zones.of_column(" ".join(layout.time)):
        return layout
    columns = [sample[name][-20:] for name in layout.time + zone]
    if any(map(_SMALL_NUMBER.fullmatch, map(str, columns[-1]))):  # such as a clock's error
        return layout
    moments = list(map(dates.in_either_order, timestamps.joined(columns)))
    if 2 * sum(bool(it and it.tzinfo) for it in moments) <= len(moments):
        return layout
    left_out = {name: why for name, why in layout.left_out.items() if name not in zone}
    return replace(layout, time=layout.time + zone, left_out=left_out)


def _series(table: FieldTable) -> list[str | None]:
    return joined_ids(table, table.layout.cell + table.layout.ue, {})


class PeriodClock:
    """Puts a series' rows one period apart. A new series starts at the previous row's time."""

    clock = None

    def __init__(self, period_ms: float) -> None:
        self.period_ms = period_ms
        self._next: dict[int, int] = {}  # by series, its next row's time in periods
        self._tick = 0

    def new_file(self) -> None:
        self._next = {series: tick + _PERIODS_BETWEEN_RUNS for series, tick in self._next.items()}
        self._tick = 0

    def continued(self, ms: np.ndarray, series: np.ndarray) -> np.ndarray:
        ticks = []
        for number in series.tolist():
            self._tick = self._next.get(number, self._tick)
            self._next[number] = self._tick + 1
            ticks.append(self._tick)
        return np.rint(np.array(ticks) * self.period_ms).astype(np.int64)
