"""The file of a saved `Detector`: a signature, a version, a checksum, and the engine's state."""

import struct
import zlib
from pathlib import Path

import msgspec

from ranwatch.atomic import replace_file
from ranwatch.engine.encoding import decode_state, encode_state
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.state import StateError
from ranwatch.events import CellSummary, Result

FORMAT_VERSION = 1
_SIGNATURE = b"ranwatch detector\n"
_START = struct.Struct(f"<{len(_SIGNATURE)}sII")  # then the version, and the CRC-32 of the rest


class Undelivered(msgspec.Struct):
    """The output that the caller has not been given yet."""

    summaries: list[CellSummary] = []
    results: list[Result] = []


class _FileHeader(Undelivered, kw_only=True):
    kpis: list[str]
    window: int


def save_engine(path: Path, engine: Engine, undelivered: Undelivered) -> None:
    manifest = engine.manifest
    header = _FileHeader(
        undelivered.summaries, undelivered.results, kpis=manifest.kpis, window=manifest.window
    )
    payload = b"".join(encode_state(header, engine.snapshot()))
    replace_file(path, _START.pack(_SIGNATURE, FORMAT_VERSION, zlib.crc32(payload)) + payload)


def restore_engine(path: Path, engine: Engine) -> Undelivered:
    """Loads the file into a new engine, and returns what was saved with it."""
    try:
        header, arrays = decode_state(_payload(path.read_bytes()), _FileHeader)
        manifest = engine.manifest
        if (header.kpis, header.window) != (manifest.kpis, manifest.window):
            raise StateError(
                f"it is for the KPIs {','.join(header.kpis)} and a window of {header.window}, but "
                f"the bundle has {','.join(manifest.kpis)} and a window of {manifest.window}"
            )
        engine.restore(arrays)
    except (OSError, StateError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StateError(
            f"Cannot restore a detector from {path}: {cause}. "
            "Detector(bundle) starts with no saved state."
        ) from error
    return Undelivered(header.summaries, header.results)


def _payload(content: bytes) -> bytes:
    if len(content) < _START.size or not content.startswith(_SIGNATURE):
        raise StateError("Detector.save did not write this file")
    _, version, crc32 = _START.unpack_from(content)
    if not 1 <= version <= FORMAT_VERSION:
        raise StateError(f"it has format version {version}, which this release cannot read")
    payload = content[_START.size :]
    if zlib.crc32(payload) != crc32:
        raise StateError("it is damaged, and does not match its checksum")
    return payload
