"""CSV and its kin. DuckDB reads each regular stretch; `csv` reads the rest, row by row."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.capture import database
from ranwatch.capture.blocks import COMMENT, HEADER, TITLE, Block, Choose, Source, objects
from ranwatch.capture.shape import SAMPLE_LINES, Shape, csv_rows, shape_of
from ranwatch.codecs import names, values
from ranwatch.errors import CaptureError

WORTH_DUCKDB = 2**20  # characters
_MOST_SHARING = 32  # past this, it is each query's own cost that counts
_NULLS = tuple(word for word in values.MISSING if word != "None")  # which is also a label


def read(pieces: Iterable[str], source: Source, choose: Choose, files: int) -> Iterator[Block]:
    """The `files` of a capture share the cost of starting DuckDB."""
    least = WORTH_DUCKDB / min(files, _MOST_SHARING)
    stretches = whole_lines(pieces)
    first = next(stretches, "")
    shape = shape_of(first)
    source.format = {",": "CSV", "\t": "TSV"}.get(shape.separator, f'CSV by "{shape.separator}"')
    *above, _, first = first.split("\n", shape.header_line)
    for line, text in enumerate(above, 1):
        if text.strip(f" {shape.separator}"):
            source.skip(TITLE, line)
    reader = _Reader(shape, source, choose)
    line = shape.header_line + 1
    for text in chain([first], stretches):
        count = text.count("\n")
        block = reader.quickly(text, line, count) if len(text) >= least else None
        yield block or reader.carefully(text, line)
        line += count


def whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, cut only at the ends of rows."""
    rest = ""
    for piece in pieces:
        text = rest + piece
        end = text.rfind("\n") + 1
        if '"' in text and text.count('"', 0, end) % 2:  # a quoted field may go on past that line
            end = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1 or end
            end = end if len(text) - end < limits.MESSAGE_BYTES else text.rfind("\n") + 1
        rest = text[end:]
        if len(rest) > limits.MESSAGE_BYTES:
            raise CaptureError(
                f"a line is longer than the limit of {limits.MESSAGE_BYTES:,} bytes."
            )
        if end:
            yield text[:end]
    if rest:
        yield rest.removesuffix("\n") + "\n"


