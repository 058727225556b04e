"""CSV and its kin. DuckDB parses each stretch of text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ranwatch import limits
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.header import ANNOTATIONS, Header, find_header, rows_of
from ranwatch.capture.raw import RawTable
from ranwatch.capture.source import COMMENT, HEADER, SAMPLE_ROWS, TITLE
from ranwatch.codecs import names
from ranwatch.errors import CaptureError

_DIALECT = """quote = '"', escape = '"', header = false, auto_detect = false, null_padding = true,
    nullstr = chr(1), strict_mode = false, parallel = false, hive_partitioning = false,
    max_line_size = 15_000_000, buffer_size = 16_000_000"""
_FAULT, _LINES = " fault", " lines"  # no column's name starts with a space
_FAULTS = ["", "empty", COMMENT, "fewer fields than the header", "more fields than the header"]
_FAULTS.append("a quote is not closed")


def read(pieces: Iterable[str], builder: CaptureBuilder) -> None:
    stretches = _whole_rows(pieces)
    first = next(stretches, "")
    header, source = find_header(first), builder.source
    separator = header.separator
    source.format = source.format or {",": "CSV", "\t": "TSV"}.get(
        separator, f'CSV by "{separator}"'
    )
    *above, _, first = first.split("\n", header.line)
    for line, text in enumerate(above, 1):
        if text.strip(f" {separator}") and not text.startswith(ANNOTATIONS):
            source.skip(TITLE, line)
    section, line = _Section(header, first, builder), header.line + 1
    for text in chain([first], stretches):
        while text:
            rows, other, text = section.until_other_header(text, line)
            line = section.read(rows, line)
            if other:
                section, line = _Section(other, text, builder), line + 1


def _whole_rows(pieces: Iterable[str]) -> Iterator[str]:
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


class _Section:
    """The rows under one header. Joined files and InfluxDB's exports have several."""

    def __init__(self, header: Header, body: str, builder: CaptureBuilder) -> None:
        self._header, self._builder = header, builder
        indexes: dict[str, int] = {}
        for at, name in enumerate(header.names):
            if names.key(name):
                indexes[f"{name} #{at + 1}" if name in indexes else name] = at
            else:
                builder.left_out.setdefault(f"column {at + 1}", "no name")
        self._needed = max(indexes.values()) + 1
        rows = rows_of(body[: 2**19].split("\n", SAMPLE_ROWS)[:-1], header.separator)
        rows = [row for row in rows if len(row) >= self._needed]
        sample = {name: [row[at] for row in rows] for name, at in indexes.items()}
        columns = {name: f"c{at}" for name, at in indexes.items()}
        self._raw = RawTable(builder, columns, sample, header.separator)
        mark = re.escape([*self._raw.layout.time, *indexes][0])
        self._header_word = re.compile(rf'{mark}(?=[\s"{header.separator}])')

    def until_other_header(self, text: str, line: int) -> tuple[str, Header | None, str]:
        """The text before a header with other columns, that header, and the text after it."""
        ours = list(filter(None, map(names.key, self._header.names)))
        kept, done, end = [], 0, 0
        for found in self._header_word.finditer(text):
            if found.start() < end:
                continue
            start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.start())
            [row] = rows_of([text[start:end].lstrip("\ufeff%# ")], self._header.separator)
            theirs = list(filter(None, map(names.key, row)))
            if 2 * len(set(ours) & set(theirs)) <= min(len(ours), len(theirs)):
                continue
            kept.append(text[done:start])
            line, done = line + kept[-1].count("\n"), end
            if list(map(names.key, row[: self._needed])) + theirs != [
                *map(names.key, self._header.names[: self._needed]),
                *ours,
            ]:
                other = Header(self._header.separator, [name.strip() for name in row], line)
                return "".join(kept), other, text[end + 1 :]
            self._builder.source.skip(HEADER, line)
        return "".join([*kept, text[done:]]), None, ""

    def read(self, text: str, first_line: int) -> int:
        """Gives the number of the next line."""
        count, store = text.count("\n"), self._builder.store
        if not text.strip():
            return first_line + count
        separator = self._header.separator
        if separator == " ":
            text, separator = re.sub(r"(?m)^ +| +$", "", text), "\t"
            text = re.sub(r'("[^"\n]*")| +', lambda found: found[1] or "\t", text)
        if '"' in text and f"{separator} " in text:  # or the quote would be part of the field
            text = re.sub(rf'([{separator}]) +"', r'\1"', text)
        if "\n\n" in text or text[0] == "\n":  # DuckDB would not count an empty line
            text = re.sub(r"(?m)^\n", f"{separator}\n", text)
        path = store.folder / "rows.csv"
        path.write_bytes(text.encode())
        columns = [f"c{at}" for at in range(len(self._header.names) + 2)]
        literal, types = str(path).replace("'", "''"), dict.fromkeys(columns, "VARCHAR")
        found = self._raw.fetch(
            f"read_csv('{literal}', sep = '{separator}', columns = {types}, {_DIALECT})",
            **{_FAULT: self._fault(columns, separator)},
            **{_LINES: f"len(split(concat({', '.join(columns)}), chr(10)))"} if '"' in text else {},
        )
        path.unlink()
        faults = found[_FAULT]
        lines = found.get(_LINES, np.ones(len(faults), np.int64))  # that each row takes
        starts = first_line + np.cumsum(lines) - lines
        for row in np.flatnonzero(faults > 1).tolist():
            self._builder.source.skip(_FAULTS[faults[row]], starts[row], int(lines[row]))
        self._raw.add(found, starts, faults == 0 if faults.any() else slice(None))
        return first_line + count

    def _fault(self, columns: list[str], separator: str) -> str:
        """SQL for a row's index in `_FAULTS`."""
        last, whole = columns[self._needed - 1], f"concat({', '.join(columns)})"
        short, long = f"{last} IS NULL", f"trim(concat({columns[-2]}, {columns[-1]})) != ''"
        return f"""CASE
            WHEN ({short} OR {last} < '!') AND trim({whole}) = '' THEN 1
            WHEN c0 ^@ '#' AND ({short} OR {long} OR c0 IN {ANNOTATIONS}) THEN 2
            WHEN {short} THEN 3
            WHEN {columns[-2]} IS NOT NULL AND {long} THEN 4
            WHEN contains({last}, chr(10)) AND contains({last}, '{separator}') THEN 5
            ELSE 0 END"""
