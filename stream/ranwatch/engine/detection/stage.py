"""The detection stage: owns the baselines and each series' past, and runs the loop over them."""

import weakref
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.baselines import stored
from ranwatch.engine.baselines.stored import BundleBaselines, StoredCell
from ranwatch.engine.detection import levels, loop, periods
from ranwatch.engine.feedback.stage import Feedback
from ranwatch.engine.layouts import NEVER, Memory
from ranwatch.engine.series.slots import UNKNOWN
from ranwatch.engine.series.tracker import Tracked, Tracker
from ranwatch.engine.state import Scope, State, packed, put, unpacked
from ranwatch.records import Records

_BY_CELL = ("cells", "baselines", "pending", "expectations", "sums", "cell_runs", "cell_tracks")
_OF_FEEDBACK = ("controls", "footprints", "allowances")  # by cell too
NOTES_BY_CELL = ("cell_notes", "cell_tallies", "cell_traces", "cell_points")
NOTES_BY_SERIES = ("tallies", "traces", "points")
_OUTPUT_ROWS = 256
_OFFSET_STEP_MS = 900_000  # a zone's offset changes only on the quarter hour


@dataclass(frozen=True, slots=True)
class Detected:
    """The results for m records."""

    scores: np.ndarray  # (m, 3) float32: the score, the strongest evidence, and the rarity
    expected: np.ndarray  # (m, KPIs) in the user's units, if asked for
    transitions: np.ndarray  # TRANSITION, whose `row` is a position among the m
    findings: np.ndarray  # (transitions, signals) TALLY
    excerpts: np.ndarray  # (transitions, points, columns)
    headers: np.ndarray  # SUMMARY_HEADER
    summaries: np.ndarray  # (headers, KPIs, 4)


