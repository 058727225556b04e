"""Whether a table's decimal mark is a point or a comma. The other one separates thousands."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ranwatch.capture.source import CaptureFile
from ranwatch.errors import CaptureError

# A number in which the mark can only be decimal: 1,5 and 0,125, but not 1,250.
_CLEAR = {
    mark: re.compile(
        rf"-?(?:(?:0|\d{{4,}})[{mark}]\d+|[\d{other} \xa0]+[{mark}](?:\d\d?|\d{{4,}}))"
        r"([eE][-+]?\d+)? ?[%a-zA-Z/]*"
    )
    for mark, other in (".,", ",.")
}
_MILLIONS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})+")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Texts = Mapping[str, set[str]]  # each column's distinct fields


def distinct(columns: Iterable[tuple[str, Iterable[Any]]]) -> Texts:
    return {name: {it.strip()[:80] for it in set(fields) if it} for name, fields in columns}


def shown(columns: Texts) -> str | None:
    """The mark that most numbers show, if any do."""
    fields = [field for column in columns.values() for field in column]
    points, commas = (len(list(filter(_CLEAR[mark].fullmatch, fields))) for mark in ".,")
    return "." if points > commas else "," if commas > points else None


def assumed(
    columns: Texts, separator: str, dates_have_points: bool, source: CaptureFile
) -> str | None:
    """The mark if no number shows it: a comma among semicolons. None stands for a point so far.

    Raises an error if the rest of a column, or the style of the dates, suggests the other mark.
    """
    has_commas = any("," in field for column in columns.values() for field in column)
    mark = "," if separator == ";" and has_commas else "."
    for name, fields in columns.items():
        if not (ambiguous := list(filter(_AMBIGUOUS.fullmatch, fields))):
            continue
        if millions := next(filter(None, map(_MILLIONS.fullmatch, fields)), None):
            return "," if millions[1] == "." else "."
        smallest = min(ambiguous, key=lambda it: (len(it), it))
        largest_whole = max((int(it) for it in fields if it.isdecimal()), default=0)
        ratio = largest_whole / float(smallest.replace(",", "."))
        is_far = (ratio > 100 and largest_whole < 1000) if mark in smallest else 0 < ratio < 10
        is_guess = mark == "." and separator != ","
        if is_far or (is_guess and dates_have_points):
            raise CaptureError(
                f'"{smallest}" in "{name}" may have a decimal mark or a separator of thousands.\n'
                "Say which decimal mark the file uses: --decimal comma or --decimal point"
            )
        if is_guess:
            source.note("its decimal mark was taken to be a point. If not, give --decimal comma")
    return mark if mark == "," else None
