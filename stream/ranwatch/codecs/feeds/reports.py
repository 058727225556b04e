"""Live messages, in any format that we know, as batches of reports."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.feeds import batches, messages, moulds, telegraf
from ranwatch.codecs.feeds.batches import Batch
from ranwatch.codecs.feeds.fields import Malformed
from ranwatch.codecs.feeds.shapes import Entry, Shape

_DECODER = msgspec.json.Decoder()
_LEAD = 64  # misses before a new mould, so that a feed of many shapes spends little on making them


class Reader:
    """Reads one feed, and keeps a mould for the shape that most of its messages have."""

    def __init__(self, columns: Columns | None = None) -> None:
        """`columns` are the bundle's, for flat rows whose columns a flag chose in training."""
        self._roles = (columns.time, columns.cell, columns.ue, *columns.odd_kpis) if columns else ()
        self._mould: moulds.Mould | None = None
        self._shape = Shape({})  # the mould's
        self._misses = 0  # how far the single rows that it did not fit outnumber those it did

    def read(self, payloads: Sequence[bytes]) -> Batch:
        return batches.read(payloads, self._entries, self._roles)

    def _entries(self, payload: bytes) -> Iterable[Entry]:
        if len(payload) > limits.MESSAGE_BYTES:
            raise Malformed("too_large", f"the limit is {limits.MESSAGE_BYTES:,} bytes")
        if self._mould:
            try:
                fields = self._mould(payload)
            except ValueError:
                pass
            else:
                self._misses -= self._misses > 0
                return [(self._shape, fields)]
        entries = _of_payload(payload)
        if type(entries) is list and len(entries) == 1:
            self._misses += 1
            if self._misses > _LEAD:
                self._shape, self._misses = entries[0][0], 0
                self._mould = moulds.mould(payload, entries[0], self._roles)
        return entries


def read_decoded(found: Sequence[Any]) -> Batch:
    """For JSON messages that are already decoded."""
    return batches.read(found, _of_json, ())


def _of_payload(payload: bytes) -> Iterable[Entry]:
    try:
        found = _DECODER.decode(payload)
    except (ValueError, RecursionError):
        return _of_text(payload)
    return _of_several(found) if isinstance(found, list) else _of_json(found)


def _of_several(found: Iterable[Any]) -> Iterator[Entry]:
    """The first bad one ends the work."""
    for message in found:
        yield from _of_json(message)


def _of_json(message: Any) -> list[Entry]:
    try:
        return messages.entries_of(message)
    except ValueError as error:
        raise Malformed("bad_shape", str(error)) from None


def _of_text(payload: bytes) -> Iterable[Entry]:
    """What strict JSON refuses: line protocol, bare NaN, or objects back to back."""
    try:
        text = payload.removeprefix(BOM_UTF8).decode().strip()
    except UnicodeDecodeError as error:
        raise Malformed("bad_encoding", f"not UTF-8 at byte {error.start}") from None
    if text.startswith(("{", "[")):
        if text[0] + text[-1] not in ("{}", "[]") or "{" not in text:
            raise Malformed("bad_syntax", "not valid JSON")
        return _of_several(_objects(text))
    try:
        if not text or (text[0] == "#" and "\n" not in text):
            raise ValueError
        return [it for line in text.split("\n") for it in telegraf.line_entries(line)]
    except ValueError:
        raise Malformed("bad_syntax", "neither JSON nor Influx line protocol") from None


def _objects(text: str) -> Iterator[Any]:
    for line, message in messages.Splitter().feed(text, last=True):
        if message is None:
            raise Malformed("bad_syntax", f"not valid JSON, from line {line}")
        yield message
