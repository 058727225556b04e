"""Recognises a JSON message, from a file, a topic or a gNB, and lays it out as flat rows."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ranwatch import limits
from ranwatch.codecs.feeds import srsran, telegraf
from ranwatch.codecs.feeds.shapes import Entry, Row, entry

NATIVE = "native JSON"
_FLAT = "flat JSON"
_MEASUREMENT = "O-RAN SC ueMeasReport"
_AS_DICTS = {NATIVE, _FLAT, _MEASUREMENT}  # the other formats lay their rows out as entries
_BETWEEN = re.compile(r"[\s,\[\]]*+")  # what may part two objects, in a stream or in an array
_JOINT = re.compile(r"\}(?=,? ?\{)")
_DEEPEST = 4
_DECODER = json.JSONDecoder()


def rows_of(message: Any) -> tuple[str, list[Row]]:
    """The name of the format, and a row for each report. A native row keeps its `kpis`.

    Raises ValueError, in words for a person, if it has a format's keys but not its shape.
    """
    name, found = _laid_out(message)
    return name, found if name in _AS_DICTS else [shape.row(fields) for shape, fields in found]


def entries_of(message: Any) -> list[Entry]:
    """The same rows as entries."""
    name, found = _laid_out(message)
    return list(map(entry, found)) if name in _AS_DICTS else found


def _laid_out(message: Any) -> tuple[str, list[Any]]:
    if not isinstance(message, dict):
        raise ValueError("not a JSON object")
    if is_native(message):
        return NATIVE, [message]
    try:
        if "fields" in message and "name" in message:
            name = "Telegraf JSON"
            return name, telegraf.from_json(message)
        if isinstance(message.get("metrics"), list):
            name = "Telegraf JSON"
            return name, [row for it in message["metrics"] for row in telegraf.from_json(it)]
        name = "srsRAN JSON"
        if "ue_list" in message:
            return name, srsran.until_25_04(message)
        if isinstance(message.get("cells"), list):
            return name, srsran.from_25_10(message)
        if not srsran.OTHER_LAYERS.isdisjoint(message) and _another_layer(message):
            return name, []
        name = _MEASUREMENT
        if "ueMeasReport" in message:
            return name, _measurement_report(message["ueMeasReport"])
    except (TypeError, KeyError, AttributeError, ValueError):
        raise ValueError(f"not laid out as {name} is") from None
    return _FLAT, [_flattened(message, "", _DEEPEST)]


def is_native(row: Row) -> bool:
    """A record with `kpis`, or a heartbeat."""
    return "kpis" in row or (
        len(row) <= 3 and row.keys() | {"ue"} == {"ts", "cell", "ue"} and row.get("ue") is None
    )


def _another_layer(message: Row) -> bool:
    keys = message.keys() & srsran.OTHER_LAYERS
    return "cmd" in keys or any(isinstance(message[key], dict | list) for key in keys)


def _measurement_report(report: Row) -> list[Row]:
    """Under the names that O-RAN SC's own CSV files have, so that a model serves both."""
    about = {key: value for key, value in report.items() if key != "ueMeasReportList"}
    rows = []
    for ue in report["ueMeasReportList"]:
        row = about | ue
        row |= row.pop("servingCellRfReport", None) or {}
        for place, neighbour in enumerate(row.pop("neighbourCellList", None) or ()):
            for key, value in (neighbour.get("nbCellRfReport") or {}).items():
                row[f"{key}_nb{place}"] = value
        rows.append(row)
    return rows


def _flattened(message: Row, prefix: str, depth: int) -> Row:
    """{"dl": {"mcs": 9}} → {"dl_mcs": 9}."""
    if not prefix and dict not in map(type, message.values()):
        return message
    row: Row = {}
    for key, value in message.items():
        if isinstance(value, dict) and depth:
            row |= _flattened(value, f"{prefix}{key}_", depth - 1)
        else:
            row[prefix + key] = value
    return row


class Splitter:
    """Cuts a stream of text into JSON objects: back to back, indented, or in one array."""

    def __init__(self) -> None:
        self.rest = ""  # the start of an object whose end has yet to come
        self.line = 1  # of `rest`

    def feed(self, piece: str, *, last: bool = False) -> Iterator[tuple[int, Any]]:
        """Each whole object with its first line; None stands for a stretch that is not JSON."""
        text, at = self.rest + piece, 0
        self.rest = ""
        while (start := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            self.line += text.count("\n", at, start)
            try:
                message, at = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                before = text[max(0, start - 64) : start].rpartition("\n")[2]
                indent = before if before.isspace() else ""
                may_go_on = not last and text[start] == "{" and _cut_short(error)
                if may_go_on and len(text) - start <= limits.MESSAGE_BYTES:
                    self.rest = indent + text[start:]
                    return
                yield self.line, None
                # The next object starts a line as far in as this one did, or else follows at once.
                found = re.compile(rf"\n(?={indent}\{{)").search(text, start)
                found = found or _JOINT.search(text, start)
                end = found.end() if found else len(text)
                self.line += text.count("\n", start, end)
                text, at = text[end:], 0  # an error costs the decoder a scan from the text's start
                continue
            yield self.line, message
            self.line += text.count("\n", start, at)
        self.line += text.count("\n", at)
        self.rest = text[len(text.rstrip(" \t")) :][:64]


def _cut_short(error: Exception) -> bool:
    """Whether more text could mend it. A word such as `-Infinity` fails at its start."""
    return isinstance(error, json.JSONDecodeError) and (
        len(error.doc) - error.pos < 10 or error.msg.startswith("Unterminated string")
    )
