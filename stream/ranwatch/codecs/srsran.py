"""srsRAN: the Project gNB's JSON metrics in both generations, and the columns of 4G's CSV files."""

import re
from collections.abc import Collection
from typing import Any

Row = dict[str, Any]

# What each generation writes as 0 when it has no measurement.
_ZERO_UNTIL_25_04 = re.compile(r"cqi|(dl_|ul_)?ri|pu[sc]ch_snr_db")
_ZERO_FROM_25_10 = re.compile(r"(\w+_)?ta_ns|last_phr|(avg|max)_\w+_delay")
_OMITTED_FROM_25_10 = ("cqi", "pusch_snr_db", "pucch_snr_db")
_OTHER_LAYERS = {"rlc_metrics", "du", "du_low", "ru", "cu-cp", "cu-up", "app_resource_usage"}
_OTHER_LAYERS |= {"executor_metrics", "buffer_pool", "cell_metrics", "event_list"}


def is_metrics(message: Row) -> bool:
    if "ue_list" in message or "cmd" in message or isinstance(message.get("cells"), list):
        return True
    return any(isinstance(message[key], dict | list) for key in message.keys() & _OTHER_LAYERS)


def rows(message: Row) -> list[Row]:
    """A cell with no UEs gives a heartbeat, if it has a PCI. The other layers give no rows."""
    if "ue_list" in message:
        ues = _cell(message, message, [ue["ue_container"] for ue in message["ue_list"]])
        return list(map(corrected_until_25_04, ues))
    cells = message.get("cells") or ()
    ues = [row for it in cells for row in _cell(message, it, it.get("ue_list") or [])]
    return list(map(corrected_from_25_10, ues))


def _cell(message: Row, cell: Row, ues: list[Row]) -> list[Row]:
    about = {"timestamp": message.get("timestamp"), "pci": cell.get("cell_metrics", {}).get("pci")}
    return [about] if not ues and about["pci"] is not None else [about | ue for ue in ues]


def corrected_until_25_04(row: Row) -> Row:
    return _with_nulls(row, _ZERO_UNTIL_25_04)


def corrected_from_25_10(row: Row) -> Row:
    if "rnti" in row:
        row.pop("ue", None)  # an index inside the DU, reused at once: the RNTI says more
        sent = set(map(str.lower, row))
        row = {name: None for name in _OMITTED_FROM_25_10 if name not in sent} | row
    return _with_nulls(row, _ZERO_FROM_25_10)


def _with_nulls(row: Row, zero_is_null: re.Pattern) -> Row:
    return row | {key: None for key, it in row.items() if it == 0 and zero_is_null.fullmatch(key)}


def csv_time_unit(columns: Collection[str]) -> str | None:
    """The unit of `time`, if the columns are srsRAN 4G's. An eNB's counts reports of 1 s."""
    if {"cc", "earfcn"}.issubset(columns):
        return "ms"
    return "s" if {"nof_ue", "dl_brate", "ul_brate"}.issubset(columns) else None
