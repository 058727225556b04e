"""Finds the separator and the header in the first lines of a table, below any titles."""

import re
import statistics
from collections.abc import Mapping

from ranwatch import limits
from ranwatch.codecs import formats, names, values
from ranwatch.errors import CaptureError

ANNOTATIONS = ("#group", "#datatype", "#default")  # above the header in InfluxDB's CSV
SEPARATORS = ",;\t| "
ROWS = 200  # in which the header is looked for
_MOST_COLUMNS = 8 * limits.KPIS
_FIGURE = re.compile(r"[\W\d]+$|.{0,40}\d[:.-]\d\d[:.-]\d\d")


def find(by_separator: Mapping[str, list[list[str]]]) -> tuple[str, int]:
    """The separator and the header's line, given the first rows as each separator splits them.

    The header is the row with the most names, under the separator that gives the most.
    """
    found: list[tuple] = []
    for separator, rows in by_separator.items():
        if (separator == " " and found) or (separator != " " and max(map(len, rows)) < 2):
            continue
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
        if (score := min(named[at], width)) >= 2 or (score == 1 == width and separator == " "):
            found.append((score, -len(found), separator, rows[at:], at + 1))
    if not found or not any(map(names.key, max(found)[3][0])):
        raise CaptureError(f"it has no header row that names its columns.\n{formats.SUPPORTED}")
    _, _, separator, (header, *body), line = max(found)
    if len(header) > _MOST_COLUMNS:
        raise CaptureError(f"it has more than the limit of {_MOST_COLUMNS:,} columns.")
    if not has_time(header) and not _is_table(header, body):
        raise CaptureError(formats.not_read("a log, a console trace or other text"))
    return separator, line


def _is_annotation(row: list[str]) -> bool:
    return any(it in "".join(row[:2]).lower() for it in ANNOTATIONS)


def _figures(rows: list[list[str]]) -> list[int]:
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


def has_time(row: list[str]) -> bool:
    return bool(names.best([field for field in row if not field[:1].isdigit()], names.TIME))


def _is_figure(field: str) -> bool:
    """Whether it is a number, a date or a time, and so is not a column's name."""
    return any(map(str.isdigit, field[:40])) and bool(_FIGURE.match(field) or values.number(field))


def _is_table(header: list[str], body: list[list[str]]) -> bool:
    """Most rows are about as wide as the header, and have a figure."""
    rows = [row for row in body if any(row)]
    fitting = [row for row in rows if abs(len(row) - len(header)) <= 1 + len(header) // 8]
    return 2 * sum(any(map(values.number, filter(None, row))) for row in fitting) >= len(rows)
