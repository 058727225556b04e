"""Looks a KPI's name up in `catalogue.toml`."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from ranwatch.kpis.signals import Kind

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_DIRECTIONS = {
    "down": re.compile(r"\bdl|dl\b|down|\btx\b|pdsch"),
    "up": re.compile(r"\bul|ul\b|\bup(link|load)?\b|\brx\b|pu[sc]ch|\bbsr\b"),
}


class CatalogueEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `catalogue.toml`, which describes these fields."""

    kind: Kind
    match: str = ""
    role: str = ""
    material: float = 0.0
    relative: float = 0.0
    span: float = 1.0
    skewed: bool = False
    idle: bool = False
    none: float | None = None
    steady: bool = False
    counts: bool = False
    pages: bool = True


# For a KPI whose kind the user gave, and whose unit is not known.
_BY_KIND: dict[Kind, CatalogueEntry] = {
    "errors": CatalogueEntry("errors", role="errors", material=0.02, counts=True),
    "success": CatalogueEntry("success", role="availability", material=0.02),
    "delay": CatalogueEntry("delay", relative=1.0, skewed=True, idle=True),
    "load": CatalogueEntry("load", counts=True),
    "unknown": CatalogueEntry("unknown", counts=True),
}


def look_up(name: str, kind: Kind | None = None) -> CatalogueEntry:
    """The entry for a name. A `kind` overrides the catalogue's."""
    text = words(name)
    found = next((entry for entry in _entries() if re.search(entry.match, text)), None)
    if found and kind in (None, found.kind) and (kind is None or found.pages):
        return found
    kind = kind or "unknown"
    return _BY_KIND.get(kind, CatalogueEntry(kind))


def words(name: str) -> str:
    """`DRB.UEThpDl` → `drb ue thp dl`."""
    return " ".join(_WORD.findall(name)).lower()


def direction(name: str) -> str | None:
    """The link that a KPI is about, `down` or `up`, if its name says so."""
    return next((link for link, marks in _DIRECTIONS.items() if marks.search(words(name))), None)


@cache
def _entries() -> list[CatalogueEntry]:
    text = files(__package__).joinpath("catalogue.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text)["kpi"], list[CatalogueEntry])
