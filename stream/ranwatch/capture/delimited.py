"""Cuts CSV with any separator into rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any

from ranwatch import limits
from ranwatch.capture import header
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.text_rows import BLOCK_ROWS, OPEN_QUOTE, RowReader
from ranwatch.errors import CaptureError

_LINE = re.compile(".*\n")

Block = tuple[Sequence[int], list[list[str]]]  # the line on which each row starts, and the rows


def read(pieces: Iterable[str], builder: CaptureBuilder) -> None:
    pieces = _whole_rows(iter(pieces))
    first = next(pieces)
    start = [it[0] for it in islice(_LINE.finditer(first), header.ROWS)]
    cut = [line[: csv.field_size_limit()] for line in start]
    separators = [it for it in header.SEPARATORS if it == " " or any(it in line for line in cut)]
    splits: dict = {it: [next(_reader([line], it), []) for line in cut] for it in separators}
    separator, top = header.find(splits)
    builder.source.format = {",": "CSV", "\t": "TSV"}.get(separator, f'CSV by "{separator}"')
    reader, line = RowReader(top, separator, builder), len(top) + 1
    for text in chain([first[sum(map(len, start[: len(top)])) :]], pieces):
        count = text.count("\n")
        if not reader.section.add_if_regular(text, range(line, line + count)):
            for lines, rows in _blocks(_reader(_LINE.findall(text), separator), line, builder):
                reader.add(lines, rows)
        line += count
    reader.section.flush()


def _whole_rows(pieces: Iterator[str]) -> Iterator[str]:
    """Joins a piece to the next if it seems to end inside a quoted field."""
    for piece in pieces:
        most = len(piece) + csv.field_size_limit()
        while piece.count('"') % 2 and len(piece) < most and (more := next(pieces, "")):
            piece += more
        if not piece.endswith("\n"):
            raise CaptureError(
                f"a line is longer than the limit of {limits.MESSAGE_BYTES:,} bytes."
            )
        yield piece


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":  # ns-3 puts a comment's mark before the header
        lines = (line.expandtabs(1).strip().removeprefix("% ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _blocks(reader: Any, first_line: int, builder: CaptureBuilder) -> Iterator[Block]:
    while True:
        line, rows = first_line + reader.line_num, list[list[str]]()
        with suppress(csv.Error):  # a field grew too long; the rows before it are kept
            rows.extend(islice(reader, BLOCK_ROWS))
        if (end := first_line + reader.line_num) == line:
            return
        starts: Sequence[int] = range(line, end + 1)
        if end - line > len(rows):
            starts = list(accumulate((1 + "".join(it).count("\n") for it in rows), initial=line))
            if starts[-1] < end:
                builder.source.skip(OPEN_QUOTE, starts[-1], end - starts[-1])
        yield starts[:-1], rows
