"""The engine: records → windows → models → baselines → incidents, one batch at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from ranwatch.bundle.contents import Bundle
from ranwatch.engine.causes.diagnosis import round_figures
from ranwatch.engine.causes.note_store import NoteStore
from ranwatch.engine.detection.stage import Detected, Detection
from ranwatch.engine.incidents.stage import Event, Incidents
from ranwatch.engine.models import model_outputs
from ranwatch.engine.models.regimes import Regimes
from ranwatch.engine.models.scorer import NO_CLUSTER, Scores
from ranwatch.engine.order.stage import Order, Ordered
from ranwatch.engine.series.scaling import Scaler
from ranwatch.engine.series.slots import UNKNOWN
from ranwatch.engine.series.tracker import Cell, Placed, Tracked, Tracker
from ranwatch.engine.series.windows import WindowBatch
from ranwatch.engine.state import Scope, Stage, State, StateError
from ranwatch.errors import RanwatchError
from ranwatch.events import Blame, Incident
from ranwatch.records import Records

LARGEST_BATCH = 65_536
_BLAMED_KPIS = 3
_OF_THE_WINDOW = ("cluster_confidence", "energy", "reconstruction_error")


@dataclass(frozen=True, slots=True)
class Summaries:
    """The intervals of cells' time that have ended."""

    cells: list[Cell]
    headers: np.ndarray  # layouts.SUMMARY_HEADER
    values: np.ndarray  # (cells, KPIs, 4): the value, the expected one, and its low and high ends


@dataclass(frozen=True, slots=True)
class EngineOutput:
    """The incident events and the cell summaries that are to be published."""

    events: list[Event]
    summaries: Summaries

    @property
    def incidents(self) -> list[Incident]:
        return [incident for _, incident in self.events]


@dataclass(frozen=True, slots=True)
class Outcome(EngineOutput):
    """The results of a batch. Row i of `scores` belongs to record `tracked.accepted[i]`."""

    tracked: Tracked
    scores: Scores
    expected: np.ndarray = field(repr=False)  # (results, KPIs), after `Detection.with_expected`


@dataclass(frozen=True, slots=True)
class Received:
    """The results of a batch from a live feed."""

    arrived: Placed  # the status of each record of that batch
    records: Records  # those that were scored: some of the batch, and some that had waited
    outcome: Outcome


