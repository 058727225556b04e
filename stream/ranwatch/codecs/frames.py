"""Reads frames: one MessagePack message for one cell and period. docs/frames.md has the format.

Frames give the same columns as native JSON, so names, times and ids follow the same rules.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ranwatch import limits
from ranwatch.codecs.columns import MatrixColumns
from ranwatch.codecs.formats import MessageError, check_keys
from ranwatch.codecs.names import DECLARED

VERSION = 1
DTYPES: dict[str, np.dtype] = {"float32": np.dtype("<f4"), "float64": np.dtype("<f8")}
_MAP = re.compile(rb"[\x80-\x8f]|[\xde\xdf]\x00")  # starts a MessagePack map, and no UTF-8 text
_MOST_ITEMS = Meta(max_length=limits.FRAME_UES)


class _Versioned(msgspec.Struct, gc=False):
    frame: int


class SentFrame(_Versioned, gc=False):
    ts: float
    cell: str | int
    ues: Annotated[list[str | int | None], _MOST_ITEMS] = []
    kpis: msgspec.Raw = msgspec.Raw(b"\x90")  # most frames have the same names: they are read once
    values: bytes = b""
    dtype: Literal["float32", "float64"] = "float32"


@dataclass(frozen=True, eq=False, slots=True)  # hashed by identity, which is quick
class FrameHeader:
    """What the frames of one table share."""

    keys: list[str]  # the columns of the KPIs
    dtype: np.dtype


_HEARTBEAT = FrameHeader([], DTYPES["float32"])
_decode = msgspec.msgpack.Decoder(SentFrame).decode


def is_frame(payload: Any) -> bool:
    """Whether a message is meant as a frame. It may still be malformed."""
    return isinstance(payload, bytes) and _MAP.match(payload) is not None


def read(payload: bytes) -> tuple[FrameHeader, SentFrame]:
    try:
        frame = _decode(payload)
    except (ValueError, RecursionError):
        # Another version may have other fields, so the version is checked first.
        _check_version(_unpacked(payload, _Versioned, "it does not have the fields of a frame"))
        frame = _unpacked(payload, SentFrame, "it does not have the fields of a frame")
    _check_version(frame)
    if not frame.ues and not frame.values:
        frame.ues = [None]
        return _HEARTBEAT, frame
    header = _header(bytes(frame.kpis), frame.dtype)
    if len(frame.values) != (size := len(frame.ues) * len(header.keys) * header.dtype.itemsize):
        raise MessageError(
            "bad_frame",
            f'the frame\'s "values" has {len(frame.values):,} bytes, but {len(frame.ues):,} UEs '
            f"with {len(header.keys):,} KPIs in {frame.dtype} need {size:,}",
        )
    return header, frame


def _unpacked(packed: bytes, kind: Any, if_other: str) -> Any:
    try:
        return msgspec.msgpack.decode(packed, type=kind)
    except msgspec.ValidationError as error:
        raise MessageError("bad_frame", f"{if_other}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise MessageError("bad_frame", f"the frame is not valid MessagePack: {error}") from None


def _check_version(frame: _Versioned) -> None:
    if frame.frame != VERSION:
        raise MessageError(
            "bad_frame",
            f"the frame has version {frame.frame}, and this ranwatch reads version {VERSION}",
        )


@lru_cache(maxsize=64)
def _header(packed_names: bytes, dtype: str) -> FrameHeader:
    kind = Annotated[list[str], _MOST_ITEMS]
    kpis = _unpacked(packed_names, kind, 'the frame\'s "kpis" is not a list of names')
    keys = [DECLARED + name for name in kpis]
    check_keys(["ts", "cell", "ue", *keys])
    if not keys:
        raise MessageError("bad_frame", 'the frame has UEs or values, but no names in "kpis"')
    if len(set(keys)) < len(keys):
        raise MessageError("bad_frame", 'the frame has a name twice in "kpis"')
    return FrameHeader(keys, DTYPES[dtype])


def columns_of(header: FrameHeader, frames: Sequence[SentFrame]) -> tuple[MatrixColumns, list[int]]:
    """The columns, and the number of rows of each frame."""
    counts = [len(frame.ues) for frame in frames]
    sent = np.frombuffer(b"".join([frame.values for frame in frames]), header.dtype)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        values = sent.astype(np.float64).reshape(sum(counts), len(header.keys))
        finite = np.isfinite(values)
    if not finite.all():
        values[~finite] = np.nan
    columns = MatrixColumns(header.keys, values)
    columns["ts"] = np.array([frame.ts for frame in frames]).repeat(counts)
    columns["cell"], columns["ue"] = cells, ues = list[Any](), list[Any]()
    for frame in frames:
        cells += [frame.cell] * len(frame.ues)
        ues += frame.ues
    return columns, counts
