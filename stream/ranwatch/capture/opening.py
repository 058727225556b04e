"""A capture: files or a data frame, understood once and then read in time order at will."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture import files, fit, spool, tables
from ranwatch.capture.blocks import Source, objects
from ranwatch.capture.intake import Intake
from ranwatch.capture.survey import survey
from ranwatch.codecs import names, times
from ranwatch.codecs.layout import quoted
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
    """The rows wait in a temporary file, 8 bytes a value, which goes when the capture does."""

    frame_rows: int | None = None  # for a data frame: its length, skipped rows included

    def __init__(self, intake: Intake, manifest: Manifest | None) -> None:
        self.files = intake.sources
        self.sources = [source.name for source in self.files]
        self.records = sum(source.rows for source in self.files)  # heartbeats included
        self.series = sum(not heartbeat for _, _, heartbeat in intake.identities)
        self.title = self.sources[0] + (f" and {n} more" if (n := len(self.sources) - 1) else "")
        if not self.series:
            raise CaptureError(f"{self.title}: it holds no records with KPIs.")
        self.kpis, self.left_out = fit.kpis_of(intake, manifest, self.title)
        self._check_label(intake)
        self.survey = survey(intake, self.kpis)
        fallback = manifest.period_ms if manifest else _LONE_ROWS_PERIOD_MS
        self.period_ms = self.survey.period_ms or intake.period_ms or fallback
        self.columns = _columns(intake, self.kpis)
        if manifest:
            fit.check(intake, manifest, self.period_ms, self.title)

        self.shift_ms = _shift(self.survey.first_ts, self.survey.last_ts, self.title)
        self.notes = [remark for source in self.files for remark in source.remarks()]
        self.notes += fit.remarks(intake, self.kpis)
        if self.shift_ms:
            self.notes.append(f"{self.title}: its times are counted from 2000-01-01")
        self._spool, self._labelled = intake.spool, intake.label is not None
        cells, ues, heartbeats = zip(*intake.identities, strict=True)
        self._cells, self._ues, self._heartbeats = (
            objects(cells),
            objects(ues),
            np.array(heartbeats),
        )
        self.cells = len(set(cells))
        self.kpi_columns = {name: tally.column for name, tally in intake.tallies.items()}
        self.one_ue_a_file = any(it.one_ue for it in intake.layouts)
        self.label_column = next((it.label for it in intake.layouts if it.label), None)

    def _check_label(self, intake: Intake) -> None:
        if intake.label and not any(chosen.label for chosen in intake.layouts):
            columns = [*self.left_out, *self.kpis]
            raise CaptureError(
                f'{self.title}: --label "{intake.label}" is not one of its columns: '
                f"{quoted(columns)}."
            )

    def batches(self, size: int = 16384) -> Iterator[Records]:
        """Every record in time order, at most `size` at a time."""
        for rows in self._rows(size):
            series = rows[:, spool.SERIES].astype(np.intp)
            yield Records(
                rows[:, spool.TS].astype(np.int64) + self.shift_ms,
                self._cells[series].tolist(),
                self._ues[series].tolist(),
                np.ascontiguousarray(rows[:, spool.KPIS :]),
                self._heartbeats[series],
                rows[:, spool.LABEL].copy() if self._labelled else None,
            )

    def positions(self) -> np.ndarray:
        """(records,) each record's row in its data frame, from 0, in the order of `batches`."""
        slabs = self._spool.slabs([])
        return np.concatenate([slab[:, spool.LINE].astype(np.int64) - 1 for slab in slabs])

    def origins(self) -> np.ndarray:
        """(records,) each record's place in `sources`, in the order of `batches`."""
        slabs = self._spool.slabs([])
        return np.concatenate([slab[:, spool.SOURCE].astype(np.int32) for slab in slabs])

    def _rows(self, size: int) -> Iterator[np.ndarray]:
        for slab in self._spool.slabs(self.kpis):
            for start in range(0, len(slab), size):
                yield slab[start : start + size]


def open_capture(
    paths: Sequence[Path],
    settings: CaptureSettings = _DEFAULTS,
    *,
    manifest: Manifest | None = None,
    label: str | None = None,
    quiet: bool = False,
) -> Capture:
    """Reads files and folders. Whatever is passed over is logged, unless `quiet`: see `notes`.

    With a `manifest`, the values are its KPIs in its order, and a capture that does not fit it is
    refused.
    """
    intake = Intake(settings, manifest, label)
    sources = files.listed(paths)
    with progress_bar("Reading", sum(path.stat().st_size for path in sources)) as advance:
        for path, source in sources.items():
            read = partial(files.read, path, source, advance=advance, files=len(sources))
            intake.add(source, read)
    return _finished(intake, manifest, quiet)


def capture_of_frame(
    frame: Any,
    settings: CaptureSettings = _DEFAULTS,
    *,
    manifest: Manifest | None = None,
    label: str | None = None,
) -> Capture:
    """Reads a pandas, polars or Arrow table. `Capture.positions` leads back to its rows."""
    intake = Intake(settings, manifest, label)
    source = Source("data frame", "frame")
    intake.add(source, partial(tables.read_frame, frame, source))
    capture = _finished(intake, manifest, quiet=False)
    capture.frame_rows = len(frame)
    return capture


def _finished(intake: Intake, manifest: Manifest | None, quiet: bool) -> Capture:
    capture = Capture(intake, manifest)
    if not quiet:
        for note in capture.notes[:_MOST_LOGGED]:
            log.warning("%s", printable(note))
        if len(capture.notes) > _MOST_LOGGED:
            log.warning("`ranwatch inspect` lists all %d such notes", len(capture.notes))
    return capture


def _shift(first: int, last: int, title: str) -> int:
    """Counted from a start, times may fall below 0, or where the worker takes them for seconds."""
    if last < times.EARLIEST_EPOCH_MS:
        return _YEAR_2000 if first < 0 or (first < 1e10 and last >= 1e9) else 0
    if first < 0:
        raise CaptureError(
            f"{title}: some times are dates, and some are negative counts from a start.\n"
            "Read the two kinds of file apart."
        )
    return 0


def _columns(intake: Intake, kpis: list[str]) -> Columns:
    settings = intake.settings
    chosen = max(intake.layouts, key=lambda it: len(it.kpis))
    return Columns(
        time=None if intake.by_period else ",".join(chosen.time),
        cell=",".join(chosen.cell) or settings.cell,
        ue=settings.ue if chosen.one_ue else ",".join(chosen.ue) or settings.ue,
        period_ms=intake.period_ms if intake.by_period else None,
        time_unit=intake.time_unit,
        date_order=settings.date_order,
        timezone=settings.timezone or intake.remembered.timezone,
        odd_kpis=[name for name in kpis if settings.kpis and names.never_a_kpi(name)],
        units={
            name: next(iter(tally.units))
            for name in kpis
            if (tally := intake.tallies.get(name)) and tally.units
        },
    )
