"""A capture: files or a data frame, parsed once and then read in time order as often as needed."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture import advice, clock_changes, columnar, files, fit, long_tables, parts
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import CaptureFile
from ranwatch.capture.survey import Survey
from ranwatch.codecs import durations, names
from ranwatch.errors import CaptureError
from ranwatch.progress import progress_bar
from ranwatch.records import Records
from ranwatch.settings import CaptureSettings
from ranwatch.terminal import printable

log = logging.getLogger(__name__)

_DEFAULTS = CaptureSettings()
_YEAR_2000 = 946_684_800_000
_LONE_ROWS_PERIOD_MS = 1000.0
_MOST_LOGGED = 20


class Capture:
    """A parsed capture. Its rows are in temporary files, which are freed with it."""

    frame_rows: int | None = None  # for a data frame: its length, skipped rows included

    def __init__(self, builder: CaptureBuilder, manifest: Manifest | None, quiet: bool) -> None:
        self.files = builder.sources
        self.sources = [source.name for source in self.files]
        self.title = self.sources[0] + (f" and {n} more" if (n := len(self.sources) - 1) else "")
        series = builder.series.names()
        self.series = len({(cell, ue) for cell, ue, heartbeat in series if not heartbeat})
        if not self.series:
            raise CaptureError(f"{self.title}: it holds no records with KPIs.")
        fit.check_flags(builder, self.title)
        self.kpis, self.left_out = fit.kpis_of(builder, self.title), builder.left_out
        self.kpi_columns = {name: kpi.column for name, kpi in builder.kpi_columns.items()}
        self.label_column = next(filter(None, (it.layout.label for it in self.files)), None)

        try:
            self.survey = _sorted_and_surveyed(builder)
        except OSError as error:
            raise CaptureError(f"{self.title}: {error}") from None
        self._store = builder.store
        self.records = self._store.keys.size  # heartbeats included
        stored = {kpi: at for at, kpi in enumerate(builder.stored_kpis)}
        self._columns = [stored.get(kpi, len(stored)) for kpi in self.kpis]
        fallback = manifest.period_ms if manifest else _LONE_ROWS_PERIOD_MS
        self.period_ms = self.survey.period_ms or builder.period_ms or fallback
        self.columns = _columns(builder, self.kpis)
        for column in (self.columns.cell or "").split(","):
            self.left_out.pop(column, None)
        if manifest:
            fit.check(builder, manifest, self.period_ms, self.title)

        self.shift_ms = _shift(self.survey.first_ts, self.survey.last_ts, self.title)
        self.notes = self._notes(builder, has_model=manifest is not None)
        if not quiet:
            _log(self.notes)
        self._cells, self._ues, _ = np.array(series, object).T
        self.cells = len(set(self._cells))

    def _notes(self, builder: CaptureBuilder, has_model: bool) -> list[str]:
        notes = [remark for source in self.files for remark in source.remarks()]
        notes += fit.remarks(builder, self.kpis)
        notes += filter(None, map(advice.about_merged_series, self.files))
        if not (self.survey.period_ms or builder.period_ms or has_model):
            notes.append(f"{self.title}: no series has two times, so its period is not known")
        if self.shift_ms:
            notes.append(f"{self.title}: its times are counted from 2000-01-01")
        return notes

    def batches(self, size: int = 16384) -> Iterator[Records]:
        """Every record in time order, at most `size` at a time."""
        for rows in self._store.rows():
            for at in range(0, len(rows), size):
                keys = self._store.keys.mapped().take(rows[at : at + size])
                cell, ue = self._cells[keys["series"]].tolist(), self._ues[keys["series"]].tolist()
                values = self._store.values(keys, self._columns)
                heartbeat = keys["heartbeat"].copy()
                labels = keys["label"].astype(float) if self.label_column else None
                yield Records(keys["ts"] + self.shift_ms, cell, ue, values, heartbeat, labels)

    def positions(self) -> np.ndarray:
        """(records,) each record's row in its data frame, from 0, in the order of `batches`."""
        return self._store.keys.mapped()["place"][np.concatenate(list(self._store.rows()))] - 1


