"""Durations as people write them, and as milliseconds."""

import re
from datetime import UTC, datetime

from ranwatch.errors import CaptureError

MS_PER = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "min": 6e4, "h": 3.6e6, "d": 8.64e7}
EARLIEST_EPOCH_MS = 9e11  # 1998: a smaller time counts from the start of a run


def duration_ms(text: str, flag: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?|\.\d+) ?(ms|s|min|m|h|d)", text.strip().lower())
    ms = float(found[1]) * MS_PER.get(found[2], MS_PER["min"]) if found else 0
    if ms < 1:
        raise CaptureError(
            f'{flag} "{text}" is not a duration of at least 1 ms. '
            "Give a number and a unit, e.g. 250ms, 1.5s, 15min or 2h."
        )
    return ms


def moment_ms(text: str, flag: str) -> int:
    """An ISO 8601 time, which is UTC unless it has an offset, or epoch milliseconds."""
    if re.fullmatch(r"[0-9]{12,13}", text):
        return int(text)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise CaptureError(
            f'{flag} "{text}" is not a time. Give one such as 2026-03-25T02:00 (UTC) or '
            "2026-03-25T03:00+01:00, or epoch milliseconds."
        ) from None
    return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def format_duration(ms: float) -> str:
    """Writes a duration in a suitable unit, in a form that `duration_ms` reads."""
    unit = next((unit for unit in ("d", "h", "min", "s") if ms >= 2 * MS_PER[unit]), "ms")
    return f"{ms / MS_PER[unit]:.4g}{unit}"
