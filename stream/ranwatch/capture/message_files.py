"""Cuts a file of JSON or line protocol into messages, which are then parsed as a topic's are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import COMMENT, OTHER_MESSAGE
from ranwatch.codecs.messages import MessageParser
from ranwatch.codecs.splitter import Splitter

_MESSAGES_AT_ONCE = 16384


def read(pieces: Iterable[str], builder: CaptureBuilder) -> None:
    parser, source = MessageParser(builder.choose), builder.source
    keys: dict[str, Any] = {}
    for lines, payloads in _batches(pieces):
        batch = parser.parse(payloads)
        for place, _, detail, _ in batch.errors:
            is_comment = isinstance(text := payloads[place], bytes) and text.startswith(b"#")
            source.skip(COMMENT if is_comment else detail, lines[place])
        if batch.ignored:
            source.skip(OTHER_MESSAGE, lines[min(batch.ignored)], len(batch.ignored))
        for table in batch.tables:  # messages may share a line: the order keeps their position
            keys |= dict.fromkeys(table.columns)
            table.order, table.place = table.order + (table.place << 32), lines[table.place]
        builder.add(batch.tables)
    if keys:
        builder.chooser.check_flags(list(keys))


def _batches(pieces: Iterable[str]) -> Iterator[tuple[np.ndarray, Sequence[Any]]]:
    """Messages, and the line on which each starts."""
    splitter = Splitter()
    for piece in chain(pieces, [None]):
        text = "\n" if piece is None else piece
        if not splitter.rest and (payloads := _lines(text)):
            lines = splitter.line + np.arange(len(payloads))
            splitter.line += len(payloads)
            for at in range(0, len(payloads), _MESSAGES_AT_ONCE):
                yield lines[at : at + _MESSAGES_AT_ONCE], payloads[at : at + _MESSAGES_AT_ONCE]
        elif found := list(splitter.feed(text, last=piece is None)):
            payloads = [it if isinstance(it, dict) else it.encode() for _, it in found]
            yield np.array([line for line, _ in found]), payloads


def _lines(text: str) -> list[Any]:
    """The lines, if each is one message. That is the usual case, and the quickest."""
    lines = text.encode().split(b"\n")
    if lines.pop() or not lines or not all(lines) or lines[-1].count(b"{") > lines[-1].count(b"}"):
        return []
    return lines if bytes(set(map(itemgetter(0), lines))).replace(b"{", b"a").isalpha() else []
