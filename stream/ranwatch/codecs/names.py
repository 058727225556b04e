"""What a column's name says: its unit, its name as a KPI, and whether it can be a KPI at all."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ranwatch.codecs import vocabulary
from ranwatch.codecs.units import UNIT
from ranwatch.kpis import catalogue

DECLARED = "kpis."  # marks a column that its format declares a KPI; the rest is its exact name
_BRACKETED_UNIT = re.compile(rf"\s*[\[(]\s*(?:(?:unix|epoch) )?({UNIT})\s*[\])]", re.IGNORECASE)
_LONGEST = 256  # characters of a name that are searched for words
# What a KPI is split by: `DRB.UEThpDl.UEID` in 3GPP's style, and `cqi{pci="1"}` in Prometheus's.
_SPLIT_BY = re.compile(r"(?<=\w)\{.*\}$|(?:(\..+)\.(?:UEID|PLMN))$", re.IGNORECASE)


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
    if key(name) == "uptime" and unit_of(name) == "%":
        return None
    for reason, pattern in vocabulary.BY_NAME.items():
        if re.fullmatch(pattern, key(name)):
            return reason
    plain = _SPLIT_BY.sub(r"\1", _without_unit(name[:_LONGEST]))
    words = catalogue.words(plain)
    if unit_of(name) in ("ms", "us"):
        words += " ms"
    # A change of case need not start a word: `iMSI`.
    spellings = words, canonical(plain).replace("_", " ")
    found = (why for why, it in vocabulary.BY_WORDS if any(re.search(it, s) for s in spellings))
    return next(found, None)


def best(names: Iterable[str], ranks: str | Iterable[str]) -> list[str]:
    """The names that match a pattern, or the first of several that any of them matches."""
    for pattern in [ranks] if isinstance(ranks, str) else ranks:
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
        lambda name: canonical(name).removeprefix("tag_") == short.removeprefix("tag_"),
        lambda name: typed and canonical(name).startswith(f"{short}_"),
    ]
    for test in tests:
        if len(found := list(filter(test, names))) == 1:
            return found[0]
    return None
