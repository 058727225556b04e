"""Telegraf's two serializers, JSON and Influx line protocol, as flat rows."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from ranwatch.codecs import names, srsran, vocabulary

Row = dict[str, Any]

_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_FIELD = rf"{_NAME}=(?:{_STRING}|[-+.\w]++)"
_START = re.compile(rf"((?:[^\\ ,\n]++|\\.)++)((?:,{_NAME}={_NAME})*+)")  # the name and the tags
_LINE = re.compile(rf"{_START.pattern} ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?\d++))? *+")
_LONGEST_CACHED = 256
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
    if '"' not in line and "\\" not in line and line.find(" ") < _LONGEST_CACHED:
        try:  # with no strings or escapes, the fields can go to our quickest parser: JSON's
            start, pairs, ts = line.split(" ")
            pairs = pairs.replace("=", '":').replace("i,", ",").replace(",", ',"')
            fields = _JSON.decode('{"' + pairs.removesuffix("i") + "}")
            return {**_known_start(start), "timestamp": int(ts), **fields}
        except (ValueError, RecursionError):
            pass
    if not (found := _LINE.fullmatch(line)):
        raise ValueError
    fields = {_plain(key): _value(value) for key, value in _PAIRS.findall(found[3])}
    return {**_start(found[1] + found[2]), "timestamp": found[4] and int(found[4]), **fields}


def _start(text: str) -> Row:
    if not (found := _START.fullmatch(text)):
        raise ValueError
    tags = {_plain(key): _plain(value) for key, value in _PAIRS.findall(found[2])}
    return {_MEASUREMENT + found[1]: None, **tags}


_known_start = lru_cache(maxsize=16384)(_start)  # a series starts all its lines in the same way


def from_json(message: Row) -> list[Row]:
    metrics = [message] if "fields" in message else message["metrics"]
    rows = []
    for it in metrics:
        start = {_MEASUREMENT + it["name"]: None, **(it.get("tags") or {})}
        rows.append({**start, "timestamp": it.get("timestamp"), **it["fields"]})
    return rows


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
    about_ran = name == "ue" or names.best(keys, [*vocabulary.UE, *vocabulary.PLAIN_CELL])
    if _IGNORED.fullmatch(name) or not about_ran:
        return name, {}
    tags = keys[: keys.index("timestamp")]
    return name, {
        it: f"tag_{it}" if it in tags and not names.never_a_kpi(it) else it for it in keys
    }
