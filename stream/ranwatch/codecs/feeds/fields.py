"""A live report's time, ids and names, and the refusal of those that will not do."""

from typing import Any

from ranwatch import limits
from ranwatch.codecs import times, values
from ranwatch.codecs.feeds.shapes import Row
from ranwatch.codecs.typed import EPOCH_SECONDS
from ranwatch.errors import RanwatchError

CAUSES = (
    "too_large",
    "bad_encoding",
    "bad_syntax",
    "bad_shape",
    "bad_timestamp",
    "bad_id",
    "bad_kpi",
)
NUMBERS = {int, float}
_NUMBERS_OR_NULL = {int, float, type(None)}


class Malformed(RanwatchError):
    """A message that cannot be read. `cause` is one of `CAUSES`; the text quotes no id."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def check_names(keys: tuple[str, ...]) -> None:
    if len(keys) > 2 * limits.KPIS or max(map(len, keys), default=0) > limits.ID_LENGTH:
        raise Malformed(
            "too_large", f"the limits are {2 * limits.KPIS} keys, of {limits.ID_LENGTH} characters"
        )
    _check_unicode("".join(keys))


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Malformed("bad_encoding", "a name holds half of a surrogate pair") from None


def timestamp(*fields: Any) -> int:
    if not fields or fields[-1] is None:
        raise Malformed("bad_timestamp", 'it has no time: add "ts", in milliseconds since 1970')
    try:
        value = fields[-1]
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            ms = times.iso_ms(" ".join(fields)[:64])
        else:
            ms = float(value) * times.MS_PER[times.epoch_unit(float(value)) or ""]
        if times.EARLIEST_EPOCH_MS <= ms < limits.LATEST_TS:
            return round(ms)
    except (ValueError, TypeError, KeyError, OverflowError):
        pass
    raise Malformed("bad_timestamp", "its time is neither ISO 8601 nor a count since 1970")


def identity(field: Any, column: str, *, exact: bool = False) -> str | None:
    if field is None:
        return None
    if type(field) is int and abs(field) < 2**128:
        return str(field)
    if type(field) is str and len(field) <= limits.ID_LENGTH:
        if not field.isascii():
            _check_unicode(field)
        return field if exact else values.identity(field)
    if type(field) is float and field.is_integer():
        return str(int(field))
    raise Malformed(
        "bad_id",
        f'"{column}" must be a whole number, or text of up to {limits.ID_LENGTH} characters',
    )


def native(row: Row) -> tuple[tuple[str, ...] | None, tuple]:
    """The names of its KPIs, or None for a heartbeat, and its fields for `tables.native`."""
    ts: Any = row.get("ts")
    in_range = type(ts) in NUMBERS and 0 <= ts < limits.LATEST_TS
    if not in_range or EPOCH_SECONDS[0] <= ts < EPOCH_SECONDS[1]:
        raise Malformed("bad_timestamp", '"ts" must be a number of milliseconds since 1970')
    cell = identity(row.get("cell"), "cell", exact=True)
    ue, kpis = identity(row.get("ue"), "ue", exact=True), row.get("kpis")
    if not cell:
        raise Malformed("bad_id", '"cell" is missing')
    if kpis is None and ue is None:
        return None, (round(ts), cell, ue)
    if not isinstance(kpis, dict):
        raise Malformed("bad_shape", '"kpis" must be an object of numbers')
    check_names(names := tuple(kpis))
    if not _NUMBERS_OR_NULL.issuperset(map(type, kpis.values())):
        name = next(name for name, it in kpis.items() if type(it) not in _NUMBERS_OR_NULL)
        raise Malformed("bad_kpi", f'the KPI "{name[:60]}" is not a number')
    return names, (round(ts), cell, ue, *kpis.values())
