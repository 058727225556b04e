"""Reads frames: one MessagePack message for one cell and period. docs/frames.md has the format.

Frames become tables like those of native JSON, so names, times and ids follow the same rules.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ranwatch import limits
from ranwatch.codecs.columns import CheckedIds, MatrixColumns
from ranwatch.codecs.conversion import FieldTable, RowError
from ranwatch.codecs.layout import Layout
from ranwatch.codecs.messages import MessageParser, key_limit_passed
from ranwatch.codecs.names import DECLARED
from ranwatch.errors import CaptureError

VERSION = 1
DTYPES: dict[str, np.dtype] = {"float32": np.dtype("<f4"), "float64": np.dtype("<f8")}
_MAP = re.compile(rb"[\x80-\x8f]|[\xde\xdf]\x00")  # starts a MessagePack map, and no UTF-8 text
_FAILURES = (ValueError, RecursionError)
_NO_REPORTS = b"[]"
_Text = Annotated[str, Meta(min_length=1)]
_MOST_UES = Meta(max_length=limits.FRAME_UES)


class _Versioned(msgspec.Struct, gc=False):
    frame: int


class _Frame(_Versioned, gc=False):
    ts: float
    cell: _Text
    ues: Annotated[list[_Text | None], _MOST_UES] = []
    kpis: msgspec.Raw = msgspec.Raw(b"\x90")  # most frames have the same names: they are read once
    values: bytes = b""
    dtype: Literal["float32", "float64"] = "float32"


class _FrameWithOtherIds(_Frame, gc=False):
    """A frame whose ids may be numbers or empty, which takes longer to read."""

    cell: str | int  # type: ignore[assignment]
    ues: Annotated[list[str | int | None], _MOST_UES] = []  # type: ignore[assignment]


_decode = msgspec.msgpack.Decoder(_Frame).decode
_decode_other = msgspec.msgpack.Decoder(_FrameWithOtherIds).decode
_decode_version = msgspec.msgpack.Decoder(_Versioned).decode
_decode_names = msgspec.msgpack.Decoder(
    Annotated[list[str], Meta(max_length=limits.FRAME_UES)]
).decode


class _Malformed(Exception):
    """A frame cannot be read. The arguments are the cause and the detail."""


@dataclass(frozen=True, eq=False, slots=True)  # hashed by identity, which is quick
class _Header:
    """What the frames of one table share."""

    keys: tuple[str, ...]  # the columns of the KPIs
    dtype: str
    row_bytes: int


_HEARTBEAT = _Header((), "float32", 0)


def is_frame(payload: Any) -> bool:
    """Whether a message is meant as a frame. It may still be malformed."""
    return isinstance(payload, bytes) and _MAP.match(payload) is not None


class FrameParser:
    """Parses the frames in a batch, and gives every other message to a `MessageParser`."""

    def __init__(self, choose: Callable[[Mapping[str, Any], bool], Layout]) -> None:
        self._choose = choose
        self._others = MessageParser(choose)
        self._expects_frames = False

    def parse(
        self, payloads: Sequence[Any]
    ) -> tuple[list[FieldTable], list[RowError], Sequence[int]]:
        """Returns the same as `MessageParser.parse`."""
        if not self._expects_frames:  # a frame is never valid text, so text needs no search
            found = self._others.parse(payloads)
            if not found[1] or not any(is_frame(payloads[it.place]) for it in found[1]):
                return found
        positions = [position for position, payload in enumerate(payloads) if is_frame(payload)]
        self._expects_frames = bool(positions)
        tables, faults = self._tables(payloads, positions)
        if len(positions) == len(payloads):
            return tables, faults, ()
        others = list(payloads)
        for position in positions:
            others[position] = _NO_REPORTS
        its_tables, its_faults, ignored = self._others.parse(others)
        return tables + its_tables, faults + its_faults, sorted({*ignored} - {*positions})

    def _tables(
        self, payloads: Sequence[Any], positions: list[int]
    ) -> tuple[list[FieldTable], list[RowError]]:
        groups: dict[_Header, list[tuple[int, _Frame]]] = defaultdict(list)
        tables, faults = [], []
        for position in positions:
            try:
                header, frame = _read(payloads[position])
                groups[header].append((position, frame))
            except _Malformed as error:
                faults.append(RowError(position, *error.args))
        for header, group in groups.items():
            places, frames = zip(*group, strict=True)
            counts = [len(frame.ues) for frame in frames]
            columns = _columns(header, frames, counts)
            message = np.array(places).repeat(counts)
            try:
                layout = self._choose(columns, True)
            except CaptureError as error:
                faults += [RowError(position, "bad_shape", str(error)) for position in places]
            else:
                order = np.arange(len(message))
                tables.append(FieldTable("frames", layout, columns, message, order, True))
        return tables, faults


def _read(payload: bytes) -> tuple[_Header, _Frame]:
    if len(payload) > limits.MESSAGE_BYTES:
        raise _Malformed(
            "too_large", f"it is larger than the limit of {limits.MESSAGE_BYTES:,} bytes"
        )
    try:
        frame = _decode(payload)
    except _FAILURES:
        frame = _read_unusual(payload)
    _check_version(frame)
    if not frame.ues and not frame.values:
        frame.ues = [None]
        return _HEARTBEAT, frame
    header = _header(bytes(frame.kpis), frame.dtype)
    if len(frame.values) != (size := len(frame.ues) * header.row_bytes):
        raise _Malformed(
            "bad_frame",
            f'the frame\'s "values" has {len(frame.values):,} bytes, but {len(frame.ues):,} UEs '
            f"with {len(header.keys):,} KPIs in {frame.dtype} need {size:,}",
        )
    return header, frame


def _read_unusual(payload: bytes) -> _Frame:
    try:
        _check_version(_decode_version(payload))  # another version may have other fields
        return _decode_other(payload)
    except msgspec.ValidationError as error:
        raise _Malformed("bad_frame", f"it does not have the fields of a frame: {error}") from None
    except _FAILURES as error:
        raise _Malformed("bad_frame", f"the frame is not valid MessagePack: {error}") from None


def _check_version(frame: _Versioned) -> None:
    if frame.frame != VERSION:
        raise _Malformed(
            "bad_frame",
            f"the frame has version {frame.frame}, and this ranwatch reads version {VERSION}",
        )


@lru_cache(maxsize=64)
def _header(packed_names: bytes, dtype: str) -> _Header:
    try:
        kpis = _decode_names(packed_names)
    except _FAILURES as error:
        raise _Malformed(
            "bad_frame", f'the frame\'s "kpis" is not a list of names: {error}'
        ) from None
    keys = tuple(DECLARED + name for name in kpis)
    if detail := key_limit_passed(("ts", "cell", "ue", *keys)):
        raise _Malformed("too_large", detail)
    if not keys:
        raise _Malformed("bad_frame", 'the frame has UEs or values, but no names in "kpis"')
    if len(set(keys)) < len(keys):
        raise _Malformed("bad_frame", 'the frame has a name twice in "kpis"')
    return _Header(keys, dtype, len(keys) * DTYPES[dtype].itemsize)


def _columns(header: _Header, frames: Sequence[_Frame], counts: list[int]) -> dict[str, Any]:
    sent = np.frombuffer(b"".join([frame.values for frame in frames]), DTYPES[header.dtype])
    with np.errstate(invalid="ignore"):  # a signalling NaN
        values = sent.astype(np.float64).reshape(sum(counts), len(header.keys))
        finite = np.isfinite(values)
    if not finite.all():
        values[~finite] = np.nan
    columns = MatrixColumns(list(header.keys), values)
    ids: type[list] = list if _FrameWithOtherIds in map(type, frames) else CheckedIds
    columns["ts"] = np.array([frame.ts for frame in frames]).repeat(counts)
    columns["cell"], columns["ue"] = cells, ues = ids(), ids()
    for frame in frames:
        cells += [frame.cell] * len(frame.ues)
        ues += frame.ues
    return columns
