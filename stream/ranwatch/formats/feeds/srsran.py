"""srsRAN: the Project gNB's JSON metrics in both generations, and the marks of 4G's CSV files."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from ranwatch.formats import names

Row = dict[str, Any]

# What each generation writes as 0 when it has no measurement.
_ZERO_UNTIL_25_04 = re.compile(r"cqi|(dl_|ul_)?ri|pu[sc]ch_snr_db")
_ZERO_FROM_25_10 = re.compile(r"(\w+_)?ta_ns|last_phr|(avg|max)_\w+_delay")
_OMITTED_FROM_25_10 = ("cqi", "pusch_snr_db", "pucch_snr_db")
OTHER_LAYERS = frozenset(
    {"cmd", "rlc_metrics", "du", "du_low", "ru", "cu-cp", "cu-up", "app_resource_usage"}
    | {"executor_metrics", "buffer_pool", "cell_metrics", "event_list"}
)


def until_25_04(message: Row) -> list[Row]:
    """One cell's `ue_list` of `ue_container`s. An empty list is a heartbeat, if it has a PCI."""
    rows = [older_ue(_about(message, message) | ue["ue_container"]) for ue in message["ue_list"]]
    return rows or _heartbeat(_about(message, message))


def from_25_10(message: Row) -> list[Row]:
    """`cells`, each with a flat `ue_list`. A cell with none gives a heartbeat."""
    rows = []
    for cell in message["cells"]:
        about = _about(message, cell)
        rows += [newer_ue(about | ue) for ue in cell.get("ue_list") or ()] or _heartbeat(about)
    return rows


def _about(message: Row, cell: Row) -> Row:
    return {"timestamp": message.get("timestamp"), "pci": cell.get("cell_metrics", {}).get("pci")}


def _heartbeat(about: Row) -> list[Row]:
    return [] if about["pci"] is None else [about]


def older_ue(row: Row) -> Row:
    return _without_zeros(row, _ZERO_UNTIL_25_04)


def newer_ue(row: Row) -> Row:
    if "rnti" in row:
        row.pop("ue", None)  # an index inside the DU, reused at once: the RNTI says more
    return _without_zeros(_omitted(tuple(row)) | row, _ZERO_FROM_25_10)


@lru_cache(maxsize=256)
def _omitted(keys: tuple[str, ...]) -> Row:
    return {name: None for name in _OMITTED_FROM_25_10 if not names.find(keys, name)}


def _without_zeros(row: Row, pattern: re.Pattern) -> Row:
    for name in _matching(tuple(row), pattern):
        if row[name] == 0:
            row[name] = None
    return row


@lru_cache(maxsize=256)
def _matching(keys: tuple[str, ...], pattern: re.Pattern) -> list[str]:
    return list(filter(pattern.fullmatch, keys))


def csv_time_unit(columns: Collection[str]) -> str | None:
    """The unit of `time`, if the columns are srsRAN 4G's. An eNB's counts reports of 1 s."""
    if {"cc", "earfcn"}.issubset(columns):
        return "ms"
    return "s" if {"nof_ue", "dl_brate", "ul_brate"}.issubset(columns) else None
