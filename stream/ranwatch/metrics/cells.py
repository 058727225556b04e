"""Measures the worker's cells. Batches are put by, and counted many at a time."""

import time
from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.pipeline import Engine, Outcome
from ranwatch.engine.tracker import Cell
from ranwatch.events import Incident
from ranwatch.metrics.totals import BUCKETS, COLUMNS, MOST_REGIMES, WIDTH, Totals
from ranwatch.records import Records

_PUT_BY = 32_768  # records
_DRIFT_SAMPLE = 7  # every so many records; odd, so that it does not lock on to one UE
_BLAME_SECONDS = 120  # an incident's KPIs stay on show this long, so that no scrape misses them


@dataclass(frozen=True, slots=True)
class CellGauges:
    last_seen: float  # epoch seconds
    active_ues: int
    cell_incidents: int
    ue_incidents: int
    worst: list[tuple[str, float]]  # UEs and their latest scores
    blamed: Incident | None


class CellMeter:
    def __init__(self, totals: Totals, worst_ues: int) -> None:
        self._totals = totals
        self._worst_ues = worst_ues
        self._results: list[tuple[np.ndarray, ...]] = []
        self._heartbeats: list[np.ndarray] = []
        self._samples: list[np.ndarray] = []
        self._filled: np.ndarray | int = 0
        self._waiting = 0
        self._latest = np.zeros(0, np.float32)  # score, by series slot
        self._blamed: dict[str, tuple[Incident, float]] = {}  # and until when

    def add(self, engine: Engine, records: Records, outcome: Outcome) -> None:
        tracked, scores = outcome.tracked, outcome.scores
        signals = (getattr(scores, name) for name in BUCKETS)
        self._results.append((tracked.cell[tracked.accepted], scores.cluster, *signals))
        self._heartbeats.append(tracked.cell[records.heartbeat])
        self._samples.append(
            records.values[tracked.accepted[-self._waiting % _DRIFT_SAMPLE :: _DRIFT_SAMPLE]]
        )
        if tracked.frames.missing.any():
            self._filled = self._filled + np.count_nonzero(tracked.frames.missing, axis=0)
        if self._worst_ues:
            self._latest = groups.grown(self._latest, len(engine.tracker.series.names))
            self._latest[tracked.slot[tracked.accepted]] = scores.score
        self._waiting += len(records)
        if self._waiting >= _PUT_BY:
            self.settle(engine)

    def add_incidents(self, events: list[Incident]) -> None:
        for event in events:
            shown = self._blamed.get(event.cell)
            if shown is None or event.ue is None or shown[0].ue is not None or shown[0].reason:
                self._blamed[event.cell] = (event, time.monotonic() + _BLAME_SECONDS)
            if event.event == "open":
                row = np.zeros((1, WIDTH))
                row[:, COLUMNS["cell_incidents" if event.ue is None else "ue_incidents"]] = 1
                self._totals.add_cells([event.cell], row)

    def settle(self, engine: Engine) -> None:
        """Adds what was put by to the totals."""
        if not self._results:
            return
        names: dict[str, int] = {}  # a cell that is in two partitions is counted as one
        row = np.array(
            [names.setdefault(n, len(names)) for _, n in engine.tracker.cells.names], int
        )
        cell, cluster, *signals = map(np.concatenate, zip(*self._results, strict=True))
        heartbeats = np.concatenate(self._heartbeats)
        cell, heartbeats = row[cell], row[heartbeats[heartbeats >= 0]]
        rows = np.zeros((len(names), WIDTH))

        def count(name: str, cells: np.ndarray, column: np.ndarray | int = 0) -> None:
            block = rows[:, COLUMNS[name]]
            places = cells * block.shape[1] + column
            block += np.bincount(places, minlength=block.size).reshape(block.shape)

        full = cluster >= 0
        count("records", cell)
        count("heartbeats", heartbeats)
        count("anomalies", cell[signals[0] >= 1])
        count("regimes", cell[full], np.minimum(cluster[full], MOST_REGIMES - 1))
        for (name, bounds), values in zip(BUCKETS.items(), signals, strict=True):
            cells, values = (cell, values) if name == "score" else (cell[full], values[full])
            bucket = np.zeros(len(values), np.int8)
            for bound in bounds:  # much quicker than a binary search over so few
                bucket += values > bound
            count(name, cells, bucket)
            rows[:, COLUMNS[f"{name}_sum"].start] = np.bincount(cells, values, len(names))
        heard = np.count_nonzero(rows, axis=1) > 0
        self._totals.add_cells(list(compress(names, heard)), rows[heard])

        sample = np.concatenate(self._samples)
        low, high = np.array(engine.manifest.usual_range).T
        slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # the range was kept as float32
        outside = ((sample < low - slack) | (sample > high + slack)).sum(axis=0)
        self._totals.add_kpis(
            self._filled + np.zeros(len(low)), outside, np.isfinite(sample).sum(axis=0)
        )
        self._results, self._heartbeats, self._samples = [], [], []
        self._filled = self._waiting = 0

    def forget_slots(self) -> None:
        self._latest[:] = 0

    def gauges(self, engine: Engine, last_seen: dict[Cell, float]) -> dict[str, CellGauges]:
        """Where a cell has moved between partitions, the one that heard it last speaks for it."""
        self.settle(engine)
        tracker = engine.tracker
        active = tracker.active_series()
        cell = tracker.state["cell"][active]
        counts = np.bincount(cell, minlength=len(tracker.cells.names)).tolist()
        is_active = np.zeros(len(tracker.series.names), bool)
        is_active[active] = True
        worst = self._worst(engine, active, cell)
        incidents = engine.incidents.open()
        opened = Counter((incident.cell, incident.ue is None) for incident in incidents)
        now = time.monotonic()
        self._blamed = {name: shown for name, shown in self._blamed.items() if shown[1] > now}
        blamed = {name: shown[0] for name, shown in self._blamed.items()}
        # An open incident comes before a closed one, and a cell's before a UE's.
        blamed |= {i.cell: i for i in sorted(incidents, key=lambda i: (i.ue is None, i.ts))}
        gauges = {}
        for (partition, name), seen in sorted(last_seen.items(), key=lambda item: item[1]):
            ues = 0
            if (slot := tracker.cells.by_name.get((partition, name))) is not None:
                own = tracker.series.by_name.get((partition, name, None))
                ues = counts[slot] - int(own is not None and is_active[own])
            gauges[name] = CellGauges(
                seen,
                ues,
                opened[name, True],
                opened[name, False],
                worst.get((partition, name), []),
                blamed.get(name),
            )
        return gauges

    def _worst(
        self, engine: Engine, active: np.ndarray, cell: np.ndarray
    ) -> dict[Cell, list[tuple[str, float]]]:
        worst: dict[Cell, list[tuple[str, float]]] = {}
        if self._worst_ues:
            self._latest = groups.grown(self._latest, len(engine.tracker.series.names))
            order = np.lexsort((-self._latest[active], cell))
            rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
            for slot in active[order[rank < self._worst_ues]].tolist():
                partition, name, ue = engine.tracker.series.names[slot]
                shown = ue or "(cell)", float(self._latest[slot])
                worst.setdefault((partition, name), []).append(shown)
        return worst
