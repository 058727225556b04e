"""The engine: records → windows → scores → incidents, one batch at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups
from ranwatch.engine.incidents import Event, Incidents
from ranwatch.engine.scaling import Scaler
from ranwatch.engine.scorer import Scorer, Scores
from ranwatch.engine.slots import UNKNOWN
from ranwatch.engine.tracker import Tracked, Tracker
from ranwatch.engine.windows import Frames
from ranwatch.errors import RanwatchError
from ranwatch.events import Blame, Incident
from ranwatch.records import Records

LARGEST_BATCH = 65_536
NO_CLUSTER = -1
_BLAMED_KPIS = 3


@dataclass(frozen=True, slots=True)
class Outcome:
    """What came of a batch. Row i of `scores` belongs to record `tracked.accepted[i]`."""

    tracked: Tracked
    scores: Scores  # NO_CLUSTER and NaN while a window fills; `score` is over the operator's line
    events: list[Event]

    @property
    def incidents(self) -> list[Incident]:
        return [incident for _, incident in self.events]


class Engine:
    def __init__(
        self,
        manifest: Manifest,
        scorer: Scorer,
        line: float = 1.0,
        cell_lines: Mapping[str, float] | None = None,
    ) -> None:
        if not all(0 < value < np.inf for value in (line, *(cell_lines or {}).values())):
            raise RanwatchError("An anomaly line must be a number above zero.")
        self.manifest = manifest
        self.tracker = Tracker(manifest.window, manifest.gap_ms, manifest.scaling)
        self.incidents = Incidents(self.tracker, manifest.id)
        self._scorer = scorer
        self._scaler = Scaler(manifest.scaling)
        self._line = line
        self._cell_lines = cell_lines
        self._cluster = np.zeros(0, np.int64)  # by series slot, for `regime_changes`

    def process(self, records: Records, partition: list[int] | None = None) -> Outcome:
        """Takes up to LARGEST_BATCH records, whose values are in the order of the bundle's KPIs.

        `partition` is that of each record, and by default 0. Partitions share nothing but the cost
        of a pass: each gives the results that it would give alone.
        """
        tracked = self.tracker.push(records, partition)
        scores = self._scorer.score(tracked.frames)
        if not np.isfinite(scores.score).all():
            raise FloatingPointError(f"bundle {self.manifest.id} gave a score that is not finite")
        filling = tracked.frames.filled < self.manifest.window
        scores.cluster[filling] = NO_CLUSTER
        for column in (scores.cluster_confidence, scores.energy, scores.reconstruction_error):
            column[filling] = np.nan
        np.divide(scores.score, self._lines(tracked), out=scores.score)
        explain = partial(self._explain, tracked.frames)
        ts = records.ts[tracked.accepted]
        return Outcome(tracked, scores, self.incidents.update(tracked, ts, scores.score, explain))

    def _lines(self, tracked: Tracked) -> float | np.ndarray:
        if not self._cell_lines:
            return self._line
        lines = [self._cell_lines.get(name, self._line) for _, name in self.tracker.cells.names]
        return np.array(lines, np.float32)[tracked.cell[tracked.accepted]]

    def _explain(self, frames: Frames, row: int) -> list[Blame]:
        blame, observed, expected, stuck = self._scorer.explain(frames, np.array([row]))
        observed, expected = self._scaler.unscale(observed[0]), self._scaler.unscale(expected[0])
        return [
            Blame(
                self.manifest.kpis[kpi],
                None if frames.missing[row, kpi] else self._tidy(kpi, observed[kpi]),
                self._tidy(kpi, expected[kpi]),
                bool(stuck[0, kpi] and not frames.missing[row, kpi]),
            )
            for kpi in np.argsort(-blame[0], kind="stable")[:_BLAMED_KPIS]
        ]

    def _tidy(self, kpi: int, value: float) -> float:
        """Three significant figures, and none of the dust that unscaling leaves around zero."""
        low, high = self.manifest.usual_range[kpi]
        return 0.0 if abs(value) < 1e-6 * max(high - low, abs(high)) else float(f"{value:.3g}")

    def regime_changes(self, outcome: Outcome) -> np.ndarray:
        """Marks the results whose cluster is not their series' last. Call it for every batch."""
        slot = outcome.tracked.slot[outcome.tracked.accepted]
        order = groups.order_by(slot)
        slot, cluster = slot[order], outcome.scores.cluster[order]
        first = groups.firsts(slot)
        self._cluster = groups.grown(self._cluster, len(self.tracker.series.names))
        before = groups.previous(cluster, first, self._cluster[slot[first]])
        last = groups.lasts(first)
        self._cluster[slot[last]] = cluster[last]
        changed = np.empty(len(slot), bool)
        changed[order] = (cluster != before) & (cluster != NO_CLUSTER)
        return changed

    def drop_cells(self, names: Iterable[str] | None = None, partition: int = 0) -> list[Incident]:
        """Forgets cells that have fallen wholly silent, or all, and closes their incidents."""
        cells = self.tracker.cells_in(partition)
        if names is not None:
            named = {self.tracker.cells.by_name.get((partition, name), UNKNOWN) for name in names}
            cells = np.intersect1d(cells, np.array(list(named), np.int64))
        self.tracker.drop_cells(cells)
        return self.incidents.drop_cells(cells)

    def snapshot(self, partition: int = 0) -> dict[str, Any]:
        """A partition's state, in a form that suits any bundle with the same KPIs and window."""
        self.tracker.sweep()
        cells = self.tracker.cells_in(partition)
        slots = self.tracker.series_in(cells)
        self._cluster = groups.grown(self._cluster, len(self.tracker.series.names))
        return self.tracker.snapshot(cells, slots) | {
            "cluster": self._cluster[slots],
            "incidents": self.incidents.snapshot(cells),
        }

    def restore(self, snapshot: dict[str, Any], partition: int = 0) -> None:
        """Takes up a snapshot, as a partition that this engine has not met."""
        slots = self.tracker.restore(snapshot, partition)
        self.incidents.restore(snapshot["incidents"], partition)
        self._cluster = groups.grown(self._cluster, len(self.tracker.series.names))
        self._cluster[slots] = snapshot["cluster"]
