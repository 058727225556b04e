"""Parses a batch of messages into tables, one for each set of keys. Topics and files share it."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.codecs import formats, native_parser, telegraf
from ranwatch.codecs.conversion import FieldTable, RowError
from ranwatch.codecs.formats import Format, MessageError, Row
from ranwatch.codecs.layout import Layout
from ranwatch.codecs.splitter import Splitter
from ranwatch.errors import CaptureError

_DECODER = msgspec.json.Decoder()
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_MOST_SHAPES = 1000  # in one message, since each costs as much as a hundred rows
_KEY_LIMITS = (
    "it has too many or too long keys: "
    f"the limits are {2 * limits.KPIS} keys, of {limits.ID_LENGTH} characters"
)


class MessageParser:
    """What it has parsed before changes its speed, and never its result."""

    def __init__(self, choose: Callable[[Mapping[str, Any], bool], Layout]) -> None:
        """`choose` is given a table's columns, and whether its messages are native."""
        self._choose = choose
        self._native: native_parser.NativeParser | None = None

    def parse(self, payloads: Sequence[Any]) -> tuple[list[FieldTable], list[RowError], list[int]]:
        """The tables, the errors, and the positions of the messages that gave neither.

        A payload is bytes, an object that `Splitter` has parsed, or None for a tombstone.
        """
        found: list[tuple] = []  # a format, columns, and each row's message and order
        left: Sequence[int] = range(len(payloads))
        if native := self._native or native_parser.parser_for(payloads):
            columns, message, order, left = native.parse(payloads)
            found += [(formats.NATIVE, columns, message, order)] if len(message) else []
            self._native = native if 16 * len(left) <= len(payloads) else None
        tables: list[FieldTable] = []
        errors: list[RowError] = []
        found += _by_shape(payloads, left, errors) if left else ()
        for kind, columns, message, order in found:
            try:
                layout = self._choose(columns, is_native := kind is formats.NATIVE)
                tables.append(FieldTable(kind.name, layout, columns, message, order, is_native))
            except CaptureError as error:
                errors += [RowError(position, "bad_shape", str(error)) for position in message]
        if not left:
            return tables, errors, []
        used = {error.place for error in errors}.union(*(it.place.tolist() for it in tables))
        return tables, errors, [position for position in left if position not in used]


def key_limit_passed(keys: Sequence[str]) -> str | None:
    """The reason to refuse a row with these keys, if they are too many or too long."""
    passed = len(keys) > 2 * limits.KPIS or max(map(len, keys), default=0) > limits.ID_LENGTH
    return _KEY_LIMITS if passed else None


def _by_shape(
    payloads: Sequence[Any], positions: Sequence[int], errors: list[RowError]
) -> Iterator[tuple]:
    """Groups the messages' rows by their format and keys. Adds to `errors`."""
    shapes: dict[tuple, list[tuple]] = defaultdict(list)
    for position in positions:
        most, order = len(shapes) + _MOST_SHAPES, 0
        try:
            for part in _parts(payloads[position]):
                try:
                    kind, rows = _rows(part, payloads[position])
                except MessageError as error:  # the other parts are still read
                    errors.append(RowError(position, *error.args))
                    continue
                for row in rows:
                    if len(shapes) > most:
                        raise MessageError("too_large", "its rows have too many sets of keys")
                    shapes[kind, *row].append((position, order := order + 1, *row.values()))
        except MessageError as error:
            errors.append(RowError(position, *error.args))
    for (kind, *keys), shaped in shapes.items():
        message, orders, *fields = zip(*shaped, strict=True)
        if detail := key_limit_passed(keys):
            errors += [RowError(position, "too_large", detail) for position in message]
        elif (columns := kind.corrected(dict(zip(keys, fields, strict=True)))) is not None:
            yield kind, columns, np.array(message), np.array(orders)


def _parts(payload: Any) -> list[Any]:
    """The JSON values in a message, or its lines of text."""
    if payload is None:
        raise MessageError("tombstone", "it has no value")
    if type(payload) is dict:
        return [payload]
    if len(payload) > limits.MESSAGE_BYTES:
        raise MessageError(
            "too_large", f"it is larger than the limit of {limits.MESSAGE_BYTES:,} bytes"
        )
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
