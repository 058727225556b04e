"""Puts the records of a capture's tables in the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture import long_tables, skipped_rows
from ranwatch.capture.kpi_columns import KpiColumns
from ranwatch.capture.long_tables import MOST_NAMES
from ranwatch.capture.series import SeriesNames
from ranwatch.capture.source import SAMPLE_ROWS, CaptureFile, FirstRows
from ranwatch.capture.store import Store
from ranwatch.capture.timing import FileClock, PeriodClock, with_zone
from ranwatch.codecs import conversion, durations
from ranwatch.codecs.conversion import ConvertedTable, FieldTable
from ranwatch.codecs.layout import ColumnChooser, Layout, with_full_cell
from ranwatch.codecs.names import DECLARED
from ranwatch.codecs.timestamps import usual_clock
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

_MOST_SAMPLES = 10  # files whose first rows are kept, to explain an error


class CaptureBuilder:
    """A file's reader asks it to `choose` the columns, and then gives it tables to `add`."""

    def __init__(
        self, settings: CaptureSettings, manifest: Manifest | None, label: str | None
    ) -> None:
        if settings.time and settings.period:
            raise CaptureError("--period replaces --time. Give only one of them.")
        known = manifest.columns if manifest else Columns()
        known = msgspec.structs.replace(known, timezone=settings.timezone or known.timezone)
        self.settings, self.usual_clock = settings, usual_clock(known)
        self.store, self.long_store = Store(), Store()  # the second has one KPI in each row
        self.stored_kpis: list[str] = []
        self.chooser = ColumnChooser(settings, known, manifest.kpis if manifest else (), label)
        self.period_ms = None if settings.time else known.period_ms
        if settings.period:
            self.period_ms = durations.duration_ms(settings.period, "--period")
        self.by_period = False
        self.sources: list[CaptureFile] = []
        self.kpi_columns = KpiColumns(known.units)
        self.left_out: dict[str, str] = {}
        self.series = SeriesNames()
        self._layout = lru_cache(256)(self.chooser.layout)
        self._period_clock = PeriodClock(self.period_ms or 0)
        self._clock: FileClock | PeriodClock | None = None

    @contextmanager
    def reading(self, source: CaptureFile) -> Iterator[None]:
        self.source, self._clock = source, None
        self._run = source.stem if self.settings.separate_files else ""
        self.sources.append(source)
        self._period_clock.new_file()
        try:
            yield
            skipped_rows.check(source)
        except (CaptureError, OSError) as error:
            why = getattr(error, "strerror", None) or error
            raise CaptureError(f"{source.name}: {why}") from None

    def choose(self, sample: FirstRows, native: bool = False) -> Layout:
        layout = long_tables.recognised(self._layout(tuple(sample), native), sample)
        layout = layout if self.settings.cell else with_full_cell(layout)
        layout = layout if self.chooser.remembered.time else with_zone(layout, sample)
        if layout.other_ue and not native and set(map(str, sample[layout.ue[0]])) <= {"0", ""}:
            left_out = {it: why for it, why in layout.left_out.items() if it not in layout.other_ue}
            left_out[layout.ue[0]] = "no id"
            layout = replace(layout, ue=layout.other_ue, left_out=left_out)
        source, widest = self.source, self.source.layout
        is_wider = (len(layout.kpis), len(layout.time)) > (len(widest.kpis), len(widest.time))
        if is_wider and all(len(sample[name]) for name in sample):  # a header may have no rows
            source.layout = layout
            if len(self.sources) <= _MOST_SAMPLES:
                source.sample = {name: sample[name][:SAMPLE_ROWS] for name in sample}
        return layout

    def add(self, found: list[FieldTable]) -> None:
        """Takes tables that together hold the next part of the file."""
        if not (found := [table for table in found if len(table.place)]):
            return
        self.source.format = self.source.format or found[0].format
        self._clock = self._clock or self._clock_for(max(found, key=lambda it: len(it.place)))
        for table in found:
            self.series.note_short_cells(table, self._run)
            for column, why in table.layout.left_out.items():
                self.left_out.setdefault(column.removeprefix(DECLARED), why)
            if long := table.layout.long:
                for one_kpi in long_tables.by_kpi(table, long, self.chooser, self.left_out):
                    self._store([self._converted(one_kpi)], long=True)
        self._store([self._converted(table) for table in found if not table.layout.long])

    def _clock_for(self, table: FieldTable) -> FileClock | PeriodClock | None:
        if table.layout.time:
            clock = FileClock(table, self.source, self.settings, self.usual_clock)
            # The bundle's capture needed --period, but this file may have usable times.
            if not self.period_ms or table.layout.long or clock.tells_rows_apart(table):
                return clock
        self.by_period = bool(self.period_ms)
        return self._period_clock if self.period_ms else None

    def _converted(self, table: FieldTable) -> ConvertedTable:
        model_kpis = self.chooser.model_kpis
        if not model_kpis:
            table.layout = self.kpi_columns.in_first_spelling(table.layout)
        clock = self._clock.clock if self._clock else self.usual_clock
        must_fit = model_kpis and not (table.layout.long or self.settings.allow_misfit)
        wanted = model_kpis if must_fit else []
        part = conversion.converted(table, clock, self.kpi_columns.units, wanted)
        if not clock:
            skipped_rows.mark_empty(part)
        if table.order is None:
            skipped_rows.mark_totals(part)
        for place, _, detail, example in part.errors.values():
            self.source.skip(detail, place, 1, example)
        self.kpi_columns.count(part, self.source)
        return part

    def _store(self, parts: list[ConvertedTable], long: bool = False) -> None:
        kpis = self.stored_kpis
        kpis[:] = dict.fromkeys([*kpis, *(kpi for part in parts for kpi in part.kpis)])
        if len(kpis) > MOST_NAMES:
            raise CaptureError(f"it has over {MOST_NAMES:,} names. Choose with --kpis A,B,C")
        records, place = conversion.merged(parts, parts[0].kpis if long else kpis)
        source = self.source
        if not len(records):
            return
        series = self.series.numbers(records, source, self._run)
        label = np.zeros(0) if records.label is None else records.label
        if (label < 0).any():
            raise CaptureError(
                f'"{source.layout.label}" is negative at {source.place} {place[label < 0][0]:,}. '
                "Some tools use that for an anomaly and some for no label.\n"
                "Use 1 for an anomaly, 0 for normal, and an empty field for no label."
            )
        if long:
            series = series * MOST_NAMES + kpis.index(parts[0].kpis[0])
        elif self._clock:
            records.ts[:] = self._clock.continued(records.ts, series)
        (self.long_store if long else self.store).add(records, series, len(self.sources) - 1, place)
        source.rows += len(records)
        source.heartbeats += int(np.count_nonzero(records.heartbeat))
