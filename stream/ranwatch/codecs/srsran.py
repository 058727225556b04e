"""srsRAN: the Project gNB's JSON metrics in both generations, and the columns of 4G's CSV files."""

import re
from collections.abc import Collection
from typing import Any

from ranwatch.codecs import names

Row = dict[str, Any]

# What each generation writes as 0 when it has no measurement.
_ZERO_UNTIL_25_04 = re.compile(r"cqi|(dl_|ul_)?ri|pu[sc]ch_snr_db")
_ZERO_FROM_25_10 = re.compile(r"(\w+_)?ta_ns|last_phr|(avg|max)_\w+_delay")
_OMITTED_FROM_25_10 = ("cqi", "pusch_snr_db", "pucch_snr_db")
OTHER_LAYERS = {"cmd", "rlc_metrics", "du", "du_low", "ru", "cu-cp", "cu-up", "app_resource_usage"}
OTHER_LAYERS |= {"executor_metrics", "buffer_pool", "cell_metrics", "event_list"}


def is_another_layer(message: Row) -> bool:
    keys = message.keys() & OTHER_LAYERS
    return "cmd" in keys or any(isinstance(message[key], dict | list) for key in keys)


def until_25_04(message: Row) -> list[Row]:
    """One cell's `ue_list` of `ue_container`s. An empty list is a heartbeat, if it has a PCI."""
    return _cell(message, message, [ue["ue_container"] for ue in message["ue_list"]])


def from_25_10(message: Row) -> list[Row]:
    """`cells`, each with a flat `ue_list`. A cell with none gives a heartbeat."""
    return [row for it in message["cells"] for row in _cell(message, it, it.get("ue_list") or [])]


def _cell(message: Row, cell: Row, ues: list[Row]) -> list[Row]:
    about = {"timestamp": message.get("timestamp"), "pci": cell.get("cell_metrics", {}).get("pci")}
    return [about] if not ues and about["pci"] is not None else [about | ue for ue in ues]


def corrected_until_25_04(columns: Row) -> Row:
    return _with_nulls(columns, _ZERO_UNTIL_25_04)


def corrected_from_25_10(columns: Row) -> Row:
    if "rnti" in columns:
        columns.pop("ue", None)  # an index inside the DU, reused at once: the RNTI says more
        omitted = [name for name in _OMITTED_FROM_25_10 if not names.find(columns, name)]
        columns = dict.fromkeys(omitted, (None,) * len(columns["rnti"])) | columns
    return _with_nulls(columns, _ZERO_FROM_25_10)


def _with_nulls(columns: Row, zero_is_null: re.Pattern) -> Row:
    for name in filter(zero_is_null.fullmatch, columns):
        columns[name] = [None if field == 0 else field for field in columns[name]]
    return columns


def csv_time_unit(columns: Collection[str]) -> str | None:
    """The unit of `time`, if the columns are srsRAN 4G's. An eNB's counts reports of 1 s."""
    if {"cc", "earfcn"}.issubset(columns):
        return "ms"
    return "s" if {"nof_ue", "dl_brate", "ul_brate"}.issubset(columns) else None
