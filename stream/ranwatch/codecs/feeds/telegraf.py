"""Telegraf's two serializers, JSON and Influx line protocol, as flat rows."""

import re
from typing import Any

from ranwatch.codecs import names
from ranwatch.codecs.feeds import srsran
from ranwatch.codecs.feeds.shapes import Entry, Remembered, Row, Shape, places

HEX_RNTI = "ue_info"  # the metric in which srsRAN writes it so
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
    return [shape.row(fields) for shape, fields in line_entries(line)]


def line_entries(line: str) -> list[Entry]:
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
    return _entries(name, tagged, valued, ts and int(ts))


def from_json(metric: Row) -> list[Entry]:
    return _entries(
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


def _entries(name: str, tags: Row, fields: Row, ts: Any) -> list[Entry]:
    in_hex = name == HEX_RNTI and "rnti" in tags and 0 < len(tags["rnti"]) <= 4
    shape = _SHAPES[name, in_hex, tuple(tags), tuple(fields)]
    if shape is None:
        return []
    row = (ts, *tags.values(), *fields.values())
    return [(shape, (*row, int(tags["rnti"], 16)) if in_hex else row)]


def _shape(name: str, in_hex: bool, tags: tuple[str, ...], keys: tuple[str, ...]) -> Shape | None:
    """None for a metric to ignore. Tags get names that cannot be taken for KPIs."""
    about_ran = names.best(tags + keys, [*names.UE, *names.CELL[:2]])
    if _IGNORED.fullmatch(name) or not (about_ran or name == "ue"):
        return None
    tagged = [tag if names.never_a_kpi(tag) else f"tag_{tag}" for tag in tags]
    columns = ["timestamp", *tagged, *keys]
    if in_hex:
        return srsran.older_ue([*columns, "rnti"])
    if name == "ue" and {"pci", "rnti"}.issubset(tags):
        return srsran.newer_ue(columns)
    return Shape(places(columns))


_SHAPES = Remembered[tuple, Shape | None](lambda key: _shape(*key))
