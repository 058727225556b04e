"""Time zones as they are written in a date, in a field of their own, or in a column's name."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

# Hours ahead of UTC. CST, IST, BST and others stand for several zones, so they are not here.
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_HOURS |= {"MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_OFFSET = r"([+-]) ?([01]?\d)(?::?([0-5]\d)|(\.5))?(?![\d.:])"
PATTERN = (
    rf"(?:UTC|GMT) ?{_OFFSET}|[+-]\d\d(?::?\d\d)?(?: ?[A-Z]{{1,4}})?|Z|[A-Z]{{3,4}}|[A-Z]+/[\w/-]+"
)
_UTC = re.compile(r"(?<![a-z])(?:UTC|GMT)(?![a-z])", re.IGNORECASE)
_LOCAL = re.compile(r"[ _(\[]([A-Z]{1,2}[ESD]T|MSK|SGT|HKT|[A-Za-z]+/[\w/]+)[)\]]?$")

known = cache(available_timezones)


def applied(moment: datetime, name: str, usual: tzinfo | None) -> datetime | None:
    """A wall-clock time in the zone that follows it. `usual` is the network's zone."""
    if offset := _offset(name):
        return moment.replace(tzinfo=offset)
    if "/" in name:
        return moment.replace(tzinfo=ZoneInfo(name)) if name in known() else None
    for local in (moment.replace(tzinfo=usual, fold=fold) for fold in (0, 1)):
        if usual and (local.tzname() == name or name == "DST"):  # Huawei marks summer time so
            return local
    hours = 1 if name == "DST" else _HOURS.get(name.upper())
    return None if hours is None else moment.replace(tzinfo=timezone(timedelta(hours=hours)))


@lru_cache(maxsize=256)
def of_column(name: str) -> tzinfo | None:
    """The offset that a name such as `Time (UTC+08:00)` or `time_utc` states, if any."""
    if not (found := _UTC.search(name)):
        return None
    rest = name[found.end() :]
    return _offset(rest) if rest.lstrip().startswith(("+", "-")) else UTC


def named_in(column: str) -> str | None:
    """The letters in a name such as `Time (CET)`. They do not say when summer time applies."""
    found = _LOCAL.search(column)
    return found[1] if found and ("/" not in found[1] or found[1] in known()) else None


def _offset(text: str) -> timezone | None:
    if "/" in text or not (found := re.search(_OFFSET, text)):
        return None
    sign, hours, minutes, half = found.groups("0")
    ahead = timedelta(hours=int(hours) + float(half), minutes=int(minutes))
    return timezone(-ahead if sign == "-" else ahead)
