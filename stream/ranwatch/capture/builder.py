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
from ranwatch.capture.series import SeriesNames
from ranwatch.capture.source import HARMLESS, SAMPLE_ROWS, Sample, Source
from ranwatch.capture.store import Store
from ranwatch.capture.timing import FileClock, PeriodClock
from ranwatch.codecs import columns, names, tables, times, values
from ranwatch.codecs.clock import usual_clock
from ranwatch.codecs.layout import DEFAULT_CELL, Chooser, Layout, with_full_cell
from ranwatch.codecs.names import DECLARED
from ranwatch.codecs.tables import Rows, Table
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

_MOST_SAMPLES = 10  # files whose first rows are kept, to explain an error


@dataclass(slots=True)
class Tally:
    """What the files hold under one KPI's name."""

    column: str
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
        self.series = SeriesNames()
        self._layout = lru_cache(256)(self.chooser.layout)
        self._period_clock = PeriodClock(self.period_ms or 0)
        self._clock: FileClock | PeriodClock | None = None
        self._spellings: dict[str, str] = {}

    @contextmanager
    def reading(self, source: Source) -> Iterator[None]:
        self.source, self._clock = source, None
        self._run = source.stem if self.settings.separate_files else ""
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
        if layout.other_ue and not native and set(map(str, sample[layout.ue[0]])) <= {"0", ""}:
            left_out = {it: why for it, why in layout.left_out.items() if it not in layout.other_ue}
            layout = replace(
                layout, ue=layout.other_ue, left_out=left_out | {layout.ue[0]: "no id"}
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
            self.series.note_short_cells(table, self._run)
            for column, why in table.layout.left_out.items():
                self.left_out.setdefault(column.removeprefix(DECLARED), why)
            if table.layout.long:
                for one_kpi in long_tables.by_kpi(table, self.chooser, self.left_out):
                    self._store([self._converted(one_kpi)], long=True)
        self._store([self._converted(table) for table in found if not table.layout.long])

    def _clock_for(self, table: Table) -> FileClock | PeriodClock | None:
        if table.layout.time:
            clock = FileClock(table, self.source, self.settings, self.usual_clock)
            # A bundle's --period stood in for lost times, but this file may have its own.
            if not self.period_ms or table.layout.long or clock.tells_rows_apart(table):
                return clock
        self.by_period = bool(self.period_ms)
        return self._period_clock if self.period_ms else None

    def _converted(self, table: Table) -> Rows:
        kpis, model_kpis = table.layout.kpis, self.chooser.model_kpis
        # `dlMcs` in one file is the `dl_mcs` of another, unless one file has both.
        alike = [
            self._spellings.setdefault(it.replace("_", "").lower(), it) for it in kpis.values()
        ]
        if not model_kpis and len(set(alike)) == len(alike):
            table.layout = replace(table.layout, kpis=dict(zip(kpis, alike, strict=True)))
        clock = self._clock.clock if self._clock else self.usual_clock
        must_fit = not (table.layout.long or self.settings.allow_misfit)
        part = tables.converted(table, clock, self._units, model_kpis if must_fit else None)
        if not clock:  # a row of units or a note has no time to give it away
            for row in np.flatnonzero(~np.isfinite(part.records.values).any(axis=1)).tolist():
                if part.records.cell[row] == DEFAULT_CELL and not part.records.ue[row]:
                    part.faults[row] = tables.Fault(table.place[row], "", "no values")
        for place, _, detail, example in part.faults.values():
            self.source.skip(detail, place, 1, example)
        part.records.values[list(part.faults)] = np.nan
        numbers = dict(zip(part.kpis, np.isfinite(part.records.values).sum(axis=0), strict=True))
        for column, kpi in table.layout.kpis.items():
            self._count(part, column, kpi, int(numbers[kpi]))
        return part

    def _count(self, part: Rows, column: str, kpi: str, numbers: int) -> None:
        tally = self.tallies.setdefault(kpi, Tally(column.removeprefix(DECLARED)))
        tally.sources.add(len(self.sources) - 1)
        in_header, fields = names.unit_of(column), part.table.columns[column]
        if unit := in_header or part.units.get(kpi):
            tally.units.setdefault(unit.lower() if in_header else unit, self.source.name)
            self._units.setdefault(kpi, unit)
        if not numbers and values.unmeasured(column):  # its numbers may all be such marks
            numbers = int(np.isfinite(columns.numbers(fields, ".", None)[0]).sum())
        tally.numbers += numbers
        if not isinstance(fields, np.ndarray):
            words = np.flatnonzero(part.records.values[:, part.kpis.index(kpi)] == columns.ABSENT)
            tally.unreadable += len(words)
            if len(words) and not tally.example:
                where = f"{self.source.name}, {self.source.place} {part.table.place[words[0]]:,}"
                tally.example = f'"{str(fields[words[0]])[:30]}" ({where})'

    def _store(self, parts: list[Rows], long: bool = False) -> None:
        if len(self.tallies) > 8 * limits.KPIS:
            raise CaptureError(f"it has over {8 * limits.KPIS:,} names. Choose with --kpis A,B,C")
        kpis = list(dict.fromkeys(chain.from_iterable(part.kpis for part in parts)))
        (records, place), source = tables.merged(parts, kpis), self.source
        if not len(records):
            return
        series = self.series.numbers(records, source, self._run)
        ts = self._clock.continued(records.ts, series) if self._clock and not long else records.ts
        label = np.full(len(ts), np.nan) if records.label is None else records.label
        if (label < 0).any():
            raise CaptureError(
                f'"{source.layout.label}" is negative at {source.place} {place[label < 0][0]:,}. '
                "Some tools use that for an anomaly and some for no label.\n"
                "Use 1 for an anomaly, 0 for normal, and an empty field for no label."
            )
        keys = {"ts": ts, "series": series, "heartbeat": records.heartbeat, "label": label}
        keys |= {"source": np.array(len(self.sources) - 1), "place": place, "part": np.array(long)}
        self.store.add(keys, kpis, records.values)
        source.rows += len(ts)
        source.heartbeats += int(np.count_nonzero(records.heartbeat))


def _check_skipped(source: Source) -> None:
    faults = [it for why, it in source.skipped.items() if why not in HARMLESS]
    for rounded in (it for it in faults if it.why.startswith(columns.ROUNDED)):
        raise CaptureError(
            f"{source.place} {rounded.line:,}: {rounded.why}, so they may no longer differ.\n"
            "Name another column with --ue or --cell, or export the ids as text."
        )
    if (lost := sum(it.rows for it in faults)) > source.rows:
        worst = max(faults, key=lambda it: it.rows)
        step = advice.about_no_time(source) if tables.NO_TIME in worst.why else worst.advice
        raise CaptureError(
            f"{lost:,} of its {lost + source.rows:,} rows cannot be read, from {source.place} "
            f"{worst.line:,} on: {worst.why}.\n{step or 'Correct those rows.'}"
        )
    if not source.rows:
        source.note("it holds no records")
