"""Turns the blocks of a capture's files into timed rows of numbers, and keeps count as it goes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from ranwatch import limits
from ranwatch.errors import CaptureError
from ranwatch.formats import layout, names, times, values
from ranwatch.formats.capture import spool
from ranwatch.formats.capture.blocks import Block, Choose, Source, factorised
from ranwatch.formats.capture.timing import ColumnClock, PeriodClock
from ranwatch.formats.feeds import srsran
from ranwatch.formats.layout import Layout, quoted
from ranwatch.manifest import Columns, Manifest
from ranwatch.settings import CaptureSettings

Identity = tuple[str, str | None, bool]  # cell, UE, and whether the rows are heartbeats


@dataclass(slots=True)
class Tally:
    """What the files hold under one KPI's name."""

    column: str
    numbers: int = 0
    unreadable: int = 0
    example: str = ""  # the first unreadable field, and where it is
    units: dict[str, str] = field(default_factory=dict)  # unit → the first file with it
    sources: set[int] = field(default_factory=set)


class Intake:
    def __init__(
        self, settings: CaptureSettings, manifest: Manifest | None, label: str | None
    ) -> None:
        if settings.time and settings.period:
            raise CaptureError("--period stands in place of --time. Give only one of them.")
        self.settings, self.label = settings, label
        self.remembered = manifest.columns if manifest else Columns()
        self._model_kpis = manifest.kpis if manifest else None
        self.period_ms = self.remembered.period_ms
        if settings.period:
            self.period_ms = times.duration_ms(settings.period, "--period")
        self._period_clock = PeriodClock(self.period_ms) if self.period_ms else None
        self.spool = spool.Spool()
        self.sources: list[Source] = []
        self.layouts: list[Layout] = []  # each source's, for its last block
        self.identities: dict[Identity, int] = {}
        self.tallies: dict[str, Tally] = {}
        self.left_out: dict[str, str] = {}
        self.by_period: set[int] = set()  # sources
        self.time_unit: str | None = settings.time_unit
        self._spellings: dict[str, str] = {}

    def add(self, source: Source, read: Callable[[Choose], Iterable[Block]]) -> None:
        self.sources.append(source)
        clock: ColumnClock | None = None
        if self._period_clock:
            self._period_clock.new_file()
        choose = cache(self._choose)
        try:
            for block in read(lambda columns: choose(tuple(columns))):
                if not clock:
                    clock = self._clock(source, block.layout)
                    self.layouts.append(block.layout)
                if len(block.lines):
                    self._take(block, source, clock)
            self._check(source)
        except CaptureError as error:
            raise CaptureError(f"{source.name}: {error}") from None
        self.time_unit = self.time_unit or (clock and clock.guessed_unit)

    def _choose(self, columns: Sequence[str]) -> Layout:
        wanted = self._model_kpis
        if wanted is None and self.settings.kpis:
            wanted = [name.strip() for name in self.settings.kpis.split(",") if name.strip()]
        chosen = layout.choose(
            columns, self.settings, self.remembered, wanted=wanted, label=self.label
        )
        if self._model_kpis is None and wanted:
            for name in set(wanted).difference(chosen.kpis.values()):
                self.left_out.setdefault(name, "asked for, but not found")
            kpis = {column: layout.kpi_name(column) for column in chosen.kpis}
            for name in chosen.kpis.values():
                self.left_out[name] = ""
            chosen = replace(chosen, kpis=kpis)
        if not chosen.time and not self._period_clock:
            raise CaptureError(
                f"no column is named as a time. It has {quoted(columns, 12)}.\n"
                "Name the column with --time, or give the time between rows, e.g. --period 250ms"
            )
        if len(chosen.kpis) > limits.KPIS:
            raise CaptureError(
                f"it has {len(chosen.kpis):,} KPI columns, and the limit is {limits.KPIS}.\n"
                "Choose some with --kpis A,B,C"
            )
        return chosen

    def _clock(self, source: Source, chosen: Layout) -> ColumnClock:
        unit = srsran.csv_time_unit([*chosen.kpis, *chosen.left_out])
        native = source.format == "native JSON"
        clock = ColumnClock(
            source, self.settings, unit or ("ms" if native else self.remembered.time_unit)
        )
        if unit:
            source.format, clock.restarts = "srsRAN 4G CSV", True
        return clock

    def _take(self, block: Block, source: Source, clock: ColumnClock) -> None:
        chosen, index = block.layout, len(self.sources) - 1
        for column, reason in chosen.left_out.items():
            self.left_out.setdefault(column.removeprefix(layout.DECLARED), reason)
        if len(chosen.kpis) > len(self.layouts[-1].kpis):
            self.layouts[-1] = chosen
        kpis = [self._spelling(name, index) for name in chosen.kpis.values()]
        rows = np.empty((spool.KPIS + len(kpis), len(block.lines)))  # a column at a time
        named, codes = self._named(block, source)

        # A bundle whose rows were timed by --period times these so too, unless told of a column.
        by_period = self._period_clock and (not chosen.time or not self.remembered.time)
        by_period = by_period and not self.settings.time and not self._sound(block, codes, clock)
        if by_period:
            self.by_period.add(index)
            kept = np.ones(len(codes), bool)
        else:
            rows[spool.TS] = clock.ms(block, codes)
            kept = ~np.isnan(rows[spool.TS])
        for place, (column, name) in enumerate(zip(chosen.kpis, kpis, strict=True)):
            rows[spool.KPIS + place] = self._numbers(block, column, name, kept)
        empty = np.isnan(rows[spool.KPIS :]).all(axis=0)
        blank = empty & np.array([not any(name) for name in named])[codes]
        if by_period:
            kept = ~blank
        if not kept.all():
            why = "no values" if by_period else f"no usable time in {quoted(chosen.time)}"
            source.skip(why, block.lines[~kept][0], int((~kept).sum()))

        heartbeat = block.heartbeat
        if heartbeat is None:
            heartbeat = empty & np.array([bool(chosen.ue) and not ue for _, ue in named])[codes]
        rows[spool.SERIES] = self._enrol(named, codes, heartbeat, kept, chosen, source)
        rows[spool.SOURCE], rows[spool.LINE] = index, block.lines
        rows[spool.LABEL] = self._labels(block) if chosen.label else np.nan
        rows = rows if kept.all() else rows[:, kept]
        if rows.shape[1]:
            if by_period and self._period_clock:
                rows[spool.TS] = self._period_clock.ms(rows[spool.SERIES].astype(np.intp))
            self.spool.add(rows.T, kpis)
            source.rows += rows.shape[1]
            source.heartbeats += int(np.count_nonzero(heartbeat & kept))

    def _sound(self, block: Block, codes: np.ndarray, clock: ColumnClock) -> bool:
        """Whether a file has timestamps to go by, where those of the training capture were lost."""
        index = len(self.sources) - 1
        if not block.layout.time or self.sources[index].rows:
            return bool(block.layout.time) and index not in self.by_period
        trial = ColumnClock(Source("", ""), self.settings, None).ms(block, codes)
        known = ~np.isnan(trial)
        return len(np.unique(trial[known] + 1j * codes[known])) > 0.9 * len(codes)

    def _spelling(self, name: str, index: int) -> str:
        """`dlMcs` in one file is the `dl_mcs` of another."""
        return name if " (" in name else self._spellings.setdefault(name.replace("_", ""), name)

    def _named(self, block: Block, source: Source) -> tuple[list[list[str | None]], np.ndarray]:
        """The distinct [cell, UE] of a block, and each row's place among them."""
        chosen = block.layout
        fields = [block.columns[name].tolist() for name in chosen.cell + chosen.ue]
        if not fields:
            return [[None, None]], np.zeros(len(block.lines), np.intp)
        distinct, codes = factorised(list(zip(*fields, strict=True)))
        split = len(chosen.cell)
        return [[_joined(it[:split]), _joined(it[split:])] for it in distinct], codes

    def _enrol(
        self,
        named: list[list[str | None]],
        codes: np.ndarray,
        heartbeat: np.ndarray,
        kept: np.ndarray,
        chosen: Layout,
        source: Source,
    ) -> np.ndarray:
        codes = 2 * codes + heartbeat
        numbers = np.zeros(2 * len(named))
        one_ue = not chosen.ue and (not chosen.cell or srsran.is_ue_csv(chosen.left_out))
        for code in np.flatnonzero(np.bincount(codes[kept])).tolist():
            (cell, ue), beat = named[code // 2], bool(code % 2)
            cell = cell or layout.DEFAULT_CELL
            if one_ue and not beat:
                ue = source.stem
            elif self.settings.separate_files:
                cell = f"{source.stem}/{cell}" if chosen.cell else source.stem
            numbers[code] = self.identities.setdefault((cell, ue, beat), len(self.identities))
        return numbers[codes]

    def _numbers(self, block: Block, column: str, name: str, kept: np.ndarray) -> np.ndarray:
        source = self.sources[-1]
        tally = self.tallies.setdefault(name, Tally(column.removeprefix(layout.DECLARED)))
        tally.sources.add(len(self.sources) - 1)
        units = {names.unit_of(column)}
        found = block.columns[column]
        if found.dtype == object:
            distinct, codes = factorised(found.tolist())
            parsed = [values.number(field, block.decimal) for field in distinct]
            units.update(it[1] for it in parsed if it)
            found = np.array([it[0] if it else np.nan for it in parsed])[codes]
            unreadable = np.flatnonzero(np.array([it is None for it in parsed])[codes] & kept)
            if len(unreadable) and not tally.unreadable:
                row = unreadable[0]
                where = f"{source.name}, {source.place} {block.lines[row]:,}"
                tally.example = f'"{str(distinct[codes[row]])[:30]}" ({where})'
            tally.unreadable += len(unreadable)
        for unit in filter(None, units):
            tally.units.setdefault(unit.lower(), source.name)
        tally.numbers += int(np.count_nonzero(~np.isnan(found) & kept))
        missing = np.isinf(found)
        for sentinel in () if column.startswith(layout.DECLARED) else values.unmeasured(name):
            missing |= np.abs(found - sentinel) < values.TOLERANCE
        return np.where(missing, np.nan, found) if missing.any() else found

    def _labels(self, block: Block) -> np.ndarray:
        distinct, codes = factorised(block.columns[block.layout.label or ""].tolist())
        labels = np.array([values.label(field) for field in distinct])[codes]
        if (labels < 0).any():
            raise CaptureError(
                f'"{block.layout.label}" is negative at {self.sources[-1].place} '
                f"{block.lines[labels < 0][0]:,}, which some tools use for an anomaly and some for "
                "no label. Use 1 for an anomaly, 0 for normal, and an empty field for no label."
            )
        return labels

    def _check(self, source: Source) -> None:
        faults = Counter({why: rows for why, (rows, _) in source.skipped.items()})
        for harmless in ("above the header", "a comment", "the header again", "no KPIs in it"):
            faults.pop(harmless, 0)
        if faults.total() > source.rows:
            [(why, rows)] = faults.most_common(1)
            step = "Name another column with --time, or give the time between rows with --period"
            raise CaptureError(
                f"{rows:,} of its {faults.total() + source.rows:,} rows cannot be read, from "
                f"{source.place} {source.skipped[why][1]:,} on: {why}.\n"
                + (step if "usable time" in why else "Mend those rows, or export the file again.")
            )
        if not source.rows:
            source.note("it holds no records")


def _joined(fields: tuple) -> str | None:
    return "/".join(filter(None, map(values.identity, fields))) or None
