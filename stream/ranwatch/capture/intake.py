"""Turns the blocks of a capture's files into timed rows of numbers, and keeps count as it goes."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture import columns, spool
from ranwatch.capture.blocks import HARMLESS, Block, Choose, Source
from ranwatch.capture.timing import ColumnClock, PeriodClock
from ranwatch.codecs import layout, names, times, values
from ranwatch.codecs.feeds import messages, srsran
from ranwatch.codecs.layout import Layout, quoted
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

Identity = tuple[str, str | None, bool]  # cell, UE, and whether the rows are heartbeats
_NO_TIME = "no usable time"


class Intake:
    def __init__(
        self, settings: CaptureSettings, manifest: Manifest | None, label: str | None
    ) -> None:
        if settings.time and settings.period:
            raise CaptureError("--period stands in place of --time. Give only one of them.")
        self.settings, self.label = settings, label
        self.remembered = manifest.columns if manifest else Columns()
        self._model_kpis = manifest.kpis if manifest else None
        self.period_ms = None if settings.time else self.remembered.period_ms
        if settings.period:
            self.period_ms = times.duration_ms(settings.period, "--period")
        self._period_clock = PeriodClock(self.period_ms or 0)
        self.spool = spool.Spool()
        self.sources: list[Source] = []
        self.layouts: list[Layout] = []  # each source's widest
        self.identities: dict[Identity, int] = {}
        self.tallies: dict[str, columns.Tally] = {}
        self.left_out: dict[str, str] = {}
        self.not_found = dict.fromkeys([] if manifest else layout.asked_for(settings))
        self.by_period = False
        self.time_unit: str | None = settings.time_unit
        choose = partial(layout.choose, model_kpis=self._model_kpis, label=label)
        self._layout_of = lru_cache(lambda header: choose(header, settings, self.remembered))
        self._spellings: dict[str, str] = {}

    def add(self, source: Source, read: Callable[[Choose], Iterable[Block]]) -> None:
        self.sources.append(source)
        self.layouts.append(Layout([], [], [], None, {}, {}, one_ue=False))
        self._period_clock.new_file()
        clock = None
        try:
            for block in read(self._choose):
                if len(block.lines):
                    named, codes = columns.ids(block, source)
                    clock = clock or self._clock(block, codes, source)
                    self._take(block, named, codes, clock)
            _check_skipped(source)
        except CaptureError as error:
            raise CaptureError(f"{source.name}: {error}") from None
        if isinstance(clock, ColumnClock):
            self.time_unit = self.time_unit or clock.guessed_unit

    def _choose(self, header: Sequence[str]) -> Layout:
        chosen = self._layout_of(tuple(header))
        if not chosen.time and not self.period_ms:
            raise CaptureError(
                f"no column is named as a time. It has {quoted(header, 12)}.\n"
                "Name the column with --time, or give the time between rows, e.g. --period 250ms"
            )
        if len(chosen.kpis) > limits.KPIS:
            raise CaptureError(
                f"it has {len(chosen.kpis):,} KPI columns, and the limit is {limits.KPIS}.\n"
                "Choose some with --kpis A,B,C"
            )
        plain = [column.removeprefix(layout.DECLARED) for column in chosen.kpis]
        self.not_found = {
            it: None for it in self.not_found if not names.find(plain, it, typed=True)
        }
        if len(chosen.kpis) >= len(self.layouts[-1].kpis):
            self.layouts[-1] = chosen
        return chosen

    def _clock(self, block: Block, codes: np.ndarray, source: Source) -> ColumnClock | PeriodClock:
        chosen = block.layout
        if self.period_ms and not (chosen.time and self._has_sound_times(block, codes)):
            self.by_period = True
            return self._period_clock
        clock = ColumnClock(source, self.settings, self.remembered)
        if unit := srsran.csv_time_unit([*chosen.ue, *chosen.kpis, *chosen.left_out]):
            if source.format.startswith("CSV"):
                source.format, clock.restarts, clock.usual_unit = "srsRAN 4G CSV", True, unit
        elif source.format == messages.NATIVE:
            clock.usual_unit = "ms"
        return clock

    def _has_sound_times(self, block: Block, codes: np.ndarray) -> bool:
        """A bundle's --period stood in for lost times, but this file may have its own."""
        trial = ColumnClock(Source("", ""), self.settings, self.remembered).ms(block, codes)
        known = ~np.isnan(trial)
        return len(np.unique(trial[known] + 1j * codes[known])) > 0.9 * len(codes)

    def _take(
        self, block: Block, named: list, codes: np.ndarray, clock: ColumnClock | PeriodClock
    ) -> None:
        chosen, source, index = block.layout, self.sources[-1], len(self.sources) - 1
        for column, reason in chosen.left_out.items():
            self.left_out.setdefault(column.removeprefix(layout.DECLARED), reason)
        kpis = self._spelt_alike(list(chosen.kpis.values()))
        rows = np.empty((spool.KPIS + len(kpis), len(codes)))  # a column at a time
        rows[spool.TS] = clock.ms(block, codes) if isinstance(clock, ColumnClock) else 0
        kept = ~np.isnan(rows[spool.TS])
        if not kept.all():
            row = int(np.argmin(kept))
            example = " ".join(str(block.columns[column][row]) for column in chosen.time)
            why = f"{_NO_TIME} in {quoted(chosen.time)}"
            source.skip(why, block.lines[row], int((~kept).sum()), values.identity(example))
        for place, (column, name) in enumerate(zip(chosen.kpis, kpis, strict=True), spool.KPIS):
            tally = self.tallies.setdefault(
                name, columns.Tally(column.removeprefix(layout.DECLARED))
            )
            tally.sources.add(index)
            rows[place] = columns.numbers(block, column, kept, tally, source)

        heartbeat = block.heartbeat
        if heartbeat is None:  # in a table, a row of a cell with no UE and no values
            empty = np.isnan(rows[spool.KPIS :]).all(axis=0) if kpis else np.zeros_like(kept)
            heartbeat = empty & np.array([bool(chosen.ue) and not ue for _, ue in named])[codes]
            blank = empty & np.array([not any(name) for name in named])[codes]
            if isinstance(clock, PeriodClock) and blank.any():
                source.skip("no values", block.lines[blank][0], int(blank.sum()))
                kept = ~blank
        rows[spool.SERIES] = self._enrol(named, 2 * codes + heartbeat, kept, chosen)
        rows[spool.SOURCE], rows[spool.LINE] = index, block.lines
        rows[spool.LABEL] = columns.labels(block, chosen.label, source) if chosen.label else np.nan
        if kept.any():
            rows = rows if kept.all() else rows[:, kept]
            if isinstance(clock, PeriodClock):
                rows[spool.TS] = clock.ms(rows[spool.SERIES].astype(np.intp))
            self.spool.add(rows.T, kpis)
            source.rows += rows.shape[1]
            source.heartbeats += int(np.count_nonzero(heartbeat & kept))

    def _spelt_alike(self, kpis: list[str]) -> list[str]:
        """`dlMcs` in one file is the `dl_mcs` of another, unless one file has both."""
        if self._model_kpis:
            return kpis
        alike = [self._spellings.setdefault(it.replace("_", "").lower(), it) for it in kpis]
        return alike if len(set(alike)) == len(kpis) else kpis

    def _enrol(
        self, named: list, codes: np.ndarray, kept: np.ndarray, chosen: Layout
    ) -> np.ndarray:
        """Each row's identity. Its code is twice its place in `named`, plus 1 for a heartbeat."""
        stem = self.sources[-1].stem
        numbers = np.zeros(2 * len(named))
        for code in np.flatnonzero(np.bincount(codes[kept])).tolist():
            (cell, ue), beat = named[code // 2], bool(code % 2)
            if chosen.one_ue and not beat:
                ue = stem if ue in (None, "0") else f"{stem}/cc{ue}"
            elif self.settings.separate_files:
                cell = f"{stem}/{cell}" if cell else stem
            identity = (cell or layout.DEFAULT_CELL, ue, beat)
            numbers[code] = self.identities.setdefault(identity, len(self.identities))
        return numbers[codes]


def _check_skipped(source: Source) -> None:
    faults = [it for why, it in source.skipped.items() if why not in HARMLESS]
    lost = sum(it.rows for it in faults)
    if lost > source.rows:
        worst = max(faults, key=lambda it: it.rows)
        step = "Name another column with --time, or give the time between rows, e.g. --period 250ms"
        raise CaptureError(
            f"{lost:,} of its {lost + source.rows:,} rows cannot be read, from "
            f"{source.place} {worst.line:,} on: {worst.why}.\n"
            + (step if _NO_TIME in worst.why else "Mend those rows, or export the file again.")
        )
    if not source.rows:
        source.note("it holds no records")
