"""Chooses what each column is for, from the names alone. Files and topics share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ranwatch.bundle.manifest import Columns
from ranwatch.codecs import names, vocabulary
from ranwatch.codecs.names import DECLARED
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

DEFAULT_CELL = "default"
NOT_ASKED_FOR = "not asked for"
EXCLUDED = "excluded"
NO_COLUMN = "none"
_ROLES = {"time": vocabulary.TIME, "cell": vocabulary.CELL, "ue": vocabulary.UE}
_NATIVE_KEYS = {"time": "ts", "cell": "cell", "ue": "ue"}
_SRSRAN_4G_UE = {"cc", "earfcn"}


class LongColumns(NamedTuple):
    """The columns of a table that has one KPI in each row."""

    name: list[str]
    value: str
    unit: str | None


@dataclass(frozen=True, slots=True)
class Layout:
    """A role may take several columns: a date and a time of day, or a site and a PCI."""

    time: list[str]
    cell: list[str]
    ue: list[str]
    kpis: dict[str, str]  # column → KPI name; whether it holds numbers is not yet known
    left_out: dict[str, str]  # column → why
    label: str | None = None
    one_ue: bool = False  # the rows are those of one UE, which no column names
    short_cell: list[str] = field(default_factory=list)  # replaces `cell` if its ids are unique
    other_ue: list[str] = field(default_factory=list)  # for `ue`, in a row that has none there
    long: LongColumns | None = None

    @property
    def texts(self) -> set[str]:
        """The columns that are read as text, even where they look like numbers."""
        parts_of_time = self.time if len(self.time) > 1 else []
        return {*self.row_ids, *self.other_ue, *parts_of_time}

    @property
    def row_ids(self) -> list[str]:
        """The columns that tell two rows of one time apart."""
        return [*self.cell, *self.ue, *(self.long.name if self.long else [])]

    @property
    def used(self) -> set[str | None]:
        values = (self.long.value, self.long.unit) if self.long else self.kpis
        return {*self.texts, *self.time, *values, self.label}


@dataclass(frozen=True)
class ColumnChooser:
    """A flag comes first, then what the bundle remembers, and then the names."""

    settings: CaptureSettings = field(default_factory=CaptureSettings)
    remembered: Columns = field(default_factory=Columns)
    model_kpis: Sequence[str] = ()  # taken under these names, and no others are
    label: str | None = None

    def layout(self, columns: Sequence[str], native: bool = False) -> Layout:
        """A flag's column may be missing, as in a heartbeat. See `check_flags`."""
        plain = [column for column in columns if not column.startswith(DECLARED)]
        time = [] if self.settings.period else self._role("time", plain, native)
        cell, ue = (self._role(role, plain, native) for role in ("cell", "ue"))
        label = self.label and names.find(plain, self.label, typed=True)
        one_ue = not ue and (not cell or _SRSRAN_4G_UE.issubset(plain))
        if one_ue and cell:
            ue = ["cc"]  # it has a row for each carrier
        taken = {*time, *cell, *ue, label}
        kpis, left_out = self.kpis([column for column in columns if column not in taken])
        others = [column for column in plain if column not in taken and column not in kpis]
        may_lack_id = len(ue) == 1 and (native or names.best(ue, vocabulary.IMSI))
        other_ue = names.best(others, vocabulary.UE)[:1] if may_lack_id else []
        return Layout(time, cell, ue, kpis, left_out, label, one_ue, [], other_ue)

    def kpis(self, columns: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The name of each column that may be a KPI, and why each other one is left out."""
        by_name = {column.removeprefix(DECLARED): column for column in columns}
        declaring = any(column.startswith(DECLARED) for column in columns)
        kpis: dict[str, str] = {}
        left_out: dict[str, str] = {}
        for column in columns:
            if column.startswith(DECLARED) or _kpi_name(column) in self.remembered.odd_kpis:
                kpis[column] = _kpi_name(column)
            elif reason := names.never_a_kpi(column) or (declaring and 'outside "kpis"'):
                left_out[column] = reason
            else:
                kpis[column] = _kpi_name(column)
        if wanted := self.model_kpis or listed(self.settings.kpis):
            kpis = {}
            for name in wanted:
                if found := names.find(by_name, name, typed=not self.model_kpis):
                    column = by_name[found]
                    kpis.setdefault(column, name if self.model_kpis else _kpi_name(column))
            left_out = {it: left_out.get(it, NOT_ASKED_FOR) for it in columns if it not in kpis}
        for name in listed(self.settings.exclude):
            if found := names.find(by_name, name, typed=True):
                kpis.pop(by_name[found], None)
                left_out[by_name[found]] = EXCLUDED
        return _with_units_where_names_repeat(kpis), left_out

    def check_flags(self, columns: Sequence[str]) -> None:
        for role in _ROLES:
            flag = getattr(self.settings, role)
            if flag and flag != NO_COLUMN and not _named(columns, flag, typed=True):
                raise CaptureError(
                    f'--{role} "{flag}" is not one of its columns: {quoted(columns)}.'
                )

    def _role(self, role: str, columns: list[str], native: bool) -> list[str]:
        flag, remembered = getattr(self.settings, role), getattr(self.remembered, role)
        if flag == NO_COLUMN or (remembered == NO_COLUMN and not flag and not native):
            return []
        if flag and (found := _named(columns, flag, typed=True)):
            return found
        if remembered and (found := _named(columns, remembered, typed=False)):
            return found
        if native and _NATIVE_KEYS[role] in columns:
            return [_NATIVE_KEYS[role]]
        found = names.best(columns, _ROLES[role])
        if len(found) > 1 and role == "cell":  # such as ZTE's "Cell ID" and "cellId"
            found = names.best(found, vocabulary.VENDOR_SITE)[:1] or found
            found = (
                names.best(found, vocabulary.GLOBAL_CELL)
                or names.best(columns, vocabulary.CELL_NAME)
                or found
            )
        if len(found) > 1:
            raise CaptureError(
                f"the columns {quoted(found)} could each be the {'UE' if role == 'ue' else role}.\n"
                f"Choose one with --{role}"
            )
        return time_columns(found, columns) if role == "time" else _with_site(found, columns)


def time_columns(found: list[str], columns: list[str]) -> list[str]:
    """Adds the other columns of a time that is written in parts, such as a date and an hour."""
    date = names.best(columns, vocabulary.DATE)[:1]
    if date and found == date:
        hour, minute = (names.best(columns, it)[:1] for it in (vocabulary.HOUR, vocabulary.MINUTE))
        year_and_month = names.best(columns, "year")[:1] + names.best(columns, "month")[:1]
        if names.key(date[0]) == "day" and len(year_and_month) == 2:
            date = year_and_month + date
        return date + hour + minute if hour else date
    as_dates = [re.sub(r"time(?:(?:utc|gmt)\d*)?", "date", names.key(it)) for it in found]
    if date and as_dates == [names.key(date[0])]:
        return date + found
    return found


def _with_site(found: list[str], columns: list[str]) -> list[str]:
    """Sites use the same PCIs and local ids."""
    if names.best(found, vocabulary.PCI):
        return names.best(columns, [vocabulary.SITE, "host"])[:1] + found
    return _site(columns) + found if names.best(found, vocabulary.LOCAL_CELL) else found


def with_full_cell(layout: Layout) -> Layout:
    """For files: adds the columns that may tell two cells with one id apart."""
    cell, others = layout.cell, list(layout.left_out)
    added = []
    if len(cell) == 1 and not names.best(cell, vocabulary.UNIQUE_CELL):
        added = _site(others) or names.best(others, [vocabulary.CELL_NAME, vocabulary.OBJECT])[:1]
        if not added and names.best(cell, ["cellid", vocabulary.PCI]):  # every gNB has a cell 1
            added = names.best(others, vocabulary.HOST)[:1]
    if names.best(cell, vocabulary.PCI) and not layout.one_ue:  # a site's carriers share a PCI
        added += names.best(others, vocabulary.CHANNEL)[:1]
    return replace(layout, cell=added + cell, short_cell=cell) if added else layout


def _site(columns: list[str]) -> list[str]:
    return names.best(columns, [vocabulary.SITE, vocabulary.VENDOR_SITE, vocabulary.NODE])[:1]


def _kpi_name(column: str) -> str:
    return column.removeprefix(DECLARED) if column.startswith(DECLARED) else names.canonical(column)


def _with_units_where_names_repeat(kpis: dict[str, str]) -> dict[str, str]:
    """`errors` and `errors (%)` are two KPIs, so the one with a unit keeps it."""
    owners: dict[str, list[str]] = {}
    for column, name in kpis.items():
        owners.setdefault(name, []).append(column)
    for name, columns in owners.items():
        if len(columns) > 1:
            units = {column: names.unit_of(column) for column in columns}
            if len(set(units.values())) < len(columns):
                raise CaptureError(f"the columns {quoted(columns)} have the same name. Rename one.")
            kpis.update({column: f"{name} ({unit})" for column, unit in units.items() if unit})
    return kpis


def _named(columns: Sequence[str], wanted: str, typed: bool) -> list[str]:
    """The columns that a setting such as `site,cell` names. Empty unless all of them exist."""
    parts = [wanted] if wanted in columns else wanted.split(",")
    found = [column for part in parts if (column := names.find(columns, part, typed=typed))]
    return found if len(found) == len(parts) else []


def listed(flag: str | None) -> list[str]:
    return [name.strip() for name in (flag or "").split(",") if name.strip()]


def quoted(columns: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(f'"{column[:60]}"' for column in columns[:most])
    return shown + (f" and {len(columns) - most:,} more" if len(columns) > most else "")
