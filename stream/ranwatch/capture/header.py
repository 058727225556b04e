"""Finds the separator and the header in the first lines of a table, below any titles."""

import re
import statistics
from collections.abc import Mapping
from itertools import zip_longest

from ranwatch import limits
from ranwatch.codecs import formats, names, values, vocabulary
from ranwatch.errors import CaptureError

ANNOTATIONS = ("#group", "#datatype", "#default")  # above the header in InfluxDB's CSV
SEPARATORS = ",;\t| "
ROWS = 200  # in which the header is looked for
_MOST_COLUMNS = 8 * limits.KPIS
_FIGURE = re.compile(r"[\W\d]+$|.{0,40}\d[:.-]\d\d[:.-]\d\d")
_CLOCK = re.compile(r"\d:\d\d:\d\d")

Rows = list[list[str]]


def find(by_separator: Mapping[str, Rows]) -> tuple[str, Rows]:
    """The separator, and the rows down to the header, given the first rows as each splits them.

    The header is the row with the most names, under the separator that gives the most.
    """
    found = {
        separator: _header(rows)
        for separator, rows in by_separator.items()
        if separator != " " and max(map(len, rows)) > 1
    }
    found = {separator: it for separator, it in found.items() if it[0] > 1}
    found = found or {" ": _header(by_separator[" "])}
    separator = max(found, key=lambda it: found[it][0])
    (count, at), rows = found[separator], by_separator[separator]
    if count < 1 or not any(map(names.key, rows[at])):
        raise CaptureError(f"it has no header row that names its columns.\n{formats.SUPPORTED}")
    if len(rows[at]) > _MOST_COLUMNS:
        raise CaptureError(f"it has more than the limit of {_MOST_COLUMNS:,} columns.")
    for upper in range(max(at - 1, 0), min(at + 1, len(rows) - 1)):
        if joined := _of_two_rows(rows[upper], rows[upper + 1]):
            return separator, [*rows[:upper], [], joined]
    if not has_time(rows[at]) and not _is_table(rows[at], rows[at + 1 :]):
        raise CaptureError(formats.not_read("a log, a console trace or other text"))
    return separator, rows[: at + 1]


def has_time(row: list[str]) -> bool:
    return bool(names.best([field for field in row if not field[:1].isdigit()], vocabulary.TIME))


def _header(rows: Rows) -> tuple[int, int]:
    """How many columns the likeliest header names, and its position."""
    rows = [[] if _is_annotation(row) else row[: _MOST_COLUMNS + 1] for row in rows]
    figures = _figures(rows)
    widths = [len(row) for row, count in zip(rows, figures, strict=True) if count]
    width = statistics.mode(widths) if widths else max(map(len, rows))
    named = [
        sum(map(bool, row)) - 2 * count if len(row) <= 2 * width else 0
        for row, count in zip(rows, figures, strict=True)
    ]
    best = named.index(max(named))
    # A later part of the file may have a wider header.
    earlier = (it for it in range(best) if 2 * named[it] > named[best] and figures[it + 1])
    at = next((it for it in earlier if not figures[it] and has_time(rows[it])), best)
    count = min(named[at], width)
    return 0 if count == 1 < width else count, at


def _is_annotation(row: list[str]) -> bool:
    return any(it in "".join(row[:2]).lower() for it in ANNOTATIONS)


def _figures(rows: Rows) -> list[int]:
    """How many of each row's fields are figures. After several rows of data, all fields count."""
    counts: list[int] = []
    run = 0
    for row in rows:
        figures = row if run > 5 else list(filter(_is_figure, row))
        if run <= 5 and len(row) > 2:  # vendors name counters by number
            digits = 1 if has_time(row) else 6 if not counts and len(row) > len(figures) + 2 else 99
            figures = [it for it in figures if not it.isdecimal() or len(it) < digits]
        counts.append(len(figures))
        if row:
            run = run + 1 if 2 * counts[-1] > len(row) else 0
    return counts


def _is_figure(field: str) -> bool:
    """Whether it is a number, a date or a time, and so is not a column's name."""
    return any(map(str.isdigit, field[:40])) and bool(_FIGURE.match(field) or values.number(field))


def _of_two_rows(upper: list[str], lower: list[str]) -> list[str] | None:
    """The names, if the upper row names the time and groups such as `Throughput` over `DL,UL`."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    if not has_time([top for top, below in pairs if below in ("", top)]):
        return None
    if any(map(_is_figure, upper + lower)) or not any(below for top, below in pairs if not top):
        return None
    joined, group = [], ""
    for top, below in pairs:
        group = top or group
        joined.append(top if below in ("", top) else f"{group} {below}".strip())
    return joined


def _is_table(header: list[str], body: Rows) -> bool:
    """The header is no line of a log, and most rows are about as wide and have a figure."""
    if any(map(_CLOCK.search, header)):
        return False
    rows = [row for row in body if any(row)]
    fitting = [row for row in rows if abs(len(row) - len(header)) <= 1 + len(header) // 8]
    return 2 * sum(any(map(values.number, filter(None, row))) for row in fitting) >= len(rows)
