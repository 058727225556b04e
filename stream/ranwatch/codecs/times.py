"""Single timestamps and durations, as milliseconds."""

import re
from datetime import datetime

from ranwatch.errors import CaptureError

MS_PER = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "min": 6e4, "h": 3.6e6, "d": 8.64e7}
EARLIEST_EPOCH_MS = 9e11  # 1998: a smaller time counts from the start of a run
_EPOCH = datetime(1970, 1, 1)


def epoch_unit(value: float) -> str | None:
    """The unit in which `value` is a date between 1998 and 2200, if there is one."""
    for unit in ("ms", "s", "ns", "us"):
        if EARLIEST_EPOCH_MS <= value * MS_PER[unit] < 7.25e12:
            return unit
    return None


def iso_ms(text: str) -> float:
    """A time with no zone is UTC, whatever the machine's zone is. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()) * 1e3


def duration_ms(text: str, flag: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?|\.\d+) ?(ms|s|min|m|h|d)", text.strip().lower())
    ms = float(found[1]) * MS_PER.get(found[2], MS_PER["min"]) if found else 0
    if ms < 1:
        raise CaptureError(
            f'{flag} "{text}" is not a duration of at least 1 ms. '
            "Give a number and a unit, e.g. 250ms, 1.5s, 15min or 2h."
        )
    return ms


def spoken(ms: float) -> str:
    """A duration as `duration_ms` takes it, in the unit that a person would choose."""
    unit = next((unit for unit in ("d", "h", "min", "s") if ms >= 2 * MS_PER[unit]), "ms")
    return f"{ms / MS_PER[unit]:.4g}{unit}"
