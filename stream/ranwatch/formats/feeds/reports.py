"""One live message, in any format that we know, as reports."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from ranwatch import limits
from ranwatch.errors import CaptureError, RanwatchError
from ranwatch.formats import layout, times, values
from ranwatch.formats.feeds import messages, telegraf
from ranwatch.formats.feeds.srsran import Row
from ranwatch.manifest import Columns
from ranwatch.settings import CaptureSettings

CAUSES = (
    "too_large",
    "bad_encoding",
    "bad_syntax",
    "bad_shape",
    "bad_timestamp",
    "bad_id",
    "bad_kpi",
)
_DECODER = msgspec.json.Decoder()
_NO_FLAGS = CaptureSettings()
_NUMBERS = (int, float)
_PLAIN = {int, float, type(None)}


class Report(msgspec.Struct, omit_defaults=True, gc=False):
    """Encodes as a native record. With neither `ue` nor `kpis` it is a heartbeat."""

    ts: float  # epoch milliseconds; whole, and so an int, when `read_reports` gives it
    cell: str
    ue: str | None = None
    kpis: dict[str, float | None] | None = None  # finite, or None where missing


class Malformed(RanwatchError):
    """A message that cannot be read. `cause` is one of `CAUSES`; the text quotes no id."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def read_reports(payload: bytes, columns: Columns | None = None) -> list[Report]:
    """The reports in a message: none if it is about something else. Raises only Malformed.

    `columns` are the bundle's, for flat rows whose columns a flag chose in training.
    """
    if len(payload) > limits.MESSAGE_BYTES:
        raise Malformed("too_large", f"the limit is {limits.MESSAGE_BYTES:,} bytes")
    try:
        found = _DECODER.decode(payload)
    except (ValueError, RecursionError):
        return _reports_of_text(payload, columns)
    return reports_of_json(found if isinstance(found, list) else [found], columns)


def reports_of_json(found: Iterable[Any], columns: Columns | None = None) -> list[Report]:
    """The same for messages that are already decoded. The first bad one ends the work."""
    reports = []
    for message in found:
        try:
            _, rows = messages.rows_of(message)
        except ValueError as error:
            raise Malformed("bad_shape", str(error)) from None
        reports += _reports(rows, columns)
    return reports


def _reports(rows: list[Row], columns: Columns | None) -> list[Report]:
    roles = (columns.time, columns.cell, columns.ue, *columns.odd_kpis) if columns else ()
    return [_native(row) if messages.is_native(row) else _flat(row, roles) for row in rows]


def _reports_of_text(payload: bytes, columns: Columns | None) -> list[Report]:
    """What strict JSON refuses: line protocol, bare NaN, or objects back to back."""
    try:
        text = payload.decode("utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise Malformed("bad_encoding", f"not UTF-8 at byte {error.start}") from None
    if text.startswith(("{", "[")):
        if text[0] + text[-1] not in ("{}", "[]") or "{" not in text:
            raise Malformed("bad_syntax", "not valid JSON")
        return reports_of_json(_objects(text), columns)
    try:
        if not text or (text[0] == "#" and "\n" not in text):
            raise ValueError
        rows = [row for line in text.split("\n") for row in telegraf.from_line(line)]
    except ValueError:
        raise Malformed("bad_syntax", "neither JSON nor Influx line protocol") from None
    return _reports(rows, columns)


def _objects(text: str) -> Iterator[Any]:
    for line, message in messages.Splitter().feed(text, last=True):
        if message is None:
            raise Malformed("bad_syntax", f"not valid JSON, from line {line}")
        yield message


def _native(row: Row) -> Report:
    ts, kpis = row.get("ts"), row.get("kpis")
    if type(ts) not in _NUMBERS or not 0 <= ts < limits.LATEST_TS or 1e9 <= ts < 1e10:  # type: ignore[operator]
        raise Malformed("bad_timestamp", '"ts" must be a number of milliseconds since 1970')
    cell, ue = _id(row.get("cell"), "cell", exact=True), _id(row.get("ue"), "ue", exact=True)
    if not cell:
        raise Malformed("bad_id", '"cell" is missing')
    if kpis is None and ue is None:
        return Report(round(ts), cell)  # type: ignore[arg-type]
    if not isinstance(kpis, dict):
        raise Malformed("bad_shape", '"kpis" must be an object of numbers')
    _check_names(tuple(kpis))
    for name, value in kpis.items():
        if value is not None and type(value) not in _NUMBERS:
            raise Malformed("bad_kpi", f'the KPI "{name[:60]}" is not a number')
    return Report(round(ts), cell, ue, {name: _finite(it) for name, it in kpis.items()})  # type: ignore[arg-type]


def _flat(row: Row, roles: tuple[str | None, ...]) -> Report:
    chosen, sentinels = _plan(tuple(row), roles)
    ts = _ts([row[column] for column in chosen.time])
    cell = _joined(row, chosen.cell) or layout.DEFAULT_CELL
    ue = _joined(row, chosen.ue)
    kpis = _numbers(chosen.kpis.values(), list(map(row.__getitem__, chosen.kpis)))
    for name, sentinel in sentinels:
        if (value := kpis.get(name)) and abs(value - sentinel) < values.TOLERANCE:
            kpis[name] = None
    if not kpis and (chosen.kpis or ue or not chosen.cell):
        raise Malformed("bad_kpi", "it has no KPIs that are numbers")
    return Report(ts, cell, ue, kpis or None)


def _numbers(names: Iterable[str], fields: list[Any]) -> dict[str, float | None]:
    """Without the fields that are not numbers, such as a mode's name."""
    if _PLAIN.issuperset(map(type, fields)):
        try:
            if math.isfinite(math.fsum(filter(None, fields))):
                return dict(zip(names, fields, strict=True))
        except (OverflowError, ValueError):
            pass
    parsed = zip(names, map(values.number, fields), strict=True)
    return {name: _finite(number[0]) for name, number in parsed if number}


@lru_cache(maxsize=1024)
def _plan(
    keys: tuple[str, ...], roles: tuple[str | None, ...]
) -> tuple[layout.Layout, list[tuple[str, float]]]:
    _check_names(keys)
    try:
        time, cell, ue, *odd = roles or (None, None, None)
        remembered = Columns(time=time, cell=cell, ue=ue, odd_kpis=list(filter(None, odd)))
        chosen = layout.choose(keys, _NO_FLAGS, remembered)
    except CaptureError as error:
        raise Malformed("bad_shape", str(error).splitlines()[0]) from None
    return chosen, [(name, it) for name in chosen.kpis.values() for it in values.unmeasured(name)]


def _check_names(keys: tuple[str, ...]) -> None:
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


def _ts(fields: list[Any]) -> int:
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


def _joined(row: Row, columns: list[str]) -> str | None:
    if len(columns) == 1:
        return _id(row[columns[0]], columns[0])
    return "/".join(filter(None, [_id(row[column], column) for column in columns])) or None


def _id(field: Any, column: str, *, exact: bool = False) -> str | None:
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


def _finite(value: float | None) -> float | None:
    return value if value is not None and -1e308 < value < 1e308 else None
