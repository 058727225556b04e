"""Recognises the format of a JSON message, and gives a flat row for each report in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ranwatch import limits
from ranwatch.codecs import srsran, telegraf, ves

SUPPORTED = (
    "ranwatch reads CSV, Excel workbooks, Parquet, InfluxDB's annotated CSV and line protocol, "
    "and JSON: native, flat, srsRAN, Telegraf, O-RAN SC and VES perf3gpp."
)
_DEEPEST = 4
_OTLP = {"resourceMetrics", "resource_metrics", "resourceLogs", "resourceSpans"}
_TYPICAL_KEYS = {"fields", "metrics", "ue_list", "cells", "ueMeasReport"}
_TYPICAL_KEYS |= _OTLP | srsran.OTHER_LAYERS | ves.KEYS
# By the first bytes of a message or a file.
_UNSUPPORTED = {
    rb"\0\0..[^\0]": "Avro or Protobuf framed for a schema registry",
    rb"Obj\x01": "Avro",
    rb"(\xef\xbb\xbf)?\s*<[?!a-zA-Z][^,;\n]*[ >]": "XML, such as a 3GPP measurement file",
    rb"\n.{1,3}\n.{1,40}(service|host|telemetry)\.": "OpenTelemetry (OTLP)",
    rb"\s*[|-]*-{3}DL-{3}": "a gNB's console trace",
    rb'\s*\{\s*"status".{0,80}"resultType"': "an answer of Prometheus's query API",
    rb'\s*\[\s*"\{': "an array of JSON messages that are quoted as strings",
    rb"\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d": "compressed with xz, zstd or bzip2 (unpack it first)",
}

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    rows: Callable[[Row], list[Row]]
    # Given the columns of rows with the same keys. None means that they are not reports.
    corrected: Callable[[Row], Row | None] = lambda columns: columns


class MessageError(Exception):
    """Why a message, or a part of one, cannot be read. Its arguments are the cause and detail."""


def check_keys(keys: list[str]) -> None:
    if len(keys) > 2 * limits.KPIS or max(map(len, keys), default=0) > limits.ID_LENGTH:
        raise MessageError(
            "too_large",
            "it has too many or too long keys: "
            f"the limits are {2 * limits.KPIS} keys, of {limits.ID_LENGTH} characters",
        )


def not_read(what: str) -> str:
    return f"it is {what}, which ranwatch cannot read.\n{SUPPORTED}"


def unsupported(start: bytes) -> str | None:
    """The error text, if these first bytes are those of a format that we know and do not read."""
    found = (name for it, name in _UNSUPPORTED.items() if re.match(it, start[:200], re.DOTALL))
    return next(map(not_read, found), None)


def format_of(message: Row) -> Format:
    if "kpis" in message or (len(message) <= 3 and message.keys() <= {"ts", "cell", "ue"}):
        return NATIVE
    if _TYPICAL_KEYS.isdisjoint(message):
        return FLAT
    if ("fields" in message and "name" in message) or isinstance(message.get("metrics"), list):
        return TELEGRAF
    if "ue_list" in message:
        return OLDER_SRSRAN
    if isinstance(message.get("cells"), list):
        return NEWER_SRSRAN
    if srsran.is_another_layer(message):
        return ANOTHER_LAYER
    if "ueMeasReport" in message:
        return ORAN_SC
    if not _OTLP.isdisjoint(message):
        raise MessageError("bad_shape", not_read("OpenTelemetry (OTLP)"))
    return VES if ves.is_event(message) else FLAT


def _native(message: Row) -> list[Row]:
    """Flattens a native record: its KPIs get keys such as `kpis.cqi`.

    A record with a cell and no `ue` gets a `ue` of null.
    """
    row = {"ue": None, **message} if "cell" in message else dict(message)
    for name, value in (row.pop("kpis", None) or {}).items():
        row[f"kpis.{name}"] = value
    return [row]


def _flattened(message: Row, prefix: str = "", depth: int = _DEEPEST) -> Row:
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


def _measurement_report(message: Row) -> list[Row]:
    """Under the names that O-RAN SC's own CSV files have, so that a model serves both."""
    about = dict(message["ueMeasReport"])
    rows = []
    for ue in about.pop("ueMeasReportList"):
        row = about | ue
        row |= row.pop("servingCellRfReport", None) or {}
        for index, neighbour in enumerate(row.pop("neighbourCellList", None) or ()):
            for key, value in (neighbour.get("nbCellRfReport") or {}).items():
                row[f"{key}_nb{index}"] = value
        rows.append(row)
    return rows


NATIVE = Format("native JSON", _native)
FLAT = Format("flat JSON", lambda message: [_flattened(message)])
TELEGRAF = Format("Telegraf JSON", telegraf.from_json, telegraf.corrected)
LINE_PROTOCOL = Format("Influx line protocol", telegraf.from_json, telegraf.corrected)
OLDER_SRSRAN = Format("srsRAN JSON", srsran.until_25_04, srsran.corrected_until_25_04)
NEWER_SRSRAN = Format("srsRAN JSON", srsran.from_25_10, srsran.corrected_from_25_10)
ANOTHER_LAYER = Format("srsRAN JSON", lambda message: [])
ORAN_SC = Format("O-RAN SC ueMeasReport", _measurement_report)
VES = Format("VES perf3gpp", ves.rows)
