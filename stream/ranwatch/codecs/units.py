"""The units that follow a number or a column's name, and the factors between them."""

import re
from functools import lru_cache

from ranwatch.codecs.durations import MS_PER

UNIT = (
    r"%|percent|db[mi]?|dbfs|[kmgt]?(?:bps|bits?|bytes?|i?b|hz)(?:/s)?|[mμun]?s|secs?|seconds|mins?"
    r"|k?m(?:/[hs])?|m?w|°c?|deg|pkts|packets|prbs?|count"
)
# After a number only, as Grafana writes them. In a header they stay part of the KPI's name.
FIELD_UNIT = rf"{UNIT}|kw|[kmg]?(?:p|req|ops)/s|[kmg]?pps"
# The last word of a name such as `thp_mbps`. Others, such as `min` and `count`, need not be units.
LAST_WORD = re.compile(r"(?<![a-z])([kmg]?bps|[mun]s)$", re.IGNORECASE)
_ALIASES = {"percent": "%", "μs": "us", "millis": "ms", "mins": "min", "byte": "bytes"}
_ALIASES |= dict.fromkeys(["sec", "secs", "seconds"], "s")
_OTHERS = {"km": ("m", 1e3), "mw": ("w", 1e-3), "kw": ("w", 1e3)}
_PREFIXED = re.compile(r"([kmgt]?)(i?)(bps|bits?|bytes?|b|hz|pps|p|req|ops)(/s)?", re.IGNORECASE)


def spelling(unit: str) -> str:
    """What two spellings of one unit share."""
    unit = unit.lower()
    return re.sub("b(its?)?/s", "bps", _ALIASES.get(unit, unit))


@lru_cache(maxsize=256)
def factor(unit: str, target: str) -> float | None:
    """What turns a value in `unit` into one in `target`. None if they measure different things."""
    if target in (unit, unit.lower()):  # a bundle has the units of its headers in lower case
        return 1.0
    (quantity, size), (target_quantity, target_size) = _measure(unit), _measure(target)
    return size / target_size if quantity == target_quantity else None


def _measure(unit: str) -> tuple[str, float]:
    """The base unit, and how many of it make one `unit`."""
    if found := _PREFIXED.fullmatch(unit):
        prefix, binary, name, per_second = found.groups()
        size = (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " ")
        if name[0] not in "bB":
            return name.lower(), size
        size *= 8 if name in ("B", "Bps") or name.lower().startswith("byte") else 1
        return "bps" if per_second or name.lower() == "bps" else "bit", size
    unit = spelling(unit)
    return ("ms", MS_PER[unit]) if unit in MS_PER else _OTHERS.get(unit, (unit, 1))
