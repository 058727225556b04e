"""A block's columns as ids, numbers and labels."""

import re
from dataclasses import dataclass, field

import numpy as np

from ranwatch.capture.blocks import Block, Source, factorised
from ranwatch.codecs import names, values
from ranwatch.codecs.feeds.messages import NATIVE
from ranwatch.codecs.layout import DECLARED
from ranwatch.errors import CaptureError

_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_EXPONENT = re.compile(r"(\d)[.,](\d+)E\+(\d\d)")


@dataclass(slots=True)
class Tally:
    """What the files hold under one KPI's name."""

    column: str
    numbers: int = 0
    unreadable: int = 0
    example: str = ""  # the first unreadable field, and where it is
    units: dict[str, str] = field(default_factory=dict)  # unit → the first file with it
    sources: set[int] = field(default_factory=set)


def numbers(
    block: Block, column: str, kept: np.ndarray, tally: Tally, source: Source
) -> np.ndarray:
    """(n,) float64, NaN where missing. The rows that are `kept` are added to the tally."""
    units = {names.unit_of(column)}
    found = block.columns[column]
    if found.dtype == object:
        distinct, codes = factorised(found.tolist())
        parsed = [values.number(field, block.decimal) for field in distinct]
        units.update(it[1] for it in parsed if it)
        found = np.array([it[0] if it else np.nan for it in parsed])[codes]
        unreadable = np.flatnonzero(np.array([it is None for it in parsed])[codes] & kept)
        if len(unreadable) and not tally.unreadable:
            row = unreadable[0]
            where = f"{source.name}, {source.place} {block.lines[row]:,}"
            tally.example = f'"{str(distinct[codes[row]])[:30]}" ({where})'
        tally.unreadable += len(unreadable)
    for unit in filter(None, units):
        tally.units.setdefault(unit.lower(), source.name)
    tally.numbers += int(np.count_nonzero(~np.isnan(found) & kept))
    missing = np.isinf(found)
    for sentinel in () if column.startswith(DECLARED) else values.unmeasured(column):
        missing |= np.abs(found - sentinel) < values.TOLERANCE
    return np.where(missing, np.nan, found) if missing.any() else found


def labels(block: Block, column: str, source: Source) -> np.ndarray:
    found = block.columns[column]
    if found.dtype == object:
        distinct, codes = factorised(found.tolist())
        found = np.array([values.label(field) for field in distinct])[codes]
    if (found < 0).any():
        raise CaptureError(
            f'"{column}" is negative at {source.place} {block.lines[found < 0][0]:,}, which some '
            "tools use for an anomaly and some for no label.\n"
            "Use 1 for an anomaly, 0 for normal, and an empty field for no label."
        )
    return np.sign(found)


def ids(block: Block, source: Source) -> tuple[list[tuple[str | None, str | None]], np.ndarray]:
    """The distinct (cell, UE) of a block, and each row's place among them."""
    named: list[list[str | None]] = [[]]
    codes = np.zeros(len(block.lines), np.intp)
    for column in block.layout.cell + block.layout.ue:
        distinct, more = factorised(block.columns[column].tolist())
        texts = [_id(field, column, source, block.decimal) for field in distinct]
        codes = codes * len(texts) + more
        if len(named) * len(texts) <= len(codes):  # counting is much quicker than sorting
            used = np.bincount(codes) > 0
            pairs, codes = np.flatnonzero(used), (np.cumsum(used) - 1)[codes]
        else:
            pairs, codes = np.unique(codes, return_inverse=True)
        named = [[*named[it // len(texts)], texts[it % len(texts)]] for it in pairs.tolist()]
    split = len(block.layout.cell)
    return [(_joined(it[:split]), _joined(it[split:])) for it in named], codes


def _id(field: object, column: str, source: Source, decimal: str) -> str | None:
    if source.format == NATIVE and isinstance(field, str):
        return field.encode(errors="backslashreplace").decode()
    text = values.identity(field)
    if text and decimal == "," and _GROUPED_BY_POINTS.fullmatch(text):
        return text.replace(".", "")
    if found := text and _EXPONENT.fullmatch(text):
        if len(found[2]) < int(found[3]):
            raise CaptureError(
                f'a spreadsheet rounded the ids in column "{column}" ({text}), so they may no '
                "longer differ.\nName another column with --ue or --cell, or say --ue none"
            )
        return found[1] + found[2][: int(found[3])]
    return text and text.encode(errors="backslashreplace").decode()


def _joined(parts: list[str | None]) -> str | None:
    return "/".join(filter(None, parts)) or None