class Engine:
    def __init__(
        self,
        bundle: Bundle,
        line: float = 1.0,
        cell_lines: Mapping[str, float] | None = None,
        cell_timeout_seconds: float = 60.0,
    ) -> None:
        if not all(0 < value < np.inf for value in (line, *(cell_lines or {}).values())):
            raise RanwatchError(
                "Each value of `line` and `cell_lines` must be a number above zero."
            )
        self.manifest = manifest = bundle.manifest
        self._scorer = bundle.scorer
        self.tracker = Tracker.of(manifest)
        self.detection = Detection(
            manifest, bundle.baselines, self.tracker, (line, cell_lines or {}), cell_timeout_seconds
        )
        self.incidents = Incidents(manifest, self.tracker, self.detection)
        self.order = Order(manifest, self.tracker)
        self._regimes = Regimes()
        self._stages: dict[str, Stage] = {
            "tracker": self.tracker,
            "order": self.order,
            "arrivals": self.order.arrivals,
            "counters": self.tracker.counters,
            "windows": self.tracker.windows,
            "regimes": self._regimes,
            "detection": self.detection,
            "feedback": self.detection.feedback,
            "notes": NoteStore(manifest, self.detection.memory),
            "incidents": self.incidents,
        }

    def process(self, records: Records, partition: list[int] | None = None) -> Outcome:
        """Takes up to LARGEST_BATCH records in order of time, with the bundle's KPIs in its order.

        `partition` is that of each record, and by default 0. Partitions share nothing but the cost
        of a pass: each gives the results that it would give alone.
        """
        return self._score(records, self.tracker.place(records, partition))

    def receive(self, records: Records, partition: list[int] | None = None) -> Received:
        """Like `process`, for records that may be out of order or in parts."""
        partition = partition or [0] * len(records)
        placed = self.tracker.place(records, partition)
        new_cells = self.detection.start_cells(placed.cell)
        ordered = self.order.arrange(records, partition, placed, new_cells)
        outcome = self._score(ordered.records, ordered.placed)
        if (source := ordered.source) is not None:
            placed.status[source[source >= 0]] = outcome.tracked.status[source >= 0]
        return Received(placed, ordered.records, outcome)

    def release(self, names: Iterable[str] | None = None, partition: int = 0) -> Received:
        """Scores the records that wait in these cells, or in all."""
        return self._released(self.order.release(self._cells(names, partition).tolist()))

    def end_trials(self) -> Received | None:
        """Scores the first records of new cells, which wait in case more KPIs follow."""
        ordered = self.order.end_trials()
        return self._released(ordered) if ordered else None

    def _released(self, ordered: Ordered) -> Received:
        outcome = self._score(ordered.records, ordered.placed)
        return Received(ordered.placed, ordered.records, outcome)

    def _score(self, records: Records, placed: Placed) -> Outcome:
        manifest, tracked = self.manifest, self.tracker.push(records, placed)
        outputs = self._scorer.run(tracked.windows)
        evidence = model_outputs.evidence(outputs, manifest.scoring)
        at_least = model_outputs.least_score(outputs, manifest.scoring)
        filling = tracked.windows.filled < manifest.window
        outputs["cluster"][filling] = NO_CLUSTER
        outputs |= {name: np.where(filling, np.nan, outputs[name]) for name in _OF_THE_WINDOW}
        detected = self.detection.process(
            records, tracked, evidence, at_least, False, outputs["cluster"], outputs["energy"]
        )
        score = detected.scores[:, 0].copy()
        if not np.isfinite(score + outputs["ae_error"] + at_least).all():
            raise FloatingPointError(f"bundle {manifest.id} gave a score that is not finite")
        scores = Scores(
            **{name: outputs[name] for name in ("cluster", *_OF_THE_WINDOW, "ae_error")},
            score=score,
            unusual=model_outputs.unusual(outputs, manifest.thresholds),
        )
        explain = (
            partial(self._explain, tracked.windows) if manifest.scoring.graph_decides else None
        )
        events = self.incidents.update(detected, explain) + self.incidents.close_silent()
        return Outcome(events, self._summaries(detected), tracked, scores, detected.expected)

    def _summaries(self, detected: Detected) -> Summaries:
        cells = list(map(self.tracker.cells.names.__getitem__, detected.headers["cell"].tolist()))
        return Summaries(cells, detected.headers, detected.summaries)

    def _explain(self, windows: WindowBatch, row: int) -> list[Blame]:
        """For a bundle of format 1, whose graphs give both the score and the KPIs to blame."""
        blame, *scaled, stuck = (part[0] for part in self._scorer.explain(windows, np.array([row])))
        values = Scaler(self.manifest.scaling).unscale(np.array(scaled))
        low, high = np.array(self.manifest.usual_range).T
        values[np.abs(values) < 1e-6 * np.maximum(high - low, np.abs(high))] = 0  # rounding
        values, missing = round_figures(values), windows.missing[row] > 0
        return [
            Blame(
                self.manifest.kpis[kpi],
                None if missing[kpi] else float(values[0, kpi]),
                float(values[1, kpi]),
                bool(stuck[kpi] and not missing[kpi]),
            )
            for kpi in np.argsort(-blame, kind="stable")[:_BLAMED_KPIS]
        ]

    def regime_changes(self, outcome: Outcome) -> np.ndarray:
        """Marks the results whose cluster is not their series' last. Call it for every batch."""
        slot = outcome.tracked.slot[outcome.tracked.accepted]
        return self._regimes.changes(slot, outcome.scores.cluster)

    def handle_silence(self, cells: np.ndarray, silent_ms: np.ndarray | float) -> EngineOutput:
        """For cell slots that have sent nothing for longer than `Detection.silence_limits`.

        Closes their incidents, and opens an outage where one is due. The events are those that the
        cell's next record would cause. It may be called again as the silence goes on.
        """
        detected = self.detection.handle_silence(cells, silent_ms)
        events = self.incidents.close_silent(cells) + self.incidents.update(detected)
        self.tracker.drop_series(
            cells[np.broadcast_to(silent_ms > self.tracker.silence_ms, len(cells))]
        )
        return EngineOutput(events, self._summaries(detected))

    def apply_controls(self, cells: list[int]) -> list[Event]:
        """Closes the incidents that feedback ends. `cells` is what its methods have returned."""
        return self.incidents.update(self.detection.apply_controls(cells)) if cells else []

    def drop_cells(self, names: Iterable[str] | None = None, partition: int = 0) -> EngineOutput:
        """Drops these cells, or all, and closes their incidents. Their baselines are kept."""
        cells = self._cells(names, partition)
        output = self.handle_silence(cells, 0)
        output.events.extend((partition, it) for it in self.incidents.close_outages(cells))
        self.detection.drop_cells(partition, cells)
        self.order.forget(cells)
        self.tracker.drop_cells(cells)
        return output

    def _cells(self, names: Iterable[str] | None, partition: int) -> np.ndarray:
        cells = self.tracker.cells_in(partition)
        if names is None:
            return cells
        named = {self.tracker.cells.by_name.get((partition, name), UNKNOWN) for name in names}
        return np.intersect1d(cells, np.array(list(named), np.int64))

    def finish(self) -> list[Incident]:
        """The incidents of `end_capture`."""
        return [incident for output in self.end_capture() for incident in output.incidents]

    def end_capture(self) -> list[EngineOutput]:
        """Closes all incidents. A cell that stopped long before the others gets an outage."""
        cells = self.tracker.cells_in(0)
        now = self.detection.memory.cells["now"][cells]
        silent_ms = now.max(initial=0) - now
        dead = silent_ms > self.detection.silence_limits(cells)
        return [self.handle_silence(cells[dead], silent_ms[dead]), self.drop_cells()]

    def snapshot(self, partition: int = 0) -> State:
        """A partition's state, in a form that suits any bundle with the same KPIs and window."""
        self.tracker.sweep()
        scope = self._scope(partition)
        return {
            f"{name}.{key}": array
            for name, stage in self._stages.items()
            for key, array in stage.save(scope).items()
        }

    def restore(self, snapshot: State, partition: int = 0) -> None:
        """Loads a snapshot as a partition that is new here. After a StateError, it is still new."""
        parts: dict[str, State] = {name: {} for name in self._stages}
        try:
            for key, array in snapshot.items():
                name, _, part = key.partition(".")
                parts[name][part] = array
            scope = self.tracker.register_saved(parts["tracker"], partition)
            for name, stage in self._stages.items():
                stage.load(scope, parts[name])
        except (LookupError, ValueError, TypeError, msgspec.MsgspecError) as error:
            scope = self._scope(partition)
            self.incidents.forget(scope)
            self.detection.forget(scope)
            self.order.forget(scope.cells)
            self.tracker.drop_cells(scope.cells)
            raise StateError(f"the saved state does not fit the engine: {error!r}") from error

    def _scope(self, partition: int) -> Scope:
        cells = self.tracker.cells_in(partition)
        return Scope(partition, cells, self.tracker.series_in(cells))
