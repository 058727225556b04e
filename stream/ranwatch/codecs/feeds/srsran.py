"""srsRAN: the Project gNB's JSON metrics in both generations, and the marks of 4G's CSV files."""

import re
from collections.abc import Collection, Sequence

from ranwatch.codecs import names
from ranwatch.codecs.feeds.shapes import Entry, Remembered, Row, Shape, entry, places

_ABOUT = ("timestamp", "pci")  # what a message says of all the UEs in a cell
# What each generation writes as 0 when it has no measurement.
_ZERO_UNTIL_25_04 = re.compile(r"cqi|(dl_|ul_)?ri|pu[sc]ch_snr_db")
_ZERO_FROM_25_10 = re.compile(r"(\w+_)?ta_ns|last_phr|(avg|max)_\w+_delay")
_OMITTED_FROM_25_10 = ("cqi", "pusch_snr_db", "pucch_snr_db")
OTHER_LAYERS = frozenset(
    {"cmd", "rlc_metrics", "du", "du_low", "ru", "cu-cp", "cu-up", "app_resource_usage"}
    | {"executor_metrics", "buffer_pool", "cell_metrics", "event_list"}
)


def until_25_04(message: Row) -> list[Entry]:
    """One cell's `ue_list` of `ue_container`s. An empty list is a heartbeat, if it has a PCI."""
    return _cell(message, message, [ue["ue_container"] for ue in message["ue_list"]], _OLDER)


def from_25_10(message: Row) -> list[Entry]:
    """`cells`, each with a flat `ue_list`. A cell with none gives a heartbeat."""
    entries = []
    for cell in message["cells"]:
        entries += _cell(message, cell, cell.get("ue_list") or [], _NEWER)
    return entries


def _cell(message: Row, cell: Row, ues: list[Row], shapes: Remembered) -> list[Entry]:
    ts, pci = message.get("timestamp"), cell.get("cell_metrics", {}).get("pci")
    if not ues and pci is not None:
        return [entry({"timestamp": ts, "pci": pci})]
    return [(shapes[tuple(ue)], (ts, pci, *ue.values())) for ue in ues]


def older_ue(columns: Sequence[str]) -> Shape:
    return Shape(places(columns), filter(_ZERO_UNTIL_25_04.fullmatch, columns))


def newer_ue(columns: Sequence[str]) -> Shape:
    sent = places(columns)
    if "rnti" in sent:
        sent.pop("ue", None)  # an index inside the DU, reused at once: the RNTI says more
    omitted = {name: None for name in _OMITTED_FROM_25_10 if not names.find(sent, name)}
    return Shape(omitted | sent, filter(_ZERO_FROM_25_10.fullmatch, sent))


_OLDER = Remembered[tuple[str, ...], Shape](lambda keys: older_ue(_ABOUT + keys))
_NEWER = Remembered[tuple[str, ...], Shape](lambda keys: newer_ue(_ABOUT + keys))


def csv_time_unit(columns: Collection[str]) -> str | None:
    """The unit of `time`, if the columns are srsRAN 4G's. An eNB's counts reports of 1 s."""
    if {"cc", "earfcn"}.issubset(columns):
        return "ms"
    return "s" if {"nof_ue", "dl_brate", "ul_brate"}.issubset(columns) else None
