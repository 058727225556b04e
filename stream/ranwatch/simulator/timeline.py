"""The settings that are times and durations, checked and turned into steps."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from ranwatch.codecs.durations import duration_ms, format_duration
from ranwatch.errors import RanwatchError
from ranwatch.settings import SimulationSettings
from ranwatch.simulator.population import START_TS

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
_QUARTER_MS = HOUR_MS // 4  # every zone changes its clock on a quarter of an hour
_MONDAY_TS = 4 * DAY_MS  # 1970-01-05


class Timeline:
    """Steps count from 2026-01-01 whatever the start, so a later run meets the same network."""

    def __init__(self, settings: SimulationSettings) -> None:
        period = round(duration_ms(settings.period, "--period"), 6)
        if not 10 <= period <= DAY_MS or period % 1:
            raise RanwatchError(
                f'--period "{settings.period}": give a whole number of milliseconds, '
                "from 10ms to 1d."
            )
        self.period_ms = int(period)
        self.steps_per_second = 1000 / period
        self._zone = _zone(settings.timezone)
        start = START_TS if settings.start is None else _start(settings.start, self._zone)
        self.first, remainder = divmod(start - START_TS, self.period_ms)
        self.origin = START_TS + remainder  # the timestamp of step 0
        self.end = self.first + round(settings.seconds * self.steps_per_second)
        if self.end == self.first:
            raise RanwatchError(
                f"--seconds {settings.seconds:g} is shorter than the period of "
                f"{format_duration(period)}. "
                "Raise --seconds."
            )

    def steps(self, duration: str, flag: str) -> float:
        return duration_ms(duration, flag) / self.period_ms

    def step_after(self, duration: str | None, flag: str) -> float:
        """The step at this time after the start. Infinity for None."""
        return np.inf if duration is None else self.first + self.steps(duration, flag)

    def hour_of_week(self, ts: np.ndarray) -> np.ndarray:
        """The local hour of the week: from 0 at the start of Monday to 168."""
        quarters, quarter_of = np.unique(ts // _QUARTER_MS, return_inverse=True)
        moments = (datetime.fromtimestamp(q * _QUARTER_MS / 1000, self._zone) for q in quarters)
        seconds = [(moment.replace(tzinfo=UTC) - moment).total_seconds() for moment in moments]
        local = ts + 1000 * np.array(seconds)[quarter_of]
        return (local - _MONDAY_TS) / HOUR_MS % 168


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RanwatchError(
            f'--timezone "{name}" is not a known time zone. Give an IANA name, e.g. Europe/Berlin.'
        ) from None


def _start(text: str, zone: tzinfo) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or not 2000 <= moment.year < 2190:
        raise RanwatchError(
            f'--start "{text}": give a date in the years 2000 to 2189, '
            "e.g. 2026-03-25 or 2026-03-25T08:00."
        )
    return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
