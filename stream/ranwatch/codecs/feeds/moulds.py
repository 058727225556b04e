"""Readers that are each made for one shape of message, and skip the building of its dicts.

A feed of one report a message seldom changes its names. A mould takes only the messages that have
the names of its sample, and gives the fields that the general readers would. They read the rest.
A JSON mould cannot see the order of the names, so there is none where that order matters.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from ranwatch import limits
from ranwatch.codecs.feeds import tables
from ranwatch.codecs.feeds.shapes import Entry
from ranwatch.codecs.feeds.telegraf import HEX_RNTI
from ranwatch.codecs.typed import closed_struct

Mould = Callable[[bytes], tuple]  # raises ValueError for a message that does not fit

_SCALAR = int | float | str | bool | None
_LONGEST_SAMPLE = 64 * limits.KPIS  # bytes
_WORD = r"[\w.:/-]++"
_PLAIN_LINE = re.compile(rf"({_WORD})((?:,{_WORD}={_WORD})*+) ([\w.=,+-]++) \d++\n?", re.ASCII)


def mould(payload: bytes, sample: Entry, roles: tables.Roles) -> Mould | None:
    """For messages like `payload`, whose one row is `sample`; None if their kind has no moulds."""
    shape, fields = sample
    if len(payload) > _LONGEST_SAMPLE or shape.may_be_native:
        return None
    try:
        made = _made_for(payload, shape.columns, roles)
        return made if made and made(payload) == fields else None
    except (ValueError, TypeError, RecursionError):  # such as a name that a field cannot have
        return None


def _made_for(payload: bytes, columns: tuple[str, ...], roles: tables.Roles) -> Mould | None:
    if line := _PLAIN_LINE.fullmatch(payload.decode()):
        return None if line[1] == HEX_RNTI else _line(*line.groups())
    if tables.order_matters(columns, roles):
        return None
    message = msgspec.json.decode(payload, type=dict)
    if message.keys() == {"name", "tags", "fields", "timestamp"}:
        twins = any(f"tag_{tag}" in message["tags"] for tag in message["tags"])  # the later counts
        return None if twins or message["name"] == HEX_RNTI else _telegraf(message)
    return _flat(columns) if tuple(message) == columns else None


def _flat(columns: tuple[str, ...]) -> Mould:
    decode = msgspec.json.Decoder(_scalars(columns)).decode
    return lambda payload: astuple(decode(payload))


def _telegraf(sample: dict[str, Any]) -> Mould:
    name: Any = Literal[sample["name"]]
    parts = {part: _scalars(sample[part]) for part in ("tags", "fields")}
    metric = closed_struct({"name": name, "timestamp": _SCALAR} | parts)
    decode = msgspec.json.Decoder(metric).decode

    def fields(payload: bytes) -> tuple:
        _, timestamp, tags, measured = astuple(decode(payload))
        return (timestamp, *astuple(tags), *astuple(measured))

    return fields


def _line(name: str, tags: str, fields: str) -> Mould:
    # Each value gives way to a group, and the names stay. An integer keeps its suffix.
    head = re.sub("=[^,]+", lambda _: f"=({_WORD})", (name + tags).replace(".", r"\."))
    pairs = [field.partition("=") for field in fields.split(",")]
    suffixes = [text[-1] if text[-1] in "iu" else "" for _, _, text in pairs]
    body = [
        rf"{re.escape(key)}=([-+.0-9e]++){suffix}"
        for (key, _, _), suffix in zip(pairs, suffixes, strict=True)
    ]
    match = re.compile(rf"{head} {','.join(body)} (\d++)\n?", re.ASCII).fullmatch
    kinds = [int if suffix else float for suffix in suffixes]
    numbers, tagged = msgspec.json.Decoder(tuple[*kinds, int]).decode, tags.count(",")  # type: ignore[valid-type]

    def read(payload: bytes) -> tuple:
        if not (found := match(payload.decode())):
            raise ValueError
        texts = found.groups()
        values = numbers(f"[{','.join(texts[tagged:])}]")  # twice as quick as `float`
        return values[-1:] + texts[:tagged] + values[:-1]

    return read


def _scalars(names: Iterable[str]) -> Any:
    return closed_struct(dict.fromkeys(names, _SCALAR))
