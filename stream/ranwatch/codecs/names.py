"""What a column's name says: its unit, its name as a KPI, and whether it can be a KPI at all."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ranwatch.codecs.units import UNIT

DECLARED = "kpis."  # marks a column that its format declares a KPI; the rest is its exact name
_BRACKETED_UNIT = re.compile(rf"\s*[\[(]\s*(?:(?:unix|epoch) )?({UNIT})\s*[\])]", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_TIME_UNIT = "(?:[mun]?s|secs?|seconds|millis|milliseconds)?"

# Each role's names, best first, as patterns over `key(name)`.
TIME = (
    f"ts|timestamp|datetime|(?:ts|timestamp|time)?(?:epoch|unix|utc)(?:time|timestamp)?{_TIME_UNIT}",
    f"(?:ts|timestamp|time){_TIME_UNIT}",
    r".*timestamp.*|(?:event|report|meas|measurement|sample|log|local|start|begin)time|createdat",
    "(?:periodstart|init|result|record|collect|collection)time|(?:period|interval|rop)start",
    f"(?:t|elapsed|elapsedtime|timeelapsed|uptime|simtime|reltime|timesincestart){_TIME_UNIT}",
    "date|seconds|millis",
    "(?:period)?(?:end|stop)time",
    "(?:start|begin)date|dateid|day",
)
DATE = "(?:start|begin)?date|dateid|day"
HOUR, MINUTE = "hour(?:id)?", "minute|minid"
IMSI = "(?:ue)?(?:imsi|supi)(?:complete)?"
UE = (
    IMSI,
    "imei|msisdn",
    "(?:ue|user|device|subscriber|terminal)(?:id|name)?",
    "(?:amf|ran|gnb|gnbcu|gnbdu|cu|du)ue(?:ngap|f1ap)?id",
    "(?:ue)?c?rnti",
    "ue(?:index|idx)",
)
PCI = "(?:serving|nr)?(?:pci|physcellid|physicalcellid)"
SITE = "(?:site|gnb|gnodeb|enb|enodeb|e2node|bs|basestation|du)(?:id|name)?"
VENDOR_SITE = "(?:(?:mr|ln|nr|w)?bts|managedelement|[eg]?nodeb(?:function)?|erbs|ne)(?:id|name)?"
GLOBAL_CELL = ".*(?:identity|globalid|globalcell|cgi|nci|eci).*"
CELL_NAME = "(?:.*cell|lncel|nrcel|wcel)name|lncel|nrcel|wcel|e?utrancell(?:fdd|tdd)?|nrcell[cd]u"
LOCAL_CELL = "(?:local|nrdu|eutran(?:fdd|tdd)?)cell(?:id)?|celllocalid|lcrid|(?:lncel|nrcel)id|cid"
OBJECT = "object(?:name)?|measobj(?:instid|ldn)|moid|l?dn"
CELL = (
    "(?:serving|nr|global)?cell(?:id|identity|globalid)?|n?r?cgi|ecgi|nci|eci",
    "cellname|sector(?:id)?",
    CELL_NAME,
    PCI,
    OBJECT,
    LOCAL_CELL,
    SITE,
    VENDOR_SITE,
)

# A word that says what a column is, wherever it stands in the name: `pci_neigh`, `Jammer_Power`.
_BY_ANY_WORD = {
    "a label": "label labels anomaly anomalous abnormal unusual malicious jammer jamming jammed "
    "truth outlier regime scenario",
    "an id": "id identity uuid imsi supi imei msisdn tmsi guti rnti pci psc bsic cgi "
    "nci earfcn uarfcn arfcn nrarfcn bcch plmn mcc mnc tac lac",
    "a time": "timestamp datetime epoch sfn",
    "a position": "lat latitude lon lng longitude altitude",
}
# A word that says so only at the end: `src_ip` is an id, and `IP Throughput` is a KPI.
_BY_LAST_WORD = {
    "a label": "fault faulty attack category class",
    "an id": "tag host ip port version",
    "a time": "date",
    "a position": "pos position gps",
}
# With one of these, a name is a measurement of what its other words name: `rnti_count`.
_QUANTITY = re.compile(
    r"count|cnt|num|nof|nbr|total|tot|sum|avg|average|mean|max|rate|ratio|percent|pct|usage|"
    r"utili[sz]ation|throughput|thp|volume|traffic|latency|delay|duration|att|attempts?|succ|sr|"
    r"success(es)?|fail(ures?)?|errors?|drops?|loss|(conflict|collision|confusion|change|update)s?"
)
# A name made only of these is a point in time. With any other word it is a duration, and a KPI.
_TIME_WORDS = re.compile(
    r"time|date|start|begin|end|stop|period|result|report(ing)?|record|collect(ion)?|local|utc|"
    r"gmt|unix|delta|offset|since|elapsed|uptime|connected(time)?|system|sim|wall|clock|of|day|"
    r"(start|begin|end|stop)time|[mun]?s|secs?|seconds|min|\d+"
)
_PARTS_OF_TIME = "slot|subframe|frame|tti|year|month|week|weekday|dayofweek|hourofday|second|"
_PARTS_OF_TIME += "timezone|interval|gran(?:ularity)?(?:period)?|period(?:duration)?"
_OTHER_IDS = (
    r"n(?:cell|lac)?\d|cc|node|band|name|operator|carrier|subnet(?:work)?|rac|bsc|rnc|5?qc?i"
)
_BY_KEY = {
    "a time": "|".join([*TIME, HOUR, MINUTE, _PARTS_OF_TIME]),
    "an id": "|".join([*UE, *CELL, _OTHER_IDS, "(?:beam|slice|cellhex)(?:id)?"]),
    "a position": "(?:pos|position|gps)?[xyz]|long|alt|height|azimuth",
    "a label": "target|(?:is)?(?:outage|incident)|"
    "(?:fault|attack|class)(?:type|name|kind|flag|on|active|cat)",
    "a row number": r"table|index|idx|row(id)?|no|seq(uence)?|sample|step|unnamed\d+|indexlevel\d",
    "a host statistic": r"proc[rv]mem(?:kb)?|sysmem|sys(?:tem)?load|threadcount|cpu\d+",
}


@lru_cache(maxsize=8192)
def canonical(name: str) -> str:
    """The name of a column as a KPI: `tx_brate downlink [Mbps]` → `tx_brate_downlink`."""
    return re.sub(r"[\W_]+", "_", _without_unit(name).casefold()).strip("_")


@lru_cache(maxsize=8192)
def key(name: str) -> str:
    """What two spellings of one name share: `UE ID`, `ue-id` and `ueId` → `ueid`."""
    return canonical(name).replace("_", "")


@lru_cache(maxsize=8192)
def unit_of(name: str) -> str | None:
    found = _BRACKETED_UNIT.search(unicodedata.normalize("NFKC", name))
    return found[1] if found else None


def _without_unit(name: str) -> str:
    return _BRACKETED_UNIT.sub("", unicodedata.normalize("NFKC", name))


@lru_cache(maxsize=8192)
def never_a_kpi(name: str) -> str | None:
    """Why a column of this name is not a KPI, if it is not."""
    if not key(name):
        return "no name"
    if name.startswith("tag_"):
        return "a tag"
    for reason, pattern in _BY_KEY.items():
        if re.fullmatch(pattern, key(name)):
            return reason
    # ns-O-RAN marks a 3GPP counter that is measured for each UE so: `DRB.UEThpDl.UEID`.
    name = re.sub(r"(\..+)\.UEID$", r"\1", _without_unit(name), flags=re.IGNORECASE)
    words = [word.lower() for word in _WORD.findall(name)] or [name]
    if words[-1] != "id" and any(map(_QUANTITY.fullmatch, words)):
        return None
    for reason, marks in _BY_ANY_WORD.items():
        if not {*words, *canonical(name).split("_")}.isdisjoint(marks.split()):
            return reason
    for reason, marks in _BY_LAST_WORD.items():
        if words[-1] in marks.split():
            return reason
    if re.search("cellid|ueid$|nodeid", key(name)):
        return "an id"
    if re.search("time|elapsed", key(name)) and all(map(_TIME_WORDS.fullmatch, words)):
        return "a time"
    return None


def best(names: Iterable[str], ranks: Iterable[str]) -> list[str]:
    """The names that match the first of `ranks` that any of them matches."""
    for pattern in ranks:
        if found := [name for name in names if re.fullmatch(pattern, key(name))]:
            return found
    return []


def find(names: Iterable[str], wanted: str, *, typed: bool = False) -> str | None:
    """The one name that is a spelling of `wanted`. What a user `typed` may be its first words."""
    short = canonical(wanted)
    tests = [
        lambda name: name == wanted,
        lambda name: canonical(name) == short and unit_of(name) == unit_of(wanted),
        lambda name: key(name) == key(wanted),
        lambda name: canonical(name) == f"tag_{short}",
        lambda name: typed and canonical(name).startswith(f"{short}_"),
    ]
    for test in tests:
        if len(found := list(filter(test, names))) == 1:
            return found[0]
    return None
