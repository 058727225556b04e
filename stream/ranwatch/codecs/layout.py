"""Chooses what each column is for, from the names alone. Files and live feeds share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ranwatch.bundle.manifest import Columns
from ranwatch.codecs import names
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

DEFAULT_CELL = "default"
DECLARED = "kpis."  # marks a column that its format declares a KPI; the rest is its exact name
NOT_ASKED_FOR = "not asked for"
EXCLUDED = "excluded"
_NO_COLUMN = "none"
_SRSRAN_4G_UE = {"cc", "earfcn"}


@dataclass(frozen=True, slots=True)
class Layout:
    """A role may take several columns: a date and a time of day, or a site and a PCI."""

    time: list[str]
    cell: list[str]
    ue: list[str]
    label: str | None
    kpis: dict[str, str]  # column → KPI name; whether it holds numbers is not yet known
    left_out: dict[str, str]  # column → why
    one_ue: bool  # the rows are those of one UE, which no column names


def choose(
    columns: Sequence[str],
    settings: CaptureSettings,
    remembered: Columns,
    *,
    model_kpis: Sequence[str] | None = None,
    label: str | None = None,
) -> Layout:
    """A flag outranks what the bundle remembers, which outranks the names.

    `model_kpis` are taken under those names, whatever they look like, and no others are.
    """
    plain = [column for column in columns if not column.startswith(DECLARED)]
    time = [] if settings.period else _role("time", plain, settings.time, remembered.time)
    cell = _role("cell", plain, settings.cell, remembered.cell)
    ue = _role("ue", plain, settings.ue, remembered.ue)
    label = label and names.find(plain, label, typed=True)
    one_ue = not ue and (not cell or _SRSRAN_4G_UE.issubset(plain))
    if one_ue and cell:
        ue = ["cc"]  # it has a row for each carrier
    taken = {*time, *cell, *ue, label}
    free = [column for column in columns if column not in taken]
    native = len(plain) < len(columns)

    kpis: dict[str, str] = {}
    left_out: dict[str, str] = {}
    by_name = {column.removeprefix(DECLARED): column for column in free}
    excluded = [names.find(by_name, name, typed=True) for name in listed(settings.exclude)]
    wanted = model_kpis or asked_for(settings)
    if wanted:
        for name in wanted:
            if found := names.find(by_name, name, typed=not model_kpis):
                kpis.setdefault(by_name[found], name if model_kpis else kpi_name(by_name[found]))
        left_out = {c: names.never_a_kpi(c) or NOT_ASKED_FOR for c in free if c not in kpis}
    else:
        for column in free:
            if column.startswith(DECLARED) or kpi_name(column) in remembered.odd_kpis:
                kpis[column] = kpi_name(column)
            elif reason := names.never_a_kpi(column) or (native and 'outside "kpis"'):
                left_out[column] = reason
            else:
                kpis[column] = kpi_name(column)
    _tell_twins_apart(kpis)
    for name in filter(None, excluded):
        kpis.pop(by_name[name], None)
        left_out[by_name[name]] = EXCLUDED
    return Layout(time, cell, ue, label, kpis, left_out, one_ue)


def asked_for(settings: CaptureSettings) -> list[str]:
    return listed(settings.kpis)


def listed(flag: str | None) -> list[str]:
    return [name.strip() for name in (flag or "").split(",") if name.strip()]


def kpi_name(column: str) -> str:
    return column.removeprefix(DECLARED) if column.startswith(DECLARED) else names.canonical(column)


def _tell_twins_apart(kpis: dict[str, str]) -> None:
    """`errors` and `errors (%)` are two KPIs, so the one with a unit keeps it."""
    owners: dict[str, list[str]] = {}
    for column, name in kpis.items():
        owners.setdefault(name, []).append(column)
    for name, columns in owners.items():
        if len(columns) > 1:
            units = {column: names.unit_of(column) for column in columns}
            if len(set(units.values())) < len(columns):
                raise CaptureError(f"the columns {quoted(columns)} have one name. Rename one.")
            kpis.update({column: f"{name} ({unit})" for column, unit in units.items() if unit})


def _role(role: str, columns: list[str], flag: str | None, remembered: str | None) -> list[str]:
    if _NO_COLUMN in (flag, flag or remembered):
        return []
    if flag:
        if found := _named(columns, flag, typed=True):
            return found
        raise CaptureError(f'--{role} "{flag}" is not one of its columns: {quoted(columns)}.')
    if remembered and (found := _named(columns, remembered, typed=False)):
        return found
    found = names.best(columns, {"time": names.TIME, "cell": names.CELL, "ue": names.UE}[role])
    if len(found) > 1:
        what = "UE" if role == "ue" else role
        raise CaptureError(
            f"the columns {quoted(found)} could each be the {what}.\n"
            f'Choose one, e.g. --{role} "{found[0]}"'
        )
    if role == "time" and found and names.key(found[0]) == "time":
        return names.best(columns, ["date"])[:1] + found
    if role == "cell" and found and re.fullmatch(names.PCI, names.key(found[0])):
        return names.best(columns, [names.SITE, "host"])[:1] + found  # sites reuse PCIs
    return found


def _named(columns: list[str], wanted: str, typed: bool) -> list[str]:
    parts = [wanted] if wanted in columns else wanted.split(",")
    found = [column for part in parts if (column := names.find(columns, part, typed=typed))]
    return found if len(found) == len(parts) else []


def quoted(columns: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(f'"{column[:60]}"' for column in columns[:most])
    return shown + (f" and {len(columns) - most:,} more" if len(columns) > most else "")
