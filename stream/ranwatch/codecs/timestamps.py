"""A column of times, as milliseconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs import dates, names, units, values, zones
from ranwatch.codecs.columns import factorised, floats
from ranwatch.codecs.durations import MS_PER

# Two more ways to write a date as a number, which are used in place of a unit.
DIGITS, SPREADSHEET_DAYS = "digits", "days"  # 202603011200, and 46082.5
RANGE = re.compile(
    r"(?<![^ T])((\d\d?)(?::(\d\d))?(?::00)?) ?[-–~] ?(\d\d?)(?::(\d\d))?(?::\d\d)?\s*$"
)
_SIZES, _SCALES = np.array([1e11, 1e14, 1e17]), np.array([1e3, 1, 1e-3, 1e-6])  # s, ms, us, ns


@dataclass(slots=True)
class Clock:
    """How to read times. A file's clock is learned from its first rows, and a bundle stores it."""

    unit: str | None = None  # of every number
    other_unit: str | None = None  # of a number that is too small to count from 1970
    date_order: str | None = None
    zone: tzinfo | None = None
    earliest_ms: float = 0
    has_ranges: bool = False  # 10:00-11:00 is the hour from 10:00, and has no offset

    def ms(self, fields: Sequence[Any], column: str, native: bool, decimal: str) -> np.ndarray:
        """(n,) whole milliseconds as floats; NaN where a field is no usable time."""
        other_unit = "ms" if native else self.other_unit
        counts = None if other_unit in (DIGITS, SPREADSHEET_DAYS) else floats(fields)
        if counts is not None:
            lowest, highest = counts.item(counts.argmin()), counts.item(counts.argmax())
            in_ms = 1e12 <= lowest <= highest < limits.LATEST_TS
            if in_ms and not (self.unit or stated_unit(column)):
                return np.rint(counts)  # the usual case, which is worth a shortcut
            ms = self._of_counts(counts, column, other_unit)
        else:
            distinct, codes = factorised(fields)
            zone = zones.of_column(column) or self.zone
            ms = np.array([self._of_date(field, other_unit, zone) for field in distinct], float)
            rest = np.flatnonzero(np.isnan(ms))
            counts = np.array(
                [(values.number(distinct[at], decimal) or [np.nan])[0] for at in rest]
            )
            ms[rest] = self._of_counts(counts, column, other_unit)
            ms = ms[codes]
        ms[(ms < self.earliest_ms) | (ms >= limits.LATEST_TS)] = np.nan
        return np.rint(ms)

    def _of_date(self, field: Any, unit: str | None, zone: tzinfo | None) -> float | None:
        text = RANGE.sub(r"\1", str(field)[:100]) if self.has_ranges else str(field)[:100]
        is_number = text.replace(".", "", 1).isdecimal()
        if is_number and unit == SPREADSHEET_DAYS and 30_000 < float(text) < 80_000:
            moment: datetime | None = datetime(1899, 12, 30) + timedelta(float(text))
        elif is_number:
            moment = dates.parse(text.removesuffix(".0"), None) if unit == DIGITS else None
        else:
            moment = iso_date(text) or dates.parse(text, self.date_order, zone)
        if moment and not moment.tzinfo:  # the machine's own zone is never used
            moment = moment.replace(tzinfo=(moment.year > 1970 and zone) or UTC)
        return moment.timestamp() * 1e3 if moment else None

    def _of_counts(self, counts: np.ndarray, column: str, other_unit: str | None) -> np.ndarray:
        """A stated unit comes first, unless it gives a date after 2200. Then the size decides."""
        counts = np.maximum(np.minimum(counts, 1e30), -1e30)
        ms = epoch_ms(counts)
        ms = np.where(np.isnan(ms), counts * MS_PER.get(other_unit or "", np.nan), ms)
        if unit := self.unit or stated_unit(column):
            ms = np.where(counts * MS_PER[unit] < limits.LATEST_TS, counts * MS_PER[unit], ms)
        return ms


def usual_clock(columns: Columns) -> Clock:
    zone = ZoneInfo(columns.timezone) if columns.timezone else None
    return Clock(None, columns.time_unit, columns.date_order, zone)


def iso_date(text: str) -> datetime | None:
    """Parses ISO 8601, which is the usual format and much faster to read than the others."""
    try:
        return datetime.fromisoformat(text) if text[13:14] == ":" else None
    except ValueError:
        return None


def epoch_ms(counts: Any) -> np.ndarray:
    """Counts since 1970, in the unit that makes each a date from 2001 to 2200; else NaN."""
    ms = counts * _SCALES[_SIZES.searchsorted(counts)]
    return np.where((ms >= 1e12) & (ms < limits.LATEST_TS), ms, np.nan)


@lru_cache(maxsize=256)
def stated_unit(column: str) -> str | None:
    """The unit that a name such as `time (ms)` or `time_s` states, if any."""
    unit = units.spelling(names.unit_of(column) or names.canonical(column).rpartition("_")[2])
    return unit if unit in MS_PER and "unix" not in column.lower() else None


def joined(columns: list[Sequence[Any]]) -> Sequence[Any]:
    """One column of times, from a date or its parts, a time of day or its parts, and a zone."""
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(map(str, column) for column in columns), strict=True)
    return list(map(cache(_from_parts), rows))  # cached for this call only: a field may be huge


def _from_parts(fields: tuple[str, ...]) -> str:
    day, *rest = (field.strip() for field in fields)
    if len(day) == 4 and day.isdecimal() and len(rest) > 1:
        day, rest = rest[1] if len(rest[1]) > 2 else "-".join([day, *rest[:2]]), rest[2:]
    if clock := [it.zfill(2) for it in rest if it.isdecimal() and len(it) <= 2]:
        rest = [":".join([*clock, "00"]), *rest[len(clock) :]]
    if rest and rest[0][:1].isdecimal():  # a workbook's date has a time of day of its own
        day = day.removesuffix(" 00:00:00")
    return " ".join([day, *rest])
