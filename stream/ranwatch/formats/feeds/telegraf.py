"""Telegraf's two serializers, JSON and Influx line protocol, as flat rows."""

import re
from functools import lru_cache
from typing import Any

from ranwatch.formats import names
from ranwatch.formats.feeds import srsran
from ranwatch.formats.feeds.srsran import Row

_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_FIELD = rf"{_NAME}=(?:{_STRING}|[-+.\w]++)"
_LINE = re.compile(
    rf"((?:[^\\ ,\n]++|\\.)++)((?:,{_NAME}={_NAME})*+)"
    rf" ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?\d++))? *+"
)
_PAIRS = re.compile(rf"({_NAME})=({_STRING}|{_NAME})")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}
# The gNB's other measurements that name a UE or a cell, and Telegraf's own.
_IGNORED = re.compile(r"event_list|(internal|rlc|ofh|du|cu|ru|pdcp|mac)([_-].*)?")


def is_line_protocol(text: str) -> bool:
    lines = [line for line in text[:65536].split("\n")[:20] if line.strip() and line[0] != "#"]
    return any(map(_LINE.fullmatch, lines[:2]))


def from_line(line: str) -> list[Row]:
    """Raises ValueError unless it is `name,tag=value field=value timestamp`, or a comment."""
    line = line.strip()
    if not line or line[0] == "#":
        return []
    found = _LINE.fullmatch(line)
    if not found:
        raise ValueError("not `name,tag=value field=value timestamp`")
    name, tags, fields, ts = found.groups()
    if "\\" in line or '"' in line:
        tagged = {_plain(key): _plain(value) for key, value in _PAIRS.findall(tags)}
        valued = {_plain(key): _value(value) for key, value in _PAIRS.findall(fields)}
    else:
        flat = tags.replace("=", ",").split(",")
        tagged = dict(zip(flat[1::2], flat[2::2], strict=True))
        flat = fields.replace("=", ",").split(",")
        try:
            valued = dict(zip(flat[::2], map(float, flat[1::2]), strict=True))
        except ValueError:
            valued = dict(zip(flat[::2], map(_value, flat[1::2]), strict=True))
    return _rows(name, tagged, valued, ts and int(ts))


def from_json(metric: Row) -> list[Row]:
    return _rows(
        metric["name"], metric.get("tags") or {}, metric["fields"], metric.get("timestamp")
    )


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _value(text: str) -> Any:
    last = text[-1]
    if last <= "9" and last != '"':
        return float(text)
    if last in "iu":
        return int(text[:-1])
    if last == '"':
        return _plain(text[1:-1])
    return _BOOLEANS[text.lower()] if text.lower() in _BOOLEANS else float(text)


def _rows(name: str, tags: Row, fields: Row, ts: Any) -> list[Row]:
    columns = _tag_columns(name, tuple(tags), tuple(fields))
    if columns is None:
        return []
    row = {"timestamp": ts, **dict(zip(columns, tags.values(), strict=True)), **fields}
    if name == "ue_info" and len(tags.get("rnti", "")) in range(1, 5):
        return [srsran.older_ue(row | {"rnti": int(tags["rnti"], 16)})]
    return [srsran.newer_ue(row) if name == "ue" and {"pci", "rnti"} <= tags.keys() else row]


@lru_cache(maxsize=1024)
def _tag_columns(name: str, tags: tuple[str, ...], fields: tuple[str, ...]) -> list[str] | None:
    """The tags' names as columns that cannot be taken for KPIs; None for a metric to ignore."""
    about_ran = names.best(tags + fields, [*names.UE, *names.CELL[:2]])
    if _IGNORED.fullmatch(name) or not (about_ran or name == "ue"):
        return None
    return [tag if names.never_a_kpi(tag) else f"tag_{tag}" for tag in tags]
