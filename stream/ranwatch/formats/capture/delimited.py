"""CSV and its kin. DuckDB reads each regular stretch; `csv` reads the rest, row by row."""

import csv
import io
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.errors import CaptureError
from ranwatch.formats import names, values
from ranwatch.formats.capture import database
from ranwatch.formats.capture.blocks import COMMENT, HEADER, TITLE, Block, Choose, Source, objects

_SAMPLE_LINES = 200
WORTH_DUCKDB = 2**20  # characters
_MOST_COLUMNS = 8 * limits.KPIS
_FIGURE = re.compile(r"[\W\d]+$|.{0,40}\d[:.-]\d\d[:.-]\d\d")
_NULLS = tuple(word for word in values.MISSING if word != "None")  # which is also a label
_DECIMAL = r"-?(?:(?:0|\d{4,})%s\d+|[\d%s]+%s(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)? ?%%?"


@dataclass(frozen=True, slots=True)
class Shape:
    separator: str
    header: list[str]
    header_line: int  # from 1
    width: int  # of most rows, which may have a separator more or fewer at the end than the header
    decimal: str


def read(pieces: Iterable[str], source: Source, choose: Choose) -> Iterator[Block]:
    stretches = whole_lines(pieces)
    first = next(stretches, "")
    shape = _shape(first)
    source.format = {",": "CSV", "\t": "TSV"}.get(shape.separator, f'CSV by "{shape.separator}"')
    *above, _, first = first.split("\n", shape.header_line)
    for line, text in enumerate(above, 1):
        if text.strip(f" {shape.separator}"):
            source.skip(TITLE, line)
    reader = _Reader(shape, source, choose)
    line = shape.header_line + 1
    for text in chain([first], stretches):
        count = text.count("\n")
        block = reader.quickly(text, line, count) if len(text) >= WORTH_DUCKDB else None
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


def _rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _shape(text: str) -> Shape:
    """The header is the row with the most names, under the separator that gives the most."""
    lines = text[: 2**20].split("\n")[:_SAMPLE_LINES]
    found: list[tuple] = []
    for separator in ",;\t| ":
        if separator == " " and found:
            break
        rows: list[list[str]] = [next(_rows([line[: 2**17]], separator), []) for line in lines]
        numeric = [sum(map(_is_figure, row[:_MOST_COLUMNS])) for row in rows]
        widths = [len(row) for row, count in zip(rows, numeric, strict=True) if count]
        width = statistics.mode(widths) if widths else max(map(len, rows))
        named = [
            sum(map(bool, row)) - 2 * count if len(row) <= 2 * width else 0
            for row, count in zip(rows, numeric, strict=True)
        ]
        at = named.index(max(named))
        if (score := min(named[at], width)) >= 2 or (score == 1 == width and separator == " "):
            found.append((score, -len(found), separator, rows[at:], at + 1, width))
    if not found:
        raise CaptureError("it has no header. Its first row must name the columns.")
    _, _, separator, (header, *body), line, width = max(found)
    if len(header) > _MOST_COLUMNS:
        raise CaptureError(f"it has {len(header):,} columns; the limit is {_MOST_COLUMNS:,}.")
    fields = [field.strip() for row in body for field in row]
    commas = sum(bool(re.fullmatch(_DECIMAL % (",", ".", ","), field)) for field in fields)
    points = sum(bool(re.fullmatch(_DECIMAL % (r"\.", ",", r"\."), field)) for field in fields)
    unsure = commas == points and separator != "," and any("," in field for field in fields)
    decimal = "," if commas > points or (unsure and separator == ";") else "."
    return Shape(separator, [name.strip() for name in header], line, width, decimal)


def _is_figure(field: str) -> bool:
    """A number, a date or a time: what no column is named."""
    return any(map(str.isdigit, field[:40])) and bool(_FIGURE.match(field) or values.number(field))


class _Reader:
    def __init__(self, shape: Shape, source: Source, choose: Choose) -> None:
        self._shape, self._source = shape, source
        named = [(name, at) for at, name in enumerate(shape.header) if names.key(name)]
        if not named:
            raise CaptureError("it has no header. Its first row must name the columns.")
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
        reader = _rows(io.StringIO(text), self._shape.separator)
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
        """None unless every line is one row, of the types that the first rows have."""
        shape = self._shape
        sample = list(_rows(text[: 2**16].split("\n")[:-1][:_SAMPLE_LINES], shape.separator))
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
        if fetched is None or any(len(column) != count for column in fetched):
            return None
        columns = dict(zip(self._places, map(database.unmasked, fetched), strict=True))
        return Block(self._layout, columns, first_line + np.arange(count), shape.decimal)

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
