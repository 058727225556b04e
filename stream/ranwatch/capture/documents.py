"""Files of messages, JSON or line protocol, as blocks of columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import not_
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from ranwatch import limits
from ranwatch.capture.blocks import OTHER_MESSAGE, Block, Choose, Source, objects
from ranwatch.codecs.feeds import messages, telegraf
from ranwatch.codecs.feeds.srsran import Row
from ranwatch.codecs.layout import DECLARED, NOT_ASKED_FOR, Layout
from ranwatch.codecs.typed import closed_struct
from ranwatch.errors import CaptureError

_ROWS_AT_ONCE = 16384
_SLICE = 2**20  # characters: decoded, they take ten times as much memory
_DECODER = msgspec.json.Decoder()
_SCALARS = {str, int, float, bool, type(None)}


def read_json(pieces: Iterable[str], source: Source, choose: Choose) -> Iterator[Block]:
    def rows(numbered: Iterable[Any]) -> Iterator[tuple[int, list[Row]]]:
        for line, message in numbered:
            try:
                if message is None:
                    raise ValueError("not valid JSON")
                name, found = messages.rows_of(message)
                for row in found:
                    if not isinstance(row.get("kpis") or {}, dict):
                        raise ValueError('"kpis" is not an object')
            except ValueError as error:
                source.skip(str(error), line)
                continue
            if found:
                source.format = source.format or name
            yield line, found

    def choose_with_earlier(header: Sequence[str]) -> Layout:
        """An odd line or two after a regular stretch may lack the time, an id or the label."""
        header = list(dict.fromkeys([*earlier, *header]))
        earlier.clear()
        return choose(header)

    earlier: list[str] = []
    for kind, group in groupby(_messages(pieces, choose), type):
        if kind is Block:
            source.format = source.format or messages.NATIVE
            for block in group:
                earlier[:] = block.columns
                yield block
        else:
            yield from _blocks(rows(group), source, choose_with_earlier)


def read_line_protocol(texts: Iterable[str], source: Source, choose: Choose) -> Iterator[Block]:
    def rows() -> Iterator[tuple[int, list[Row]]]:
        for line, text in enumerate(chain.from_iterable(t[:-1].split("\n") for t in texts), 1):
            try:
                if text.strip():
                    yield line, telegraf.from_line(text)
            except ValueError:
                source.skip("not line protocol", line)

    source.format = "Influx line protocol"
    return _blocks(rows(), source, choose)


def _messages(pieces: Iterable[str], choose: Choose) -> Iterator[Any]:
    """Each message with its line, or one Block for a stretch of regular native records."""
    splitter = messages.Splitter()
    for piece in pieces:
        for start in range(0, len(piece), _SLICE):
            text = piece[start : start + _SLICE]
            lines, _, rest = (splitter.rest + text).rpartition("\n")
            numbers = range(splitter.line, splitter.line + lines.count("\n") + 1)
            # A short stretch is not worth a type of its own.
            natives = len(text) == _SLICE and _natives(lines, numbers, choose)
            if found := natives or _objects(lines, numbers):
                yield from found
                splitter.rest, splitter.line = rest, numbers.stop
            else:
                yield from splitter.feed(text)
    yield from splitter.feed("", last=True)


def _objects(lines: str, numbers: range) -> Iterable[tuple[int, Any]]:
    """Nothing unless there is one message a line, which msgspec reads fastest."""
    try:
        found = _DECODER.decode_lines(lines)
    except (ValueError, RecursionError):
        return []
    regular = len(found) == len(numbers) and list not in map(type, found)
    return zip(numbers, found, strict=True) if regular else []


def _natives(lines: str, numbers: range, choose: Choose) -> list[Block]:
    """Nothing unless each line is a native record with the keys of the first, and numbers."""
    try:
        first = _DECODER.decode(lines.partition("\n")[0])
        kpis, keys = _keys([first["kpis"]]), [key for key in _keys([first]) if key != "kpis"]
        declaring = closed_struct(dict.fromkeys(kpis, float | None))
        record = closed_struct(dict.fromkeys(keys, Any) | {"kpis": declaring})
        found = msgspec.json.Decoder(record).decode_lines(lines)
    except (ValueError, TypeError, KeyError, RecursionError):
        return []
    if len(found) != len(numbers) or not kpis:
        return []
    *fields, declared = zip(*map(astuple, found), strict=True)
    values = np.fromiter(chain.from_iterable(map(astuple, declared)), float)
    columns = {DECLARED + kpi: values[at :: len(kpis)] for at, kpi in enumerate(kpis)}
    layout = choose(list(dict.fromkeys([*keys, *columns])))
    for key, column in zip(keys, fields, strict=True):
        columns[key] = _column(column, text=key in (*layout.cell, *layout.ue))
    return [Block(layout, columns, np.array(numbers), heartbeat=np.zeros(len(found), bool))]


def _blocks(
    found: Iterable[tuple[int, list[Row]]], source: Source, choose: Choose
) -> Iterator[Block]:
    rows: list[Row] = []
    lines: list[int] = []
    for line, more in found:
        if not more:
            source.skip(OTHER_MESSAGE, line)
        rows += more
        lines += [line] * len(more)
        if len(rows) >= _ROWS_AT_ONCE:
            yield _block(rows, lines, choose)
            rows, lines = [], []
    if rows:
        yield _block(rows, lines, choose)


def _block(rows: list[Row], lines: list[int], choose: Choose) -> Block:
    declared = [row.get("kpis") or {} for row in rows]
    keys = [key for key in _keys(rows) if key != "kpis"]
    layout = choose(list(dict.fromkeys(keys + [DECLARED + key for key in _keys(declared)])))
    ids = {*layout.cell, *layout.ue}
    columns = {}
    for name in filter(None, {*ids, *layout.time, *layout.kpis, layout.label}):
        key = name if name in keys else name.removeprefix(DECLARED)
        fields = [row.get(key) for row in (rows if key == name else declared)]
        columns[name] = _column(fields, text=name in ids)
    reported = {*layout.kpis, *(c for c, why in layout.left_out.items() if why == NOT_ASKED_FOR)}
    heartbeat = np.fromiter(map(not_, declared), bool, len(rows))
    for at in np.flatnonzero(heartbeat).tolist():
        row = rows[at]
        heartbeat[at] = reported.isdisjoint(row) and all(row.get(it) is None for it in layout.ue)
    return Block(layout, columns, np.array(lines), heartbeat=heartbeat)


def _keys(rows: list[Row]) -> list[str]:
    keys = list(dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, rows)))))
    if len(keys) > 8 * limits.KPIS:
        raise CaptureError(
            f"it has {len(keys):,} different keys; the limit is {8 * limits.KPIS:,}."
        )
    return keys


def _column(fields: Sequence[Any], *, text: bool) -> np.ndarray:
    kinds = set(map(type, fields))
    if not kinds <= _SCALARS:
        return objects([it if type(it) in _SCALARS else "(a list or an object)" for it in fields])
    if not text and str not in kinds:
        try:
            return np.array(fields, float)
        except OverflowError:
            pass
    return objects(fields)
