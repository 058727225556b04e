"""One date or time of day in text, in the formats that loggers and vendors use."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from ranwatch.codecs import zones

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_YEAR = r"(?P<year>\d{4}|\d\d)(?!\d)"
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:[:._-]?(?P<minute>\d\d)"
    r"(?:[:._-]?(?P<second>\d\d)[.,:_]?(?P<fraction>\d*))?)?"
    rf" ?(?P<half>[AP]M(?![a-z]))? ?(?P<zone>{zones.PATTERN})?"
    r"(?: \([a-z ]+ time\))?"  # as JavaScript names the zone
)
_DAYS = [
    r"(?P<year>\d{4})[-/._](?P<month>\d\d?)[-/._](?P<day>\d\d?)(?!\d)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.]{_YEAR}",
    rf"(?P<day>\d\d?)[- /]?{_MONTH}[- /]?{_YEAR}",
    rf"{_MONTH} +(?P<day>\d\d?),? {_YEAR}",
]
_FORMATS = [
    *(rf"(?:[a-z]{{3,9}},? )??{day}(?:[ T_:,@-]*{_CLOCK})?" for day in _DAYS),  # after any weekday
    rf"[a-z]{{3}} {_MONTH} +(?P<day>\d\d?) {_CLOCK} {_YEAR}",
    rf"(?=\d\d?:\d\d(?![.\d])){_CLOCK}",
]
_PATTERNS = [re.compile(pattern, re.IGNORECASE) for pattern in _FORMATS]


@lru_cache(maxsize=4096)
def parse(text: str, order: str | None, zone: tzinfo | None = None) -> datetime | None:
    """Has no tzinfo unless the text names a zone. A time of day is on 1970-01-01.

    `order` is "dmy" or "mdy": with neither, 03/04/2026 is not read.
    """
    found = next(filter(None, (pattern.fullmatch(text.strip()) for pattern in _PATTERNS)), None)
    if not found:
        return None
    try:
        moment = _moment(found.groupdict(""), order)
        return zones.applied(moment, found["zone"], zone) if found["zone"] else moment
    except (ValueError, OverflowError):
        return None


def in_either_order(text: str) -> datetime | None:
    """To test whether a field is a date, before the order of day and month is known."""
    return parse(text[:100], "dmy") or parse(text[:100], "mdy")


def _moment(parts: dict[str, str], order: str | None) -> datetime:
    day, month = parts.get("day", "1"), parts.get("month", "1").lower()
    if "first" in parts:
        day, month = parts["first"], parts["next"]
        if not order and day != month and max(int(day), int(month)) <= 12:
            raise ValueError
        if order == "mdy" or (not order and int(month) > 12):
            day, month = month, day
    year, hour = int(parts.get("year", 1970)), int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    return datetime.fromisoformat(
        f"{year if year > 99 else 2000 + year:04}-"
        f"{_MONTHS.index(month) + 1 if month in _MONTHS else month:0>2}-{day:0>2}"
        f"T00:{parts['minute']:0>2}:{parts['second']:0>2}.{parts['fraction']}0"
    ) + timedelta(hours=hour)
