"""A whole column of fields, as numbers or as ids. Equal fields are read once."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from math import inf, isfinite, nan
from types import NoneType
from typing import Any

import numpy as np

from ranwatch.codecs import units, values

ABSENT = inf  # a KPI that a message does not have, or has as a word. One that is null is NaN.
ROUNDED = "a spreadsheet rounded the ids"
NESTED = "(a list or an object)"
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_EXPONENT = re.compile(r"(\d)[.,](\d+)E\+(\d\d)")


class MatrixColumns(dict[str, Any]):
    """Columns, the first of which are those of one (n, keys) array. That saves copying them."""

    def __init__(self, keys: list[str], matrix: np.ndarray) -> None:
        self.first_keys, self.matrix = keys, matrix

    def __iter__(self) -> Iterator[str]:
        return chain(self.first_keys, self.keys())

    def __missing__(self, key: str) -> np.ndarray:
        return self.matrix[:, self.first_keys.index(key)]


def factorised(fields: Sequence[Any]) -> tuple[list, np.ndarray]:
    """The distinct fields, and each row's index among them."""
    if isinstance(fields, np.ndarray):
        distinct, codes = np.unique(fields, return_inverse=True)
        return distinct.tolist(), codes
    indexes: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(indexes.__getitem__, fields), np.intp, len(fields))
    except TypeError:
        return factorised([NESTED if isinstance(it, list | dict) else it for it in fields])
    return list(indexes), codes


def floats(fields: Sequence[Any]) -> np.ndarray | None:
    """(n,) with NaN for null and infinity. None unless every field is a number or null."""
    if isinstance(fields, np.ndarray):
        return fields
    pack = struct.Struct(f"{len(fields)}d").pack  # checks and converts at once, quicker than NumPy
    try:
        found = np.frombuffer(pack(*fields))
    except struct.error:
        return floats([nan if it is None else it for it in fields]) if None in fields else None
    infinite = np.isinf(found)
    return np.where(infinite, nan, found) if np.count_nonzero(infinite) else found


def numbers(
    fields: Sequence[Any], decimal: str, unit: str | None = None, name: str = ""
) -> tuple[np.ndarray, str | None]:
    """(n,) values and their unit: `unit`, or that which ends the `name`, or the first in a field.

    A field in another unit is converted. One that cannot be, or is no number, is `ABSENT`.
    """
    if (found := floats(fields)) is not None:
        return found, unit
    distinct, codes = factorised(fields)
    found = np.full(len(distinct), ABSENT)
    for at, field in enumerate(distinct):
        if number := values.number(field, decimal):
            value, stated = number
            if stated and not unit:
                unit = [*units.LAST_WORD.findall(name), stated][0]
            if factor := units.factor(stated, unit) if stated else 1:
                found[at] = value * factor if isfinite(value * factor) else nan
    return found[codes], unit


def labels(fields: Sequence[Any]) -> np.ndarray:
    distinct, codes = factorised(fields)
    return np.array([values.label(field) for field in distinct])[codes]


def ids(fields: Sequence[Any], exact: bool, decimal: str) -> tuple[list, dict[str, str]]:
    """Each row's id as text, or None; and the ids that cannot be used, with the cause.

    If `exact`, text stays as it was sent.
    """
    if exact and (texts := _usual_ids(fields)):
        return texts, {}
    distinct, codes = factorised(fields)
    texts, unusable = [], {}
    for field in distinct:
        text = field if exact and isinstance(field, str) else values.identity(field)
        if field is NESTED:
            unusable[NESTED] = "a list or an object in place of an id"
        elif text and not exact and not text.isalnum():
            if decimal == "," and _GROUPED_BY_POINTS.fullmatch(text):
                text = text.replace(".", "")
            elif (found := _EXPONENT.fullmatch(text)) and len(found[2]) >= int(found[3]):
                text = found[1] + found[2][: int(found[3])]
            elif found:
                unusable[text] = ROUNDED
        texts.append(text or None)
    return np.array(texts, object)[codes].tolist(), unusable


def _usual_ids(fields: Sequence[Any]) -> list | None:
    """The quick way, for ids that are all text, whole numbers or null."""
    try:
        if all(fields) and "".join(fields):  # the quickest test that they are all text
            return fields if isinstance(fields, list) else list(fields)
    except TypeError:
        pass
    if {str, int, NoneType}.issuperset(map(type, fields)):
        return [str(it) if type(it) is int else it or None for it in fields]
    return None
