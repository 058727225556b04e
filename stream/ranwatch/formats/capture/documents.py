"""Files of messages, JSON or line protocol, as blocks of columns."""

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import not_
from typing import Any

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.errors import CaptureError
from ranwatch.formats.capture.blocks import OTHER_MESSAGE, Block, Choose, Source, objects
from ranwatch.formats.feeds import messages, telegraf
from ranwatch.formats.feeds.srsran import Row
from ranwatch.formats.layout import DECLARED, NOT_ASKED_FOR

_ROWS_AT_ONCE = 16384
_SLICE = 2**20  # characters: decoded, they take ten times as much memory
_DECODER = msgspec.json.Decoder()
_SCALARS = {str, int, float, bool, type(None)}


def read_json(pieces: Iterable[str], source: Source, choose: Choose) -> Iterator[Block]:
    def rows() -> Iterator[tuple[int, list[Row]]]:
        for line, message in _messages(pieces):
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

    return _blocks(rows(), source, choose)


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


def _messages(pieces: Iterable[str]) -> Iterator[tuple[int, Any]]:
    splitter = messages.Splitter()
    for piece in pieces:
        for start in range(0, len(piece), _SLICE):
            text = piece[start : start + _SLICE]
            lines, _, rest = (splitter.rest + text).rpartition("\n")
            try:  # one object a line is the usual, and msgspec reads that fastest
                found = _DECODER.decode_lines(lines)
            except (ValueError, RecursionError):
                found = []
            if len(found) == lines.count("\n") + 1 and list not in map(type, found):
                yield from enumerate(found, splitter.line)
                splitter.rest, splitter.line = rest, splitter.line + len(found)
            else:
                yield from splitter.feed(text)
    yield from splitter.feed("", last=True)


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


def _column(fields: list[Any], *, text: bool) -> np.ndarray:
    kinds = set(map(type, fields))
    if not kinds <= _SCALARS:
        return objects([it if type(it) in _SCALARS else "(a list or an object)" for it in fields])
    if not text and str not in kinds:
        try:
            return np.array(fields, float)
        except OverflowError:
            pass
    return objects(fields)
