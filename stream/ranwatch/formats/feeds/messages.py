"""Recognises a JSON message, from a file, a topic or a gNB, and lays it out as flat rows."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ranwatch import limits
from ranwatch.formats.feeds import srsran, telegraf
from ranwatch.formats.feeds.srsran import Row

NATIVE = "native JSON"
_BETWEEN = re.compile(r"[\s,\[\]]*+")  # what may part two objects, in a stream or in an array
_DEEPEST = 4
_DECODER = json.JSONDecoder()


def rows_of(message: Any) -> tuple[str, list[Row]]:
    """The name of the format, and a row for each report. A native row keeps its `kpis`.

    Raises ValueError, with words for a person, if the message has a format's keys but not its shape.
    """
    if not isinstance(message, dict):
        raise ValueError("not a JSON object")
    try:
        if "kpis" in message or message.keys() == {"ts", "cell"}:
            name = NATIVE
            if not isinstance(message.get("kpis") or {}, dict):
                raise TypeError
            return name, [message]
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
        if _another_layer(message):
            return name, []
        name = "O-RAN SC ueMeasReport"
        if "ueMeasReport" in message:
            return name, _measurement_report(message["ueMeasReport"])
    except (TypeError, KeyError, AttributeError, ValueError):
        raise ValueError(f"not laid out as {name} is") from None
    return "flat JSON", [_flattened(message, "", _DEEPEST)]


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
    row = {}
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
            except (ValueError, RecursionError):
                # The next object starts a line, and is indented as far as this one.
                indent = text[text.rfind("\n", 0, start) + 1 : start]
                at = text.find(f"\n{indent if indent.isspace() else ''}{{", start)
                if at < 0 and not last and len(text) - start <= limits.MESSAGE_BYTES:
                    self.rest = (indent if indent.isspace() else "") + text[start:]
                    return
                message, at = None, len(text) if at < 0 else at
            yield self.line, message
            self.line += text.count("\n", start, at)
        self.line += text.count("\n", at)
        self.rest = re.sub(r"(?s).*[^ \t]", "", text[-200:])
