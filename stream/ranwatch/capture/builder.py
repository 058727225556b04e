"""Puts the records of a capture's tables in the store, and keeps count of what they hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture import advice, long_tables
from ranwatch.capture.source import HARMLESS, SAMPLE_ROWS, Sample, Source
from ranwatch.capture.store import Store
from ranwatch.capture.timing import FileClock, PeriodClock
from ranwatch.codecs import columns, names, tables, times, values
from ranwatch.codecs.clock import usual_clock
from ranwatch.codecs.layout import DEFAULT_CELL, Chooser, Layout, with_full_cell
from ranwatch.codecs.names import DECLARED
from ranwatch.codecs.tables import Rows, Table
from ranwatch.errors import CaptureError
from ranwatch.records import Records
from ranwatch.settings import CaptureSettings

_MOST_SAMPLES = 10  # files whose first rows are kept, to explain an error


@dataclass(slots=True)
class Tally:
    """What the files hold under one KPI's name."""

    column: str
    code: int
    numbers: int = 0
    unreadable: int = 0
    example: str = ""  # the first unreadable field, and where it is
    units: dict[str, str] = field(default_factory=dict)  # unit → the first file with it
    sources: set[int] = field(default_factory=set)


class CaptureBuilder:
    """A file's reader asks it to `choose` the columns, and then gives it tables to `add`."""

    def __init__(
        self, settings: CaptureSettings, manifest: Manifest | None, label: str | None
    ) -> None:
        if settings.time and settings.period:
            raise CaptureError("--period stands in place of --time. Give only one of them.")
        known = manifest.columns if manifest else Columns()
        known = msgspec.structs.replace(known, timezone=settings.timezone or known.timezone)
        self.settings, self.store, self.usual_clock = settings, Store(), usual_clock(known)
        self.chooser = Chooser(settings, known, manifest.kpis if manifest else None, label)
        self.period_ms = None if settings.time else known.period_ms
        if settings.period:
            self.period_ms = times.duration_ms(settings.period, "--period")
        self.by_period = False
        self.sources: list[Source] = []
        self.tallies: dict[str, Tally] = {}
        self.left_out: dict[str, str] = {}
        self._units = dict(known.units)  # by KPI: what a field in another unit is converted to
        self._series: dict[
            tuple, int
        ] = {}  # by the file's part of the name, cell, UE and heartbeat
        self._short_cells: dict[tuple[str, str], str] = {}  # by that part, and the full name
        self._layout = lru_cache(256)(self.chooser.layout)
        self._period_clock = PeriodClock(self.period_ms or 0)
        self._clock: FileClock | PeriodClock | None = None
        self._spellings: dict[str, str] = {}

    @contextmanager
    def reading(self, source: Source) -> Iterator[None]:
        self.source, self._clock = source, None
        self.sources.append(source)
        self._period_clock.new_file()
        try:
            with self.store.explaining_errors():
                yield
            _check_skipped(source)
        except CaptureError as error:
            raise CaptureError(f"{source.name}: {error}") from None

    def choose(self, sample: Sample, native: bool = False) -> Layout:
        layout = long_tables.recognised(self._layout(tuple(sample), native), sample)
        layout = layout if self.settings.cell else with_full_cell(layout)
        if (
            layout.other_ue
            and not native
            and not any(str(it or "").strip("0 ") for it in sample[layout.ue[0]])
        ):
            left_out = {it: why for it, why in layout.left_out.items() if it not in layout.other_ue}
            layout = replace(
                layout, ue=layout.other_ue, left_out=left_out | {layout.ue[0]: "no ids"}
            )
        widest = self.source.layout
        if (len(layout.kpis), len(layout.time)) > (len(widest.kpis), len(widest.time)):
            self.source.layout = layout
            if len(self.sources) <= _MOST_SAMPLES:
                self.source.sample = {name: it[:SAMPLE_ROWS] for name, it in sample.items()}
        return layout

    def add(self, found: list[Table]) -> None:
        """Takes tables that together hold the next stretch of the file."""
        if not (found := [table for table in found if len(table.place)]):
            return
        self.source.format = self.source.format or found[0].format
        self._clock = self._clock or self._clock_for(max(found, key=lambda it: len(it.place)))
        for table in found:
            self._note_columns(table)
            for part in (
                long_tables.by_kpi(table, self.chooser, self.left_out) if table.layout.long else ()
            ):
                self._store([self._converted(part)], long=True)
        self._store([self._converted(table) for table in found if not table.layout.long])

    def _clock_for(self, table: Table) -> FileClock | PeriodClock | None:
        clock = (
            FileClock(table, self.source, self.settings, self.usual_clock)
            if table.layout.time
            else None
        )
        # A bundle's --period stood in for lost times, but this file may have its own.
        if self.period_ms and not (clock and (table.layout.long or clock.tells_rows_apart(table))):
            self.by_period = True
            return self._period_clock
        return clock

    def _note_columns(self, table: Table) -> None:
        layout = table.layout
        for column, why in layout.left_out.items():
            self.left_out.setdefault(column.removeprefix(DECLARED), why)
        if layout.short_cell:
            full, short = (
                tables.joined_ids(table, it, {}) for it in (layout.cell, layout.short_cell)
            )
            self._short_cells |= {
                (self._prefix, a): b for a, b in set(zip(full, short, strict=True)) if b and a != b
            }

    def _converted(self, table: Table) -> Rows:
        layout, model_kpis = table.layout, self.chooser.model_kpis
        if not model_kpis:  # `dlMcs` in one file is the `dl_mcs` of another, unless one has both
            alike = [
                self._spellings.setdefault(it.replace("_", "").lower(), it)
                for it in layout.kpis.values()
            ]
            if len(set(alike)) == len(alike):
                table.layout = replace(layout, kpis=dict(zip(layout.kpis, alike, strict=True)))
        clock = self._clock.clock if isinstance(self._clock, FileClock) else self.usual_clock
        check_fit = not (layout.long or self.settings.allow_misfit)
        part = tables.converted(
            table,
            None if self._clock is self._period_clock else clock,
            self._units,
            model_kpis if check_fit else None,
        )
        if (
            self._clock is self._period_clock
        ):  # such as a row of units, which has no time to show it
            for row in np.flatnonzero(~np.isfinite(part.records.values).any(axis=1)).tolist():
                if part.records.cell[row] == DEFAULT_CELL and not part.records.ue[row]:
                    part.faults[row] = tables.Fault(table.place[row], "", "no values")
        for place, _, detail, example in part.faults.values():
            self.source.skip(detail, place, 1, example)
        for column, kpi in table.layout.kpis.items():
            self._count(part, column, kpi)
        return part

    def _count(self, part: Rows, column: str, kpi: str) -> None:
        tally = self.tallies.setdefault(
            kpi, Tally(column.removeprefix(DECLARED), len(self.tallies))
        )
        tally.sources.add(len(self.sources) - 1)
        in_header = names.unit_of(column)
        if unit := in_header or part.units.get(kpi):
            tally.units.setdefault(unit.lower() if in_header else unit, self.source.name)
            self._units.setdefault(kpi, unit)
        fields, read = part.table.columns[column], part.records.values[:, part.kpis.index(kpi)]
        if part.faults:
            read[list(part.faults)] = np.nan
        numbers = int(np.count_nonzero(np.isfinite(read)))
        if not numbers and values.unmeasured(column):  # its numbers may all be such marks
            numbers = int(np.isfinite(columns.numbers(fields, ".", None)[0]).sum())
        tally.numbers += numbers
        if not isinstance(fields, np.ndarray) and len(
            rows := np.flatnonzero(read == columns.ABSENT)
        ):
            where = f"{self.source.name}, {self.source.place} {part.table.place[rows[0]]:,}"
            tally.example = tally.example or f'"{str(fields[rows[0]])[:30]}" ({where})'
            tally.unreadable += len(rows)

    def _store(self, parts: list[Rows], long: bool = False) -> None:
        kpis = list(dict.fromkeys(chain.from_iterable(part.kpis for part in parts)))
        if len(kpis) > limits.KPIS or len(self.tallies) > 8 * limits.KPIS:
            raise CaptureError(
                f"it has {len(self.tallies):,} KPI columns, and the limit is {limits.KPIS}.\n"
                "Choose some with --kpis A,B,C"
            )
        records, place = tables.merged(parts, kpis)
        if not len(records):
            return
        added = {"ts": records.ts, "series": self._numbered(records), "place": place}
        added |= {
            "heartbeat": records.heartbeat,
            "source": np.full(len(place), len(self.sources) - 1),
        }
        if self._clock and not long:
            added["ts"] = self._clock.continued(records.ts, added["series"])
        if records.label is not None:
            added["label"] = _checked_labels(records.label, place, self.source)
        if long:
            added |= {"kpi": np.full(len(place), self.tallies[kpis[0]].code)}
        stored = map(self.store.column, [long_tables.VALUE] if long else kpis)
        self.store.add(added | dict(zip(stored, records.values.T, strict=True)))
        self.source.rows += len(place)
        self.source.heartbeats += int(np.count_nonzero(records.heartbeat))

    @property
    def _prefix(self) -> str:
        return (
            self.source.stem
            if self.settings.separate_files and not self.source.layout.one_ue
            else ""
        )

    def _numbered(self, records: Records) -> np.ndarray:
        """(n,) each record's series."""
        keys = zip(records.cell, records.ue, records.heartbeat.tolist(), strict=True)
        distinct, codes = columns.factorised(list(keys))
        numbers = []
        for cell, ue, heartbeat in distinct:
            if self.source.layout.one_ue and not heartbeat:
                ue = self.source.stem + ("" if ue in (None, "0") else f"/cc{ue}")
            numbers.append(
                self._series.setdefault((self._prefix, cell, ue, heartbeat), len(self._series))
            )
        return np.array(numbers)[codes]

    @property
    def cell_ids_repeat(self) -> bool:
        """Whether one id is used for several cells, as it is if it is unique only within a site."""
        return len({(prefix, it) for (prefix, _), it in self._short_cells.items()}) < len(
            self._short_cells
        )

    def series_names(self) -> list[tuple[str, str | None, bool]]:
        """By number: the cell, the UE, and whether the rows are heartbeats."""
        short, found = {} if self.cell_ids_repeat else self._short_cells, []
        for prefix, cell, ue, heartbeat in self._series:
            cell = short.get((prefix, cell), cell)
            found.append(
                (
                    f"{prefix}/{cell}".removesuffix(f"/{DEFAULT_CELL}") if prefix else cell,
                    ue,
                    heartbeat,
                )
            )
        return found


