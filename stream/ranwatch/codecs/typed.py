"""Native records, decoded straight into types that are made for their KPIs' names."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from math import inf, nan
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from ranwatch import limits
from ranwatch.records import Records

ABSENT = inf  # JSON cannot spell it, so it tells a KPI that is not named from one that is null
FAILURES = (msgspec.DecodeError, TypeError, UnicodeError, RecursionError)
EPOCH_SECONDS = (1e9, 1e10)  # 2001 to 2286 in seconds, but January to April 1970 in milliseconds
_HAS_KPIS = re.compile(rb'"kpis"').search
_ESCAPE = ord("\\")  # may hide that key from the search
_SHORT = 100  # bytes in which a heartbeat usually fits, and a record seldom
_Time = Annotated[float, Meta(ge=EPOCH_SECONDS[1], lt=limits.LATEST_TS)]
_Text = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)]


class _Heartbeat(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    ts: _Time
    cell: _Text
    ue: None = None
    kpis: None = None


class _Loose(msgspec.Struct):
    kpis: dict[str, float | None]


class Style(NamedTuple):
    """The names that a feed's native records have."""

    kpis: tuple[str, ...]
    others: tuple[str, ...]  # beside `ts`, `cell`, `ue` and `kpis`


_HEARTBEAT = msgspec.json.Decoder(_Heartbeat)
_LOOSE = msgspec.json.Decoder(_Loose)


@lru_cache(maxsize=32)
def kpi_struct(kpis: tuple[str, ...], closed: bool = False) -> type[msgspec.Struct]:
    """A type with one field for each KPI, which is much cheaper to fill than a dict."""
    names = {f"kpi{index}": name for index, name in enumerate(kpis)}
    fields = [(field, float | None, ABSENT) for field in names]
    return msgspec.defstruct("Kpis", fields, rename=names, gc=False, forbid_unknown_fields=closed)


def closed_struct(types: dict[str, Any]) -> type[msgspec.Struct]:
    """For objects with just these keys, which need not be names in Python. Read it by `astuple`."""
    keys = {f"key{at}": key for at, key in enumerate(types)}
    fields = [(name, types[key]) for name, key in keys.items()]
    return msgspec.defstruct("Keys", fields, rename=keys, forbid_unknown_fields=True, gc=False)


def tolerant(kpis: tuple[str, ...]) -> Callable[[bytes], Any]:
    """Decodes one record, and skips whatever has another name."""
    text = Annotated[str, Meta(min_length=1)]
    fields = _fields(float, text, kpi_struct(kpis))
    return msgspec.json.Decoder(msgspec.defstruct("Native", fields, gc=False)).decode


@lru_cache(maxsize=16)
def exact(style: Style) -> Callable[[bytes], Any]:
    """Decodes a record or an array of them, if it has no fault and nothing of another name."""
    number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
    others = {f"other{index}": name for index, name in enumerate(style.others)}
    fields = _fields(_Time, _Text | number, kpi_struct(style.kpis, True))
    fields += [(field, Any, None) for field in others]
    one: Any = msgspec.defstruct(
        "Native", fields, rename=others, gc=False, forbid_unknown_fields=True
    )
    return msgspec.json.Decoder(one | Annotated[list[one], Meta(min_length=1)]).decode


def _fields(ts: Any, identity: Any, kpis: Any) -> list[Any]:
    return [("ts", ts), ("cell", identity), ("kpis", kpis), ("ue", identity | None, None)]


def style_of(payload: bytes) -> Style | None:
    """That of a message's first record, if it is native and its names are within the limits."""
    try:
        found = msgspec.json.decode(payload) if _HAS_KPIS(payload) else {}
        first = found[0] if isinstance(found, list) else found
        kpis, others = first["kpis"].keys(), first.keys() - {"ts", "cell", "ue", "kpis"}
    except (*FAILURES, LookupError, AttributeError):
        return None
    sent = [*kpis, *others]
    fits = kpis and len(sent) <= limits.KPIS and max(map(len, sent)) <= limits.ID_LENGTH
    return Style(tuple(kpis), tuple(sorted(others))) if fits else None


def sent_kpis(payload: bytes) -> dict[str, float | None]:
    """All those of a native record; none unless they are all numbers."""
    try:
        return _LOOSE.decode(payload).kpis
    except FAILURES:
        return {}


def sift(
    decode: Callable[[bytes], Any], payloads: list[Any], positions: Sequence[int]
) -> tuple[list[Any], np.ndarray, list[int]]:
    """Of the payloads at `positions`: the heartbeats and what `decode` can read, where those were,
    and where the rest are."""
    decoded: list[Any] = []
    if len(positions) == len(payloads):
        try:
            decoded.extend(map(decode, payloads))  # keeps those before a failure
            return decoded, np.arange(len(payloads)), []
        except FAILURES:
            pass
    taken, rest = list(positions[: len(decoded)]), []
    for position in positions[len(decoded) :]:
        payload = payloads[position]
        try:
            if _HAS_KPIS(payload) or _ESCAPE in payload:  # a look costs a fifth of a failure
                decoded.append(decode(payload))
            elif len(payload) < _SHORT:
                decoded.append(_HEARTBEAT.decode(payload))
            else:
                rest.append(position)
                continue
            taken.append(position)
        except FAILURES:
            rest.append(position)
    return decoded, np.array(taken, np.int64), rest


def records(natives: list[Any], width: int) -> Records:
    """With `ts` as it was sent, in float64, NaN for null and `ABSENT` for a KPI not named."""
    kpis = [native.kpis for native in natives]
    if all(kpis):
        rows, heartbeat = list(map(astuple, kpis)), np.zeros(len(kpis), bool)
    else:
        rows = [astuple(it) if it else (nan,) * width for it in kpis]
        heartbeat = np.array([it is None for it in kpis])
    return Records(
        np.fromiter([native.ts for native in natives], np.float64, len(natives)),
        [native.cell for native in natives],
        [native.ue for native in natives],
        matrix(rows, width),
        heartbeat,
    )


def matrix(rows: list[tuple], width: int) -> np.ndarray:
    shape = (len(rows), width)
    # MessagePack gives every float nine bytes, so with no null among them the values lie at
    # fixed places in its output. That is thrice as quick as taking them one by one.
    packed = msgspec.msgpack.encode(rows)
    stride = len(msgspec.msgpack.encode([0.0] * width))
    start = len(packed) - shape[0] * stride + stride - 9 * width + 1
    if rows and len(packed) > shape[0] * stride:
        return np.ndarray(shape, ">f8", packed, start, (stride, 9)).astype(np.float64)
    return np.fromiter(chain.from_iterable(rows), np.float64, shape[0] * width).reshape(shape)
