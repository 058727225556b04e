"""Telegraf's two serializers, JSON and Influx line protocol, as flat rows."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from ranwatch.codecs import names, srsran, vocabulary

Row = dict[str, Any]

_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_FIELD = rf"{_NAME}=(?:{_STRING}|[-+.\w]++)"
_LINE = re.compile(
    rf"((?:[^\\ ,\n]++|\\.)++)((?:,{_NAME}={_NAME})*+)"
    rf" ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?\d++))? *+"
)
_PLAIN_LINE = re.compile(r"([\w.-]++)((?:,[\w.-]++=[\w.:/-]++)*+) ([\w.=,+-]++) (\d++)", re.ASCII)
_JSON = msgspec.json.Decoder()
_PAIRS = re.compile(rf"({_NAME})=({_STRING}|{_NAME})")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}
# The gNB's other measurements that name a UE or a cell, and Telegraf's own.
_IGNORED = re.compile(r"event_list|(internal|rlc|ofh|du|cu|ru|pdcp|mac)([_-].*)?")
_HEX = re.compile("[0-9a-fA-F]{1,4}")
# A row's first key is the measurement's name after this mark, so that each is a table of its own.
# Its tags come next, up to "timestamp".
_MEASUREMENT = "\0"


def is_line_protocol(text: str) -> bool:
    lines = [line for line in text[:65536].split("\n")[:20] if line.strip() and line[0] != "#"]
    return any(map(_LINE.fullmatch, lines[:2]))


def from_line(line: str) -> Row:
    """Raises ValueError unless it is `name,tag=value field=value timestamp`."""
    if found := _PLAIN_LINE.fullmatch(line):  # with no escapes or strings, which is much quicker
        with suppress(ValueError):
            # As JSON, whose parser is the quickest that we have.
            pairs = found[3].replace("=", '":').replace("i,", ",").replace(",", ',"')
            tags = dict(tag.split("=") for tag in found[2].split(",")[1:])
            fields = _JSON.decode('{"' + pairs.removesuffix("i") + "}")
            return _row(found[1], tags, fields, int(found[4]))
    if not (found := _LINE.fullmatch(line)):
        raise ValueError
    tags = {_plain(key): _plain(value) for key, value in _PAIRS.findall(found[2])}
    fields = {_plain(key): _value(value) for key, value in _PAIRS.findall(found[3])}
    return _row(found[1], tags, fields, found[4] and int(found[4]))


def from_json(message: Row) -> list[Row]:
    metrics = [message] if "fields" in message else message["metrics"]
    return [
        _row(it["name"], it.get("tags") or {}, it["fields"], it.get("timestamp")) for it in metrics
    ]


def _row(name: str, tags: Row, fields: Row, ts: Any) -> Row:
    return {_MEASUREMENT + name: None, **tags, "timestamp": ts, **fields}


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _value(text: str) -> Any:
    if text[-1] in "iu":
        return int(text[:-1])
    if text[-1] == '"':
        return _plain(text[1:-1])
    return _BOOLEANS[text.lower()] if text.lower() in _BOOLEANS else float(text)


def corrected(sent: Row) -> Row | None:
    """None for a measurement that is not about a UE or a cell."""
    name, renamed = _renamed(tuple(sent))
    columns = {new: sent[old] for old, new in renamed.items()}
    if name == "ue_info" and "rnti" in columns:  # srsRAN's own receiver writes it in hexadecimal
        columns["rnti"] = [
            int(str(it), 16) if _HEX.fullmatch(str(it)) else it for it in columns["rnti"]
        ]
        return srsran.corrected_until_25_04(columns)
    if name == "ue" and "pci" in columns:
        return srsran.corrected_from_25_10(columns)
    return columns or None


@lru_cache(maxsize=256)
def _renamed(keys: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """The measurement's name, and each column's. Tags get names that cannot be taken for KPIs."""
    name, keys = keys[0].removeprefix(_MEASUREMENT), keys[1:]
    about_ran = name == "ue" or names.best(keys, [*vocabulary.UE, *vocabulary.CELL[:3]])
    if _IGNORED.fullmatch(name) or not about_ran:
        return name, {}
    tags = keys[: keys.index("timestamp")]
    return name, {
        it: f"tag_{it}" if it in tags and not names.never_a_kpi(it) else it for it in keys
    }