class _Reader:
    def __init__(self, shape: Shape, source: Source, choose: Choose) -> None:
        self._shape, self._source = shape, source
        named = [(name, at) for at, name in enumerate(shape.header) if names.key(name)]
        self._places: dict[str, int] = {}
        for name, at in named:
            self._places[f"{name} #{at + 1}" if name in self._places else name] = at
        self._needed = named[-1][1] + 1
        self._layout = layout = choose(list(self._places))
        unnamed = [at + 1 for at, name in enumerate(shape.header) if not names.key(name)]
        layout.left_out.update({f"column {place}": "no name" for place in unnamed})
        self._texts = {*layout.cell, *layout.ue}
        used = {*self._texts, *layout.time, *layout.kpis, layout.label}
        self._places = {name: at for name, at in self._places.items() if name in used}
        self._database: Any = None
        self._nulls: tuple[str, ...] = ("",)

    def carefully(self, text: str, first_line: int) -> Block:
        rows, lines = [], []
        reader = csv_rows(io.StringIO(text), self._shape.separator)
        needed, widest = self._needed, len(self._shape.header)
        headings = set(filter(None, self._shape.header))
        done = 0  # lines
        try:
            for row in reader:
                line, taken, done = first_line + done, reader.line_num - done, reader.line_num
                if not any(map(str.strip, row)):
                    continue
                if len(row) < needed or (len(row) > widest and any(map(str.strip, row[widest:]))):
                    self._is_header(row, line)
                    fault = f"{'fewer' if len(row) < needed else 'more'} fields than the header"
                    self._source.skip(COMMENT if row[0].startswith("#") else fault, line, taken)
                elif row[needed - 1].strip() in headings and self._is_header(row, line):
                    self._source.skip(HEADER, line)
                else:
                    rows.append(row)
                    lines.append(line)
        except csv.Error as error:
            raise CaptureError(
                f"line {first_line + done:,}: {error}. Look for a quote left open."
            ) from None
        table = list(zip(*rows, strict=False)) or [()] * needed
        columns = {name: self._column(name, table[at]) for name, at in self._places.items()}
        return Block(self._layout, columns, np.array(lines, np.int64), self._shape.decimal)

    def _is_header(self, row: list[str], line: int) -> bool:
        ours, theirs = (
            list(map(names.key, it[: self._needed])) for it in (self._shape.header, row)
        )
        if ours != theirs and 2 * len(set(ours) & set(theirs)) > len(set(ours)):
            raise CaptureError(
                f"line {line:,} is a header with other columns, or another order, than the first.\n"
                "Give the parts as separate files."
            )
        return ours == theirs

    def _column(self, name: str, fields: tuple[str, ...]) -> np.ndarray:
        if name not in self._texts and self._shape.decimal == "." and "_" not in "".join(fields):
            try:
                return np.fromiter(map(float, fields), float, len(fields))
            except ValueError:
                pass
        return objects(fields)

    def quickly(self, text: str, first_line: int, count: int) -> Block | None:
        """None unless each line is one regular row, or plainly no row at all."""
        lines, separator = first_line + np.arange(count), self._shape.separator
        empty = separator * (self._shape.width - 1)  # how a spreadsheet writes an empty row
        dense = f"\n{empty}\n" not in text and not text.startswith((f"{empty}\n", "\n"))
        if block := dense and self._regular(text, lines):
            return block
        if '"' in text:
            return None
        texts, no_rows = text.split("\n")[:-1], {empty, separator.join(self._shape.header)}
        kept = np.fromiter(map(str.count, texts, repeat(separator)), int, count) >= self._needed - 1
        kept &= ~np.fromiter(map(no_rows.__contains__, texts), bool, count)
        block = (
            None
            if kept.all() or not kept.any()
            else self._regular("\n".join(compress(texts, kept)), lines[kept])
        )
        for at in np.flatnonzero(~kept).tolist() if block else ():
            if texts[at].strip(separator):
                self.carefully(texts[at], first_line + at)  # which says why it is skipped
        return block

    def _regular(self, text: str, lines: np.ndarray) -> Block | None:
        """None unless the rows have one width, and the types that the first of them have."""
        shape = self._shape
        sample = list(csv_rows(text[: 2**16].split("\n")[:-1][:SAMPLE_LINES], shape.separator))
        if shape.width < self._needed or any(len(row) != shape.width for row in sample):
            return None
        if '"' in text and ' "' in text:  # DuckDB would keep such quotes as part of the field
            return None
        plain = re.compile(rf"-?\d*[{shape.decimal}]?\d+(?:[eE][-+]?\d+)?|-?(?i:nan|inf)")
        types = dict.fromkeys(range(shape.width), "VARCHAR")
        for name, at in self._places.items():
            fields = {row[at] for row in sample}.difference(_NULLS)
            if name not in self._texts and all(map(plain.fullmatch, fields)):
                types[at] = "DOUBLE"
        fetched = self._fetch(text, {f"c{at}": kind for at, kind in types.items()})
        if fetched is None or any(len(column) != len(lines) for column in fetched):
            return None
        columns = dict(zip(self._places, map(database.unmasked, fetched), strict=True))
        return Block(self._layout, columns, lines, shape.decimal)

    def _fetch(self, text: str, types: dict[str, str]) -> list[np.ndarray] | None:
        import duckdb

        self._database = self._database or database.connect()
        query = (
            f"SELECT {', '.join(f'c{at}' for at in self._places.values())} FROM read_csv(?, "
            "sep = ?, decimal_separator = ?, columns = ?, nullstr = ?, auto_detect = false, "
            "header = false, hive_partitioning = false, quote = '\"', escape = '\"')"
        )
        with tempfile.TemporaryDirectory(prefix="ranwatch-") as folder:
            path = Path(folder, "rows.csv")
            path.write_bytes(text.encode())
            given = [str(path), self._shape.separator, self._shape.decimal, types]
            # Each spelling of "missing" slows every field, so they wait until a file needs them.
            for nulls in dict.fromkeys([self._nulls, _NULLS]):
                with suppress(duckdb.Error):
                    fetched = self._database.execute(query, [*given, list(nulls)]).fetchnumpy()
                    self._nulls = nulls
                    return list(fetched.values())
        return None
