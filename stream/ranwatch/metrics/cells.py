"""Measures the worker's cells. It counts by cell slot, and adds that to the totals by name."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranwatch.engine import groups
from ranwatch.engine.detection.periods import silent_after
from ranwatch.engine.pipeline import Engine, Outcome
from ranwatch.engine.series.tracker import Cell
from ranwatch.events import Incident
from ranwatch.metrics.counting import count_results
from ranwatch.metrics.kpis import KpiMeter
from ranwatch.metrics.totals import COLUMNS, SCOPES, WIDTH, Totals

_BLAME_SECONDS = 180  # an incident's KPIs stay on show this long, to outlast its alert


class CellGauges(NamedTuple):
    last_seen: float  # epoch seconds
    silent_seconds: float
    silence_limit: float  # seconds, like the period
    period: float
    active_ues: int
    in_maintenance: bool
    incidents: tuple[int, ...]  # that are open, by scope
    incident: Incident | None  # the cell's own, or its outage, as it is by now
    worst: Sequence[tuple[str, float]]  # UEs and their latest scores
    blamed: Incident | None
    kpis: np.ndarray | None  # a row of `KpiMeter.rows`; None once the cell has been dropped


def scope(incident: Incident) -> str:
    return "ue" if incident.ue is not None else "outage" if incident.is_outage else "cell"


class CellMeter:
    def __init__(self, totals: Totals, worst_ues: int) -> None:
        self._totals = totals
        self._worst_ues = worst_ues
        self._counts = np.zeros((0, WIDTH))  # by cell slot, since the last `flush_counts`
        self._kpis = KpiMeter(totals)
        self._latest = np.zeros(0, np.float32)  # score, by series slot
        self._blamed: dict[str, tuple[Incident, float]] = {}  # and until when

    def add(self, engine: Engine, outcome: Outcome) -> None:
        tracked, scores = outcome.tracked, outcome.scores
        self._counts = groups.grown(self._counts, len(engine.tracker.cells.names))
        count_results(self._counts, tracked, scores)
        self._kpis.add(engine, outcome)
        if self._worst_ues:
            self._latest = groups.grown(self._latest, len(engine.tracker.series.names))
            self._latest[tracked.slot[tracked.accepted]] = scores.score

    def add_incidents(self, events: list[Incident]) -> None:
        until = time.monotonic() + _BLAME_SECONDS
        for event in events:
            shown = self._blamed.get(event.cell)
            if shown is None or event.ue is None or shown[0].ue is not None or shown[0].reason:
                self._blamed[event.cell] = (event, until)
            if event.reason in ("accepted", "maintenance"):  # its alert need not linger
                self._totals.forget_cell_incident(event.cell)
            elif event.ue is None:
                self._totals.note_cell_incident(event)
        if opened := Counter((it.cell, scope(it)) for it in events if it.event == "open"):
            rows = np.zeros((len(opened), WIDTH))
            columns = [COLUMNS["incidents"].start + SCOPES.index(it) for _, it in opened]
            rows[np.arange(len(opened)), columns] = list(opened.values())
            self._totals.add_cells([name for name, _ in opened], rows)

    def flush_counts(self, engine: Engine) -> None:
        """Adds the counts to the totals."""
        slots = np.flatnonzero(self._counts.any(axis=1))
        names = [engine.tracker.cells.names[slot][1] for slot in slots.tolist()]
        self._totals.add_cells(names, self._counts[slots])
        self._counts[slots] = 0

    def forget_cells(self, engine: Engine, cells: np.ndarray) -> None:
        """Call it before the engine drops them, while its slots still name them."""
        self.flush_counts(engine)
        self._kpis.forget(engine, cells)

    def forget_slots(self) -> None:
        self._latest[:] = 0
        self._kpis = KpiMeter(self._totals)

    def gauges(
        self, engine: Engine, last_seen: dict[Cell, float], silent_seconds: np.ndarray
    ) -> dict[str, CellGauges]:
        """`silent_seconds` is by cell slot. Where a cell has moved between partitions, the one
        that last received its records is used."""
        self.flush_counts(engine)
        tracker = engine.tracker
        active = tracker.active_series()
        cell = tracker.state["cell"][active]
        slots = np.arange(len(tracker.cells.names))
        state = engine.detection.memory.cells[: len(slots)]
        ues = np.bincount(cell[~tracker.is_own[active]], minlength=len(slots)) * ~state["is_silent"]
        feedback, silent_ms = engine.detection.feedback, 1000 * silent_seconds[slots]
        excused_ms = feedback.excused_ms(slots)
        limit_ms = engine.detection.silence_limits(slots) + excused_ms
        limit_ms[silent_ms < excused_ms] = np.inf
        suspended = feedback.in_maintenance(slots, silent_ms)
        columns = silent_ms / 1000, limit_ms / 1000, state["period_ms"] / 1000, ues, suspended
        numbers = list(zip(*(column.tolist() for column in columns), strict=True))
        kpis = self._kpis.rows(engine)
        worst = self._worst(engine, active, cell)
        of_ues = engine.incidents.of_ues()
        own = [*engine.incidents.outages(), *engine.incidents.of_cells().values()]
        opened = Counter((incident.cell, scope(incident)) for incident in own)
        for incident, count in of_ues:
            opened[incident.cell, "ue"] += count
        by_scope = {name: tuple(opened[name, it] for it in SCOPES) for name, _ in opened}
        of_cell = {incident.cell: incident for incident in own}
        now = time.monotonic()
        self._blamed = {name: shown for name, shown in self._blamed.items() if shown[1] > now}
        blamed = {name: shown[0] for name, shown in self._blamed.items()}
        # An open incident comes before a closed one, and a cell's before a UE's.
        blamed |= {incident.cell: incident for incident, _ in of_ues} | of_cell
        usual_period = engine.manifest.period_ms / 1000
        timeout = float(engine.detection.memory.settings["timeout_ms"][0]) / 1000
        usual_limit = float(silent_after(timeout, usual_period))
        gauges, wall, none = {}, time.time(), (0,) * len(SCOPES)
        for key, seen in sorted(last_seen.items(), key=lambda item: item[1]):
            slot, name = tracker.cells.by_name.get(key), key[1]
            row: np.ndarray | None = None
            timing = wall - seen, usual_limit, usual_period, 0, False
            if slot is not None:
                timing, row = numbers[slot], kpis[slot]
            gauges[name] = CellGauges(
                seen,
                *timing,
                by_scope.get(name, none),
                of_cell.get(name),
                worst.get(key, ()),
                blamed.get(name),
                row,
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