class Detection:
    def __init__(
        self,
        manifest: Manifest,
        baselines: BundleBaselines,
        tracker: Tracker,
        lines: tuple[float, Mapping[str, float]] = (1.0, {}),
        timeout_seconds: float = 60.0,
    ) -> None:
        self._tracker = tracker
        self._trained = baselines.cells
        self._line, self._cell_lines = lines
        self._zone = manifest.columns.timezone
        self._signals = [signal.identity for signal in manifest.signals]
        self._loaded = np.zeros(0, bool)  # by cell slot
        # By partition: the cells that were dropped, the longest silent first.
        self._dormant: dict[int, dict[str, StoredCell]] = defaultdict(dict)
        self.saved: Mapping[str, StoredCell] = {}  # learned elsewhere, for cells that are new here
        self.with_expected = False

        scoring, width, kpis = manifest.scoring, len(self._signals), len(manifest.kpis)
        settings = np.zeros(1, layouts.SETTINGS)
        settings["period_ms"], settings["timeout_ms"] = manifest.period_ms, 1000 * timeout_seconds
        for name in (
            "threshold",
            "usual_rarity",
            "models_weight",
            "signals_weight",
            "graph_decides",
        ):
            settings[name] = getattr(scoring, name)
        columns = layouts.MODEL_COLUMNS + kpis
        self.memory = Memory(
            settings=settings,
            signals=levels.table(manifest.signals, manifest.kpis),
            pooled=np.frombuffer(baselines.pooled, layouts.POOLED).reshape(3, width).copy(),
            cells=np.zeros(0, layouts.STATE),
            baselines=np.zeros((0, 3, width), layouts.BASELINE),
            pending=np.zeros((0, 3, width, 2), layouts.PENDING),
            expectations=np.zeros((0, 3, width), layouts.EXPECTATION),
            sums=np.zeros((0, width), layouts.SUMS),
            cell_runs=np.zeros(0, layouts.RUN),
            cell_tracks=np.zeros((0, width), layouts.TRACK),
            runs=np.zeros(0, layouts.RUN),
            tracks=np.zeros((0, width), layouts.TRACK),
            readings=np.zeros(width, layouts.READING),
            totals=np.zeros(kpis),
            transitions=np.zeros(_OUTPUT_ROWS, layouts.TRANSITION),
            headers=np.zeros(_OUTPUT_ROWS, layouts.SUMMARY_HEADER),
            summaries=np.zeros((_OUTPUT_ROWS, kpis, 4)),
            written=np.zeros(4, np.int64),
            controls=np.zeros(0, layouts.CONTROL),
            footprints=np.zeros((0, 3, width), layouts.FOOTPRINT),
            allowances=np.zeros((0, 3, width), layouts.ALLOWANCE),
            finished=np.zeros((4, width), layouts.FOOTPRINT),
            tallies=np.zeros((0, width), layouts.TALLY),
            traces=np.zeros(0, layouts.TRACE),
            points=np.zeros((0, layouts.POINTS, columns), np.float32),
            cell_notes=np.zeros(0, layouts.CELL_NOTE),
            cell_tallies=np.zeros((0, layouts.FINDINGS + 1, width), layouts.TALLY),
            cell_traces=np.zeros(0, layouts.TRACE),
            cell_points=np.zeros((0, layouts.POINTS, columns + 2), np.float32),
            findings=np.zeros((_OUTPUT_ROWS, width), layouts.TALLY),
            excerpts=np.zeros((_OUTPUT_ROWS, layouts.POINTS + 1, columns + 2), np.float32),
        )
        # With a cycle, each replaced engine would stay until a rare full garbage collection.
        self.feedback = Feedback(weakref.proxy(self), manifest, tracker)

    def process(
        self,
        records: Records,
        tracked: Tracked,
        models: np.ndarray | float,
        at_least: np.ndarray | float = 0.0,
        is_faulty: np.ndarray | bool = False,
        cluster: np.ndarray | int = -1,
        energy: np.ndarray | float = np.nan,
    ) -> Detected:
        """The arguments from `models` on have an entry for each accepted record: see `loop.ROW`."""
        self.start_cells(tracked.heard)
        accepted = tracked.accepted
        rows = np.zeros(len(accepted), loop.ROW)
        rows["slot"] = slot = tracked.slot[accepted]
        rows["is_own"], rows["restarts"] = self._tracker.is_own[slot], tracked.restarts
        rows["models"], rows["at_least"], rows["is_faulty"] = models, at_least, is_faulty
        rows["cluster"], rows["energy"] = cluster, energy
        rows["position"] = np.arange(len(accepted))
        timed = accepted
        if len(accepted) < len(records):
            timed = np.union1d(accepted, np.flatnonzero(records.heartbeat & (tracked.cell >= 0)))
            scored, rows = rows, np.zeros(len(timed), loop.ROW)
            rows["action"], rows["slot"] = loop.HEARTBEAT, UNKNOWN
            rows[timed.searchsorted(accepted)] = scored
        rows["cell"], rows["ts"] = tracked.cell[timed], records.ts[timed]
        if self._zone:
            steps, step = np.unique(rows["ts"] // _OFFSET_STEP_MS, return_inverse=True)
            rows["utc_offset"] = np.array([_utc_offset(self._zone, n) for n in steps.tolist()])[
                step
            ]
        return self._run(rows, tracked.values)

    def start_cells(self, cells: np.ndarray) -> np.ndarray:
        """Loads the baselines of the cells that are new among these slots, and returns those."""
        self._reserve()
        if not (cells := cells[cells >= 0]).size or self._loaded[cells].all():
            return cells[:0]
        for place in (new := np.unique(cells[~self._loaded[cells]])).tolist():
            self._start_cell(place)
        return new

    def handle_silence(self, cells: np.ndarray, silent_ms: np.ndarray | float) -> Detected:
        """Tells the loop that these cells have sent nothing for `silent_ms`. See
        `silence_limits`.
        """
        return self._run_action(loop.SILENCE, cells, silent_ms)

    def learn_all(self, cells: np.ndarray) -> None:
        """Learns the blocks that are waiting, at the end of a training capture."""
        self._run_action(loop.FLUSH, cells, 0)

    def silence_limits(self, cells: np.ndarray) -> np.ndarray:
        """The milliseconds without a record after which each cell counts as silent."""
        state = self.memory.cells
        both = state["period_ms"][cells], state["own_period_ms"][cells]
        return np.asarray(periods.silent_after(self.memory.settings["timeout_ms"], *both))

    def apply_controls(self, cells: list[int]) -> Detected:
        """Acts on the controls that `feedback` has changed between two batches."""
        places = np.unique(np.array(cells, np.int64))
        slots = self._tracker.series_in(places[self.memory.controls["closing"][places] > 0])
        rows = np.zeros(len(slots) + len(places), loop.ROW)
        of_series, of_cells = np.split(rows, [len(slots)])
        of_series["action"], of_series["slot"] = loop.CLOSE_RUN, slots
        of_series["cell"] = self._tracker.state["cell"][slots]
        of_cells["action"], of_cells["cell"] = loop.APPLY_CONTROLS, places
        rows["ts"] = self.memory.cells["now"][rows["cell"]]
        return self._run(rows, np.zeros((0, len(self.memory.totals))))

    def utc_offset(self, ts: int) -> int:
        return _utc_offset(self._zone, ts // _OFFSET_STEP_MS) if self._zone else 0

    def _run_action(self, action: int, cells: np.ndarray, ts: np.ndarray | float) -> Detected:
        rows = np.zeros(len(cells), loop.ROW)
        rows["action"], rows["cell"], rows["ts"] = action, cells, ts
        rows = rows[self.memory.cells["now"][cells] != NEVER]
        return self._run(rows, np.zeros((0, len(self.memory.totals))))

    def _run(self, rows: np.ndarray, values: np.ndarray) -> Detected:
        memory, done, paused = self.memory, 0, 0
        parts: list[list[np.ndarray]] = []
        scores = np.empty((len(values), 3), np.float32)
        expected = np.empty(values.shape if self.with_expected else (0, 0))
        while not parts or done < len(rows):
            memory.written[:] = 0
            done = loop.run(*memory, rows, done, paused > 0, values, scores, expected)
            events, ticks, finished, paused = memory.written.tolist()
            written = (
                memory.transitions[:events],
                memory.findings[:events],
                memory.excerpts[:events],
                memory.headers[:ticks],
                memory.summaries[:ticks],
            )
            parts.append([groups.copy(array) if len(array) else array for array in written])
            if finished:
                self.feedback.keep_footprint(finished - 1)
            if paused:
                self.feedback.follow(paused - 1)
        transitions, *rest = (
            parts[0] if len(parts) == 1 else map(groups.join, zip(*parts, strict=True))
        )
        if len(transitions):
            transitions["row"] = rows["position"][transitions["row"]]
        return Detected(scores, expected, transitions, *rest)

    def _reserve(self) -> None:
        cells, series = len(self._tracker.cells.names), len(self._tracker.series.names)
        if cells > len(self._loaded):
            self._loaded = groups.grown(self._loaded, cells)
            for name in (*_BY_CELL, *_OF_FEEDBACK, *NOTES_BY_CELL):
                groups.grow(getattr(self.memory, name), len(self._loaded))
        if series > len(self.memory.runs):
            for name in ("runs", "tracks", *NOTES_BY_SERIES):
                groups.grow(getattr(self.memory, name), series + series // 32 + 16)

    def _start_cell(self, place: int, own: StoredCell | None = None) -> None:
        """Loads a cell's baselines. Those that a worker has learned replace the bundle's."""
        partition, name = self._tracker.cells.names[place]
        own = own or self._dormant[partition].pop(name, None)
        learned = own or self.saved.get(name)
        stored.clear(self.memory, place)
        for array in NOTES_BY_CELL:
            getattr(self.memory, array)[place : place + 1].view(np.uint8)[:] = 0
        self.feedback.start_cell(place, learned.feedback if learned else b"")
        for source in (self._trained.get(name), learned):
            if source:
                stored.load(self.memory, place, self._signals, source, with_time=source is own)
        self.memory.cells["line"][place] = self._cell_lines.get(name, self._line)
        self._loaded[place] = True

    def learned(self, cells: np.ndarray, whole: bool = False) -> dict[str, StoredCell]:
        """By name, the baselines of these cells."""
        names = self._tracker.cells.names
        return {
            names[place][1]: stored.save(
                self.memory, place, self._signals, self.feedback.packed(place), whole=whole
            )
            for place in cells.tolist()
        }

    def drop_cells(self, partition: int, cells: np.ndarray) -> None:
        """Frees the slots of cells that have fallen silent, and keeps what they have learned."""
        self.learn_all(cells)
        self.memory.cells["in_outage"][cells] = False
        self.memory.cells["steady"][cells] = 0  # so that its return opens no outage
        dormant = self._dormant[partition]
        dormant |= self.learned(cells)
        for name in list(dormant)[: max(len(dormant) - limits.CELLS, 0)]:
            del dormant[name]
        self._loaded[cells] = False

    def forget(self, scope: Scope) -> None:
        self._reserve()
        self._loaded[scope.cells] = self.memory.runs["is_open"][scope.series] = False
        self._dormant.pop(scope.partition, None)
        self.feedback.forget(scope)

    def save(self, scope: Scope) -> State:
        self._reserve()
        cells = self.learned(scope.cells, whole=True), self._dormant[scope.partition]
        return {
            "signals": packed(self._signals),
            "cells": packed(cells),
            "runs": groups.take(self.memory.runs, scope.series),
            "tracks": groups.take(self.memory.tracks, scope.series),
        }

    def load(self, scope: Scope, state: State) -> None:
        self._reserve()
        by_name = dict[str, StoredCell]
        live, self._dormant[scope.partition] = unpacked(state["cells"], tuple[by_name, by_name])
        for place in scope.cells.tolist():
            self._start_cell(place, live[self._tracker.cells.names[place][1]])
        theirs = unpacked(state["signals"], list[str])
        put(self.memory.runs, scope.series, state["runs"])
        tracks = state["tracks"]
        if theirs != self._signals:
            kept, source = stored.matching(self._signals, theirs)
            tracks = np.zeros((len(tracks), len(self._signals)), layouts.TRACK)
            tracks[:, kept] = state["tracks"][:, source]
            self.memory.runs["leading"][scope.series] = 0
        put(self.memory.tracks, scope.series, tracks)


@lru_cache(maxsize=4096)
def _utc_offset(zone: str, step: int) -> int:
    offset = datetime.fromtimestamp(step * _OFFSET_STEP_MS / 1000, ZoneInfo(zone)).utcoffset()
    return round(1000 * offset.total_seconds()) if offset else 0
