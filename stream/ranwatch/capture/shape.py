"""Finds a delimited file's separator, header and decimal mark, from its first lines."""

import csv
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ranwatch import limits
from ranwatch.codecs import names, values
from ranwatch.errors import CaptureError

SAMPLE_LINES = 200
_MOST_COLUMNS = 8 * limits.KPIS
_FIGURE = re.compile(r"[\W\d]+$|.{0,40}\d[:.-]\d\d[:.-]\d\d")
# A number in which the mark can only be decimal: 1,5 and 0,125, but not 1,250.
_DECIMAL = {
    mark: re.compile(
        rf"-?(?:(?:0|\d{{4,}})[{mark}]\d+|[\d{other}]+[{mark}](?:\d\d?|\d{{4,}}))"
        r"([eE][-+]?\d+)? ?%?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True, slots=True)
class Shape:
    separator: str
    header: list[str]
    header_line: int  # from 1
    width: int  # of most rows, which may end in a separator more or fewer than the header does
    decimal: str


def csv_rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def shape_of(text: str) -> Shape:
    """The header is the row with the most names, under the separator that gives the most."""
    sample = text[: 2**20].split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    lines = [line[: csv.field_size_limit()] for line in sample]
    found: list[tuple] = []
    for separator in ",;\t| ":
        if (separator == " " and found) or (separator != " " and separator not in "".join(lines)):
            continue
        rows: list[list[str]] = [next(csv_rows([line], separator), []) for line in lines]
        figures = _figures(rows)
        widths = [len(row) for row, count in zip(rows, figures, strict=True) if count]
        width = statistics.mode(widths) if widths else max(map(len, rows))
        named = [
            sum(map(bool, row)) - 2 * count if len(row) <= 2 * width else 0
            for row, count in zip(rows, figures, strict=True)
        ]
        at = named.index(max(named))
        if (score := min(named[at], width)) >= 2 or (score == 1 == width and separator == " "):
            found.append((score, -len(found), separator, rows[at:], at + 1, width))
    if not found or not any(map(names.key, max(found)[3][0][:_MOST_COLUMNS])):
        raise CaptureError("it has no header. Its first row must name the columns.")
    _, _, separator, (header, *body), line, width = max(found)
    if len(header) > _MOST_COLUMNS:
        raise CaptureError(f"it has {len(header):,} columns; the limit is {_MOST_COLUMNS:,}.")
    header = [name.strip() for name in header]
    return Shape(separator, header, line, width, _decimal_mark(body, separator))


def _figures(rows: list[list[str]]) -> list[int]:
    """How many of each row's fields are figures. Once the data has plainly begun, all count."""
    counts, run = [], 0
    for row in rows:
        counts.append(len(row) if run > 5 else sum(map(_is_figure, row[:_MOST_COLUMNS])))
        if row:
            run = run + 1 if 2 * counts[-1] > len(row) else 0
    return counts


def _is_figure(field: str) -> bool:
    """A number, a date or a time: what no column is named."""
    return any(map(str.isdigit, field[:40])) and bool(_FIGURE.match(field) or values.number(field))


def _decimal_mark(body: list[list[str]], separator: str) -> str:
    if not any("," in "".join(row) for row in body):
        return "."
    fields = [field.strip()[:80] for row in body for field in row]
    points, commas = (len(list(filter(_DECIMAL[mark].fullmatch, fields))) for mark in ".,")
    return "," if commas > points or (commas == points and separator == ";") else "."