def _checked_labels(labels: np.ndarray, place: np.ndarray, source: Source) -> np.ndarray:
    if (labels < 0).any():
        raise CaptureError(
            f'"{source.layout.label}" is negative at {source.place} {place[labels < 0][0]:,}. '
            "Some tools use that for an anomaly and some for no label.\n"
            "Use 1 for an anomaly, 0 for normal, and an empty field for no label."
        )
    return labels


def _check_skipped(source: Source) -> None:
    faults = [it for why, it in source.skipped.items() if why not in HARMLESS]
    for rounded in (it for it in faults if it.why.startswith(columns.ROUNDED)):
        raise CaptureError(
            f"{source.place} {rounded.line:,}: {rounded.why}, so they may no longer differ.\n"
            "Name another column with --ue or --cell, or export the ids as text."
        )
    if (lost := sum(it.rows for it in faults)) > source.rows:
        worst = max(faults, key=lambda it: it.rows)
        step = (
            advice.about_no_time(source) if worst.why.startswith(tables.NO_TIME) else worst.advice
        )
        raise CaptureError(
            f"{lost:,} of its {lost + source.rows:,} rows cannot be read, from {source.place} "
            f"{worst.line:,} on: {worst.why}.\n{step or 'Correct those rows.'}"
        )
    if not source.rows:
        source.note("it holds no records")
