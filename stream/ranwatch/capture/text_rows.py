"""Rows of text from CSV or a sheet: skips those with no data, and makes columns of the rest."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from ranwatch.capture import columnar, header
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import COMMENT, HEADER, SAMPLE_ROWS, TITLE
from ranwatch.capture.table_reader import FIELDS_AT_ONCE, TableReader
from ranwatch.codecs import columns, names, vocabulary

BLOCK_ROWS = 250  # to give at once: few enough to stay in the processor's cache
OPEN_QUOTE = "a quote is not closed"
# A column waits as one string, which is much cheaper than a list. No field holds this character.
_JOINT = "\r"
_NUMBERS = msgspec.json.Decoder(list[float | None])
_MISSING = re.compile(r"([\[,])(?:nan|NaN)?(?=[,\]])")


class RowReader:
    """Joined files and InfluxDB's exports have more headers below the first."""

    def __init__(self, top: list[list[str]], separator: str, builder: CaptureBuilder) -> None:
        """`top` has the rows down to the header."""
        self._separator, self._builder = separator, builder
        for line, row in enumerate(top[:-1], 1):
            if "".join(row).strip() and not row[0].startswith(header.ANNOTATIONS):
                builder.source.skip(TITLE, line)
        self.section = _Section(top[-1], separator, builder)

    def add(self, lines: Sequence[int], rows: list[list[str]]) -> None:
        if self.section.is_plain(rows, texts := _joined(rows)):
            self.section.add(lines, texts)
            return
        kept: dict[int, list[str]] = {}
        for line, row in zip(lines, rows, strict=True):
            why = self.section.reason_to_skip(row)
            other = _Section(row, self._separator, self._builder) if why == HEADER else None
            if why is None:
                kept[line] = row
            elif other and other.keys != self.section.keys:
                self.section.add(list(kept), _joined(kept.values()))
                self.section.flush()
                self.section, kept = other, {}
            elif why:
                self._builder.source.skip(why, line, "".join(row).strip().count("\n") + 1)
        self.section.add(list(kept), _joined(kept.values()))


class _Section:
    """The rows under one header."""

    def __init__(self, row: list[str], separator: str, builder: CaptureBuilder) -> None:
        row = row[1:] if separator == " " and row[0] == "#" else row
        self._separator, self._builder, self._width = separator, builder, len(row)
        self._indexes: dict[str, int] = {}
        for at, name in enumerate(it.strip().lstrip('\ufeff"').removesuffix('"') for it in row):
            if names.key(name):
                self._indexes[f"{name} #{at + 1}" if name in self._indexes else name] = at
            else:
                builder.left_out.setdefault(f"column {at + 1}", "no name")
        self.keys = {names.key(name): at for name, at in self._indexes.items()}
        self._needed = max(self._indexes.values(), default=0) + 1
        # A name that any later header also has.
        self._word = [*names.best(self._indexes, vocabulary.TIME), *self._indexes][0]
        self._reader: TableReader | None = None
        self._with_words: set[str] = set()  # the columns of numbers that have other text too
        self._lines: list[int] = []
        self._blocks: list[list[str]] = []

    def is_plain(self, rows: list[list[str]], texts: list[str]) -> bool:
        """A quick test. If it passes, no row has a reason to be skipped."""
        if len(texts) < self._needed or max(map(len, rows)) > self._width or "#" in texts[0]:
            return False
        if 2 * _JOINT in f"{_JOINT}{texts[self._indexes[self._word]]}{_JOINT}":  # an empty row?
            return False
        return "\n" not in texts[-1] and self._word not in "".join(texts)

    def reason_to_skip(self, row: list[str]) -> str | None:
        """None for a row of data, and "" for an empty one."""
        if not (text := "".join(row).strip()):
            return ""
        if self._word in text:
            theirs = set(map(names.key, row)) - {""}
            if 2 * len(theirs & self.keys.keys()) > min(len(theirs), len(self.keys)):
                return HEADER
        is_short, is_long = len(row) < self._needed, "".join(row[self._width :]).strip()
        if row[0].startswith("#") and (is_short or is_long or row[0] in header.ANNOTATIONS):
            return COMMENT
        if is_short or is_long:
            return f"{'fewer' if is_short else 'more'} fields than the header"
        return OPEN_QUOTE if "\n" in row[-1] and self._separator in row[-1] else None

    def add_if_regular(self, text: str, lines: range) -> bool:
        """DuckDB reads the later parts of a large table faster, if each line is a plain row."""
        reader, separator = self._reader, self._separator
        if not reader or not (reader.mark or separator == ","):
            return False
        if not (numbers := reader.numeric - self._with_words):  # by which a header is noticed
            return False
        if separator == " " or ('"' in text and f'{separator} "' in text):
            return False
        wanted = {name: self._indexes[name] for name in (*reader.used, self._word)}
        found = columnar.of_csv(text, separator, reader.mark or ".", self._width, wanted, numbers)
        if found is None or len(times := found[self._word]) != len(lines):
            return False
        if np.isnan(times).any() if self._word in numbers else {"", self._word} & set(times):
            return False  # an empty row, or a header
        self.flush()
        reader.learn_mark((it, found[it]) for it in self._with_words if "," in "".join(found[it]))
        reader.add(found, np.arange(lines.start, lines.stop))
        return True

    def add(self, lines: Sequence[int], texts: list[str]) -> None:
        self._lines += lines
        self._blocks += [texts] if lines else []
        if len(self._lines) * self._needed >= FIELDS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if self._reader and not self._lines:
            return
        blocks, size = self._blocks, min(len(self._lines), SAMPLE_ROWS)
        text = {name: _JOINT.join([it[at] for it in blocks]) for name, at in self._indexes.items()}
        if not self._reader:
            sample = {name: it.split(_JOINT, size)[:size] for name, it in text.items()}
            self._reader = TableReader(self._builder, sample, self._separator)
        reader, found = self._reader, {}
        marks = "," if self._separator == "," else ",."  # among commas, a point is always decimal
        marked = [it for it in reader.used if any(mark in text[it] for mark in marks)]
        reader.learn_mark((it, text[it].split(_JOINT)) for it in marked if it in reader.numeric)
        for name in reader.used:
            numbers = _numbers(text[name], reader.mark) if name in reader.numeric else None
            found[name] = text[name].split(_JOINT) if numbers is None else numbers
        self._with_words |= {name for name in reader.numeric if isinstance(found[name], list)}
        reader.add(found, np.array(self._lines, np.int64))
        self._lines, self._blocks = [], []


def _joined(rows: Iterable[list[str]]) -> list[str]:
    """Each column that all the rows have."""
    return list(map(_JOINT.join, zip(*rows, strict=False)))


def _numbers(text: str, mark: str | None) -> np.ndarray | None:
    """A column of plain numbers and empty fields, by the quickest parser that we have: JSON's."""
    text = text.replace(".", "?").replace(",", ".") if mark == "," else text.replace(",", "?")
    text = f"[{text.replace(_JOINT, ',') or 'null'}]"
    with suppress(msgspec.DecodeError):
        return columns.floats(_NUMBERS.decode(text))
    with suppress(msgspec.DecodeError):
        return columns.floats(_NUMBERS.decode(_MISSING.sub(r"\1null", text)))
    return None
