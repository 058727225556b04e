"""Parses a batch of messages into tables, one for each set of keys. Topics and files share it."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.codecs import formats, frames, native_parser, telegraf
from ranwatch.codecs.conversion import FieldTable, RowError
from ranwatch.codecs.formats import Format, MessageError, Row
from ranwatch.codecs.layout import Layout
from ranwatch.codecs.splitter import Splitter
from ranwatch.errors import CaptureError

_DECODER = msgspec.json.Decoder()
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_MOST_SHAPES = 1000  # in one message, since each costs as much as a hundred rows

Chooser = Callable[[Mapping[str, Any], bool], Layout]  # given columns, and whether they are native


class MessageParser:
    """What it has parsed before changes its speed, and never its result."""

    def __init__(self, choose: Chooser) -> None:
        self._choose = choose
        self._native: native_parser.NativeParser | None = None

    def parse(self, payloads: Sequence[Any]) -> "ParsedBatch":
        """A payload is bytes, an object that `Splitter` has parsed, or None for a tombstone."""
        batch = ParsedBatch(self._choose)
        left: Sequence[int] = range(len(payloads))
        is_text = bool(payloads) and not frames.is_frame(payloads[0])
        if is_text and (native := self._native or native_parser.parser_for(payloads)):
            columns, message, left = native.parse(payloads)
            if len(message):
                batch.add_table(formats.NATIVE, columns, message)
            self._native = native if 16 * len(left) <= len(payloads) else None
        if left:
            batch.add_messages(payloads, left)
        return batch


class ParsedBatch:
    def __init__(self, choose: Chooser) -> None:
        self._choose = choose
        self.tables: list[FieldTable] = []
        self.errors: list[RowError] = []
        self.ignored: set[int] = set()  # the positions of the messages that gave neither

    def add_table(self, kind: Format, columns: Row, message: np.ndarray, order: Any = None) -> None:
        """`message` has each row's position in the batch. By default the rows are in order."""
        native = kind is formats.NATIVE
        order = np.arange(len(message)) if order is None else np.array(order)
        try:
            layout = self._choose(columns, native)
            self.tables.append(FieldTable(kind.name, layout, columns, message, order, native))
        except CaptureError as error:
            self.errors += [RowError(position, "bad_shape", str(error)) for position in message]

    def add_messages(self, payloads: Sequence[Any], positions: Sequence[int]) -> None:
        """Groups frames by their header, and the rows of other messages by format and keys."""
        framed: dict[frames.FrameHeader, list[tuple]] = defaultdict(list)
        shapes: dict[tuple, list[tuple]] = defaultdict(list)
        for position in positions:
            try:
                if frames.is_frame(payload := _checked(payloads[position])):
                    header, frame = frames.read(payload)
                    framed[header].append((position, frame))
                else:
                    self.ignored.add(position)
                    self._add_rows(payload, position, shapes)
            except MessageError as error:
                self.errors.append(RowError(position, *error.args))
        for header, group in framed.items():
            message, its_frames = zip(*group, strict=True)
            columns, counts = frames.columns_of(header, its_frames)
            self.add_table(formats.NATIVE, columns, np.array(message).repeat(counts))
        for (kind, *keys), rows in shapes.items():
            message, order, *fields = zip(*rows, strict=True)
            try:
                formats.check_keys(keys)
            except MessageError as error:
                self.errors += [RowError(position, *error.args) for position in message]
                continue
            if (corrected := kind.corrected(dict(zip(keys, fields, strict=True)))) is not None:
                self.add_table(kind, corrected, np.array(message), order)
                self.ignored.difference_update(message)
        self.ignored.difference_update(error.place for error in self.errors)

    def _add_rows(self, payload: Any, position: int, shapes: dict[tuple, list[tuple]]) -> None:
        most, order = len(shapes) + _MOST_SHAPES, 0
        for part in _parts(payload):
            try:
                kind, rows = _rows(part, payload)
            except MessageError as error:  # the other parts are still read
                self.errors.append(RowError(position, *error.args))
                continue
            for row in rows:
                if len(shapes) > most:
                    raise MessageError("too_large", "its rows have too many sets of keys")
                shapes[kind, *row].append((position, order := order + 1, *row.values()))


def _checked(payload: Any) -> Any:
    if payload is None:
        raise MessageError("tombstone", "it has no value")
    if len(payload) > limits.MESSAGE_BYTES:
        detail = f"it is larger than the limit of {limits.MESSAGE_BYTES:,} bytes"
        raise MessageError("too_large", detail)
    return payload


def _parts(payload: Any) -> list[Any]:
    """The JSON values in a message, or its lines of text."""
    if type(payload) is dict:
        return [payload]
    try:
        if not payload[:1].isalpha():
            found = _DECODER.decode(payload)
            return found if type(found) is list else [found]
    except (ValueError, RecursionError):
        pass  # it may have a bare NaN, or several objects
    try:
        text = payload.removeprefix(BOM_UTF8).decode().strip()
    except UnicodeDecodeError as error:
        detail = formats.unsupported(payload) or f"it is not UTF-8 at byte {error.start}"
        raise MessageError("bad_encoding", detail) from None
    if text.startswith(("{", "[")):
        return [part for _, part in Splitter().feed(text, last=True)] or [""]
    if "\n" not in text and not text.startswith("#"):
        return [text]
    return [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"] or [""]


def _rows(part: Any, payload: Any) -> tuple[Format, list[Row]]:
    if type(part) is dict:
        kind = formats.format_of(part)
        try:
            return kind, kind.rows(part)
        except (TypeError, LookupError, AttributeError, ValueError, OverflowError):
            detail = f"it does not have the structure of {kind.name}"
            raise MessageError("bad_shape", detail) from None
    if type(part) is not str:
        raise MessageError("bad_shape", "it is not a JSON object")
    try:
        return formats.LINE_PROTOCOL, [telegraf.from_line(part)]
    except ValueError:
        if _SURROGATE.search(part):
            raise MessageError("bad_encoding", "it holds half of a surrogate pair") from None
        detail = formats.unsupported(payload) or "it is not valid JSON or Influx line protocol"
        raise MessageError("bad_syntax", detail) from None
