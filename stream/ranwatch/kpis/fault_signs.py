"""Which sign of a fault each signal can show. Signs are finer than kinds, and decide the cause."""

import re
from typing import Literal

from ranwatch.kpis.catalogue import look_up, words
from ranwatch.kpis.signals import Signal

Sign = Literal[
    "power",  # RSRP or path loss
    "other_power",  # RSSI or power headroom, which interference moves too
    "quality",  # of the radio link: SINR, CQI, MCS
    "rsrq",  # which also falls as the cell's load rises
    "noise",
    "noise_by_sinr",  # SINR less RSRP
    "block_errors",
    "throughput",  # that a user can get
    "delay",
    "loss",  # of packets
    "failures",  # of calls, connections and handovers
    "availability",
    "queue",
    "resources",
    "traffic",
    "in_use",  # the share of UEs with traffic
    "users",
]

_BY_FORM: dict[str, Sign] = {
    "difference": "noise_by_sinr",
    "per": "throughput",
    "in_use": "in_use",
    "ues": "users",
}
_LOADS: dict[str, Sign] = {
    "buffer": "queue",
    "resources": "resources",
    "rate": "traffic",
    "packets": "traffic",
    "users": "users",
}
_OF_THE_LINK = re.compile(r"spectral|\bse\b|(phy|link) ?(rate|speed)|rate ?last")
_OF_PACKETS = re.compile(
    r"packet|pkt|ping|pdcp|sdu|rtp|gtp|loss|\b(plr|pdr|lost)\b|discard|deliver"
)
_OF_RESOURCES = re.compile(r"alloc|prb|\brbs?\b")


def sign_of(signal: Signal) -> Sign | None:
    if signal.form in _BY_FORM:
        return _BY_FORM[signal.form]
    if signal.kpi is None:
        return None
    entry, name = look_up(signal.kpi), words(signal.kpi)
    if entry.kind != signal.kind and signal.form in ("plain", "shortfall"):
        entry = look_up(signal.kpi, signal.kind)
    match signal.kind:
        case "coverage":
            return "power" if entry.role or not entry.match else "other_power"
        case "quality" if entry.skewed and not _OF_THE_LINK.search(name):
            return "throughput"
        case "quality":
            return "rsrq" if re.search(r"rsrq|^qual$", name) else "quality"
        case "noise" | "delay":
            return signal.kind
        case "success" | "errors" if entry.role.endswith("availability") and entry.match:
            return "availability"
        case "errors" if entry.material >= 0.1:
            return "block_errors"
        case "success" | "errors":
            return "loss" if _OF_PACKETS.search(name) else "failures"
        case "load" if entry.role == "buffer" and _OF_RESOURCES.search(name):
            return "resources"
        case "load":
            return _LOADS.get(entry.role)
    return None
