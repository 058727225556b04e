"""Parses a batch of messages into tables, one for each set of keys. Topics and files share it."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.codecs import formats, telegraf, typed
from ranwatch.codecs.formats import Format, Row
from ranwatch.codecs.layout import Layout
from ranwatch.codecs.splitter import Splitter
from ranwatch.codecs.tables import Fault, Table
from ranwatch.errors import CaptureError

_DECODER = msgspec.json.Decoder()
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_MOST_SHAPES = 1000  # in one message, since each costs as much as a hundred rows
_KEY_LIMITS = f"the limits are {2 * limits.KPIS} keys, of {limits.ID_LENGTH} characters"
_BATCHES_BETWEEN_SAMPLES = 100


class _Malformed(Exception):
    """Its arguments are the cause and the detail."""


class MessageParser:
    """What it has parsed before changes its speed, and never its result."""

    def __init__(self, choose: Callable[[Mapping[str, Any], bool], Layout]) -> None:
        """`choose` is given a table's columns, and whether its messages are native."""
        self._choose = choose
        self._native: typed.NativeParser | None = None
        self._until_sample = 0

    def parse(self, payloads: Sequence[Any]) -> tuple[list[Table], list[Fault], Sequence[int]]:
        """The tables, the faults, and the positions of the messages that gave neither.

        A payload is bytes, an object that `Splitter` has parsed, or None for a tombstone.
        """
        found: list[tuple] = []  # a format, columns, and each row's message and order
        left: Sequence[int] = range(len(payloads))
        if self._until_sample <= 0:
            self._native, self._until_sample = typed.parser_for(payloads), _BATCHES_BETWEEN_SAMPLES
        longest = max(map(len, filter(None, payloads)), default=0) if self._native else 0
        if self._native and longest <= limits.MESSAGE_BYTES:
            columns, message, left = self._native.parse(payloads)
            found.append((formats.NATIVE, columns, message, np.arange(len(message))))
        self._until_sample -= _BATCHES_BETWEEN_SAMPLES if 16 * len(left) > len(payloads) else 1

        shapes, faults = _by_shape(payloads, left)
        for (kind, *keys), rows in shapes.items():
            positions, order, *fields = zip(*rows, strict=True)
            if detail := key_limit_passed(keys):
                faults += [Fault(position, "too_large", detail) for position in positions]
            elif (corrected := kind.corrected(dict(zip(keys, fields, strict=True)))) is not None:
                found.append((kind, corrected, np.array(positions), np.array(order)))
        tables, unused = [], set(left)
        for kind, columns, message, order in (it for it in found if len(it[2])):
            native = kind is formats.NATIVE
            try:
                layout = self._choose(columns, native)
                tables.append(Table(kind.name, layout, columns, message, order, native))
            except CaptureError as error:
                faults += [Fault(position, "bad_shape", str(error)) for position in message]
            unused.difference_update(message.tolist() if unused else ())
        return tables, faults, sorted(unused.difference(fault.place for fault in faults))


def key_limit_passed(keys: Sequence[str]) -> str | None:
    """The reason to refuse a row with these keys, if they are too many or too long."""
    passed = len(keys) > 2 * limits.KPIS or max(map(len, keys), default=0) > limits.ID_LENGTH
    return _KEY_LIMITS if passed else None


def _by_shape(payloads: Sequence[Any], positions: Sequence[int]) -> tuple[dict, list[Fault]]:
    """Rows by their format and keys, each as its position, its order and its fields."""
    shapes: dict[tuple, list[tuple]] = defaultdict(list)
    faults, order = [], 0
    for position in positions:
        known = len(shapes)
        try:
            parts = _parts(payloads[position])
        except _Malformed as error:
            faults.append(Fault(position, *error.args))
            continue
        for part in parts:
            try:
                kind, rows = _rows(part, payloads[position])
            except _Malformed as error:
                faults.append(Fault(position, *error.args))
                continue
            for row in rows:
                order += 1
                if len(shapes) - known > _MOST_SHAPES:
                    faults.append(
                        Fault(position, "too_large", "its rows have too many sets of keys")
                    )
                    break
                shapes[kind, *row].append((position, order, *row.values()))
    return shapes, faults


def _parts(payload: Any) -> list[Any]:
    """The JSON values in a message, or its lines of text."""
    if payload is None:
        raise _Malformed("tombstone", "it has no value")
    if type(payload) is dict:
        return [payload]
    if len(payload) > limits.MESSAGE_BYTES:
        raise _Malformed("too_large", f"the limit is {limits.MESSAGE_BYTES:,} bytes")
    try:
        if not payload[:1].isalpha():
            found = _DECODER.decode(payload)
            return found if type(found) is list else [found]
    except (ValueError, RecursionError):
        pass  # it may have a bare NaN, or objects back to back
    try:
        text = payload.removeprefix(BOM_UTF8).decode().strip()
    except UnicodeDecodeError as error:
        detail = formats.not_read(payload) or f"not UTF-8 at byte {error.start}"
        raise _Malformed("bad_encoding", detail) from None
    if text.startswith(("{", "[")):
        return [part for _, part in Splitter().feed(text, last=True)] or [""]
    return [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"] or [""]


def _rows(part: Any, payload: Any) -> tuple[Format, list[Row]]:
    if type(part) is dict:
        try:
            kind = formats.format_of(part)
            return kind, kind.rows(part)
        except formats.NotRead as error:
            raise _Malformed("bad_shape", str(error)) from None
        except (TypeError, LookupError, AttributeError, ValueError, OverflowError):
            raise _Malformed("bad_shape", f"not laid out as {kind.name} is") from None
    if type(part) is not str:
        raise _Malformed("bad_shape", "not a JSON object")
    try:
        return formats.LINE_PROTOCOL, [telegraf.from_line(part)]
    except ValueError:
        if _SURROGATE.search(part):
            raise _Malformed("bad_encoding", "it holds half of a surrogate pair") from None
        detail = formats.not_read(payload) or "not valid JSON or Influx line protocol"
        raise _Malformed("bad_syntax", detail) from None
