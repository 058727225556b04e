"""Counts what the columns of a capture hold, and so which of them prove to be KPIs."""

from dataclasses import dataclass, field, replace

import numpy as np

from ranwatch.capture.source import CaptureFile
from ranwatch.codecs import names, units
from ranwatch.codecs.conversion import ConvertedTable
from ranwatch.codecs.layout import Layout
from ranwatch.errors import CaptureError


@dataclass(slots=True)
class KpiColumn:
    """What the files hold under one KPI's name."""

    column: str
    numbers: int = 0
    unreadable: int = 0
    example: str = ""  # the first unreadable field, and where it is
    units: dict[str, str] = field(default_factory=dict)  # unit → the first file with it

    @property
    def is_text(self) -> bool:
        return self.unreadable > self.numbers

    @property
    def unit(self) -> str | None:
        return next(iter(self.units), None)

    def check_units(self) -> None:
        if len(set(map(units.spelling, self.units))) > 1:
            uses = " and ".join(f"{unit} in {source}" for unit, source in self.units.items())
            raise CaptureError(
                f'"{self.column}" is given in {uses}.\n'
                "Convert it to one unit, or leave it out with --exclude"
            )


class KpiColumns(dict[str, KpiColumn]):
    """By the KPI's name."""

    def __init__(self, known_units: dict[str, str]) -> None:
        self.units = dict(known_units)  # by KPI: what a field in another unit is converted to
        self._spellings: dict[str, str] = {}

    def in_first_spelling(self, layout: Layout) -> Layout:
        """`dlMcs` in one file is the `dl_mcs` of another, unless one file has both."""
        first = {
            column: self._spellings.setdefault(kpi.replace("_", "").lower(), kpi)
            for column, kpi in layout.kpis.items()
        }
        return replace(layout, kpis=first) if len(set(first.values())) == len(first) else layout

    def count(self, part: ConvertedTable, source: CaptureFile) -> None:
        """Rows with an error do not count."""
        is_number = np.isfinite(part.records.values) | part.placeholders
        is_number[list(part.errors)] = part.absent[list(part.errors)] = False
        numbers = is_number.sum(axis=0).tolist()
        for column, kpi in part.table.layout.kpis.items():
            found = self.setdefault(kpi, KpiColumn(column.removeprefix(names.DECLARED)))
            source.kpis.add(kpi)
            in_header, at = names.unit_of(column), part.kpis.index(kpi)
            if unit := in_header or part.units.get(kpi):
                found.units.setdefault(unit.lower() if in_header else unit, source.name)
                self.units.setdefault(kpi, unit)
            found.numbers += numbers[at]
            if not isinstance(fields := part.table.columns[column], np.ndarray):
                words = np.flatnonzero(part.absent[:, at])
                found.unreadable += len(words)
                if len(words) and not found.example:
                    where = f"{source.name}, {source.place} {part.table.place[words[0]]:,}"
                    found.example = f'"{str(fields[words[0]])[:30]}" ({where})'

    def remarks(self, kpis: list[str]) -> list[str]:
        found = []
        for name, kpi in self.items():
            if kpi.unreadable and name in kpis:
                found.append(
                    f'"{kpi.column}": {kpi.unreadable:,} of its values are not numbers, and were '
                    f"read as missing, e.g. {kpi.example}"
                )
            elif kpi.unreadable and kpi.numbers:
                found.append(f'"{kpi.column}" is left out: mostly not numbers, e.g. {kpi.example}')
        return found