def open_capture(
    paths: Sequence[Path],
    settings: CaptureSettings = _DEFAULTS,
    *,
    manifest: Manifest | None = None,
    label: str | None = None,
    quiet: bool = False,
) -> Capture:
    """Reads files and folders. Whatever is skipped is logged, unless `quiet`: see `notes`.

    With a `manifest`, the values are its KPIs in its order, and a capture that does not fit it is
    refused.
    """
    sources = files.listed(paths)
    builder = CaptureBuilder(settings, manifest, label)
    with progress_bar("Reading", sum(path.stat().st_size for path in sources)) as advance:
        for path, source in sources.items():
            with builder.reading(source):
                files.read(path, builder, advance)
    return Capture(builder, manifest, quiet)


def capture_of_frame(
    frame: Any,
    settings: CaptureSettings = _DEFAULTS,
    *,
    manifest: Manifest | None = None,
    label: str | None = None,
) -> Capture:
    """Reads a pandas, polars or Arrow table. `Capture.positions` leads back to its rows."""
    builder = CaptureBuilder(settings, manifest, label)
    with builder.reading(CaptureFile("data frame", "frame")):
        columnar.read(frame, builder)
    capture = Capture(builder, manifest, quiet=False)
    capture.frame_rows = len(frame)
    return capture


def _log(notes: list[str]) -> None:
    for note in notes[:_MOST_LOGGED]:
        log.warning("%s", printable(note))
    if len(notes) > _MOST_LOGGED:
        log.warning("`ranwatch inspect` lists all %d such notes", len(notes))


def _sorted_and_surveyed(builder: CaptureBuilder) -> Survey:
    files, width = builder.sources, len(builder.stored_kpis)
    for store in (builder.store, builder.long_store):
        clock_changes.resolve(store, files, builder.usual_clock.zone)
    if builder.long_store.keys.size:
        long_tables.merge(builder.long_store, builder.store, width)
    builder.store.sort()
    survey = Survey(builder.store, len(files))
    if survey.has_conflicts:  # they may be the parts of one record
        builder.store = parts.merged(builder.store, width)
        survey = Survey(builder.store, len(files))
    survey.check(files)
    return survey


def _shift(first: int, last: int, title: str) -> int:
    """Counted from a start, times may fall below 0, or where the decoder takes them for seconds."""
    if last < durations.EARLIEST_EPOCH_MS:
        return _YEAR_2000 if first < 0 or (first < 1e10 and last >= 1e9) else 0
    if first < 0:
        raise CaptureError(
            f"{title}: some times are dates, and some are negative counts from a start.\n"
            "Read the two kinds of file separately."
        )
    return 0


def _columns(builder: CaptureBuilder, kpis: list[str]) -> Columns:
    settings, clock = builder.settings, builder.usual_clock
    chosen = max((it.layout for it in builder.sources), key=lambda it: len(it.kpis))
    cell = chosen.cell if builder.series.cell_ids_repeat else chosen.short_cell or chosen.cell
    has_ues = not chosen.one_ue and any(ue for _, ue, _ in builder.series.names())
    return Columns(
        time=None if builder.by_period else ",".join(chosen.time),
        cell=",".join(cell) or settings.cell,
        ue=",".join(chosen.ue) if has_ues and chosen.ue else settings.ue,
        period_ms=builder.period_ms if builder.by_period else None,
        time_unit=settings.time_unit or clock.other_unit,
        date_order=settings.date_order or clock.date_order,
        timezone=str(clock.zone) if clock.zone else None,
        odd_kpis=[name for name in kpis if settings.kpis and names.never_a_kpi(name)],
        units={
            name: it.unit for name, it in builder.kpi_columns.items() if it.unit and name in kpis
        },
    )
