"""Telegraf's two serializers, JSON and Influx line protocol, as flat rows."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from ranwatch import limits
from ranwatch.codecs import names, srsran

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


def is_line_protocol(text: str) -> bool:
    lines = [line for line in text[:65536].split("\n")[:20] if line.strip() and line[0] != "#"]
    return any(map(_LINE.fullmatch, lines[:2]))


def from_line(line: str) -> list[Row]:
    """Raises ValueError unless it is `name,tag=value field=value timestamp`."""
    if found := _PLAIN_LINE.fullmatch(line):  # with no escapes or strings, which is much quicker
        with suppress(ValueError):
            # As JSON, whose parser is the quickest that we have.
            pairs = found[3].replace("=", '":').replace("i,", ",").replace(",", ',"')
            tags = dict(tag.split("=") for tag in found[2].split(",")[1:])
            fields = _JSON.decode('{"' + pairs.removesuffix("i") + "}")
            return _rows(found[1], tags, fields, int(found[4]))
    if not (found := _LINE.fullmatch(line)):
        raise ValueError
    tags = {_plain(key): _plain(value) for key, value in _PAIRS.findall(found[2])}
    fields = {_plain(key): _value(value) for key, value in _PAIRS.findall(found[3])}
    return _rows(found[1], tags, fields, found[4] and int(found[4]))


def from_json(message: Row) -> list[Row]:
    metrics = [message] if "fields" in message else message["metrics"]
    rows = []
    for it in metrics:
        rows += _rows(it["name"], it.get("tags") or {}, it["fields"], it.get("timestamp"))
    return rows


def _rows(name: str, tags: Row, fields: Row, ts: Any) -> list[Row]:
    """One, or none for a measurement that is not about a UE or a cell."""
    row = {_tag_key(key[: limits.ID_LENGTH + 1]): tag for key, tag in tags.items()}
    row = {**row, "timestamp": ts, **fields}
    about_ran = name == "ue" or any(_is_id(key[: limits.ID_LENGTH]) for key in row)
    if not about_ran or _IGNORED.fullmatch(name):
        return []
    if name == "ue_info" and "rnti" in row:  # srsRAN's own receiver writes it in hexadecimal
        if _HEX.fullmatch(str(row["rnti"])):
            row["rnti"] = int(str(row["rnti"]), 16)
        return [srsran.corrected_until_25_04(row)]
    return [srsran.corrected_from_25_10(row) if name == "ue" and "pci" in row else row]


def _tag_key(key: str) -> str:
    """A name that cannot be taken for a KPI's."""
    return key if names.never_a_kpi(key) else f"tag_{key}"


@lru_cache(maxsize=4096)
def _is_id(key: str) -> bool:
    return bool(names.best([key], [*names.UE, *names.CELL[:3]]))


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _value(text: str) -> Any:
    if text[-1] in "iu":
        return int(text[:-1])
    if text[-1] == '"':
        return _plain(text[1:-1])
    return _BOOLEANS[text.lower()] if text.lower() in _BOOLEANS else float(text)
