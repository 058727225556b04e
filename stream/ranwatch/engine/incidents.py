"""Turns runs of anomalies into incidents, for UEs and for whole cells.

Every decision is made at one record, from that record and those before it, so the events do not
depend on where the batches were cut. Only series with a recent anomaly cost any Python.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ranwatch.engine import groups
from ranwatch.engine.tracker import Tracked, Tracker
from ranwatch.events import Blame, Incident

# Evidence is a cumulative sum: each record adds its score, up to a cap, less an allowance.
SCORE_CAP = 3.0
ALLOWANCE = 1.0
OPENING_EVIDENCE = 9.0
OPENING_MS = 200  # an incident is at least this old when it opens
CALM_MS = 3_000  # and closes after this long, and this many records, without an anomaly
CALM_RECORDS = 10
MAJOR_SCORE = 3.0
CELL_SHARE = 0.5  # of active UEs suffering at once: the cell's incident opens
CELL_CLOSING_SHARE = 0.25  # of the most that did: with no more than these left, it closes

Reason = Literal["recovered", "silent"]
Event = tuple[int, Incident]  # with the partition that it came of


class Run(Struct):
    """One series' anomalies, from the first until they fade or their incident closes."""

    ue: str | None
    since: int
    ts: int = 0  # of its newest record
    seen: int = 0  # the cell's elapsed time at that record
    evidence: float = 0.0
    peak: float = 0.0
    age_ms: int = 0
    calm_ms: int = 0
    calm_records: int = 0
    incident: Incident | None = None


Snapshot = dict[str, tuple[list[Run], Incident | None]]  # by cell: its runs, and its own incident


@dataclass(slots=True)
class _Cell:
    partition: int
    name: str
    runs: dict[str | None, Run]  # the longest silent first
    incident: Incident | None = None
    open_runs: int = 0


class Incidents:
    def __init__(self, tracker: Tracker, model: str) -> None:
        self._tracker = tracker
        self._model = model
        self._cells: dict[int, _Cell] = {}  # by slot, those with a run
        self._watched = np.zeros(0, bool)  # by series slot: it may have a run
        self._events: list[Event] = []

    def update(
        self,
        tracked: Tracked,
        ts: np.ndarray,
        score: np.ndarray,
        explain: Callable[[int], list[Blame]],
    ) -> list[Event]:
        """`ts` and `score` are those of the accepted records, and `explain` takes a position."""
        slot = tracked.slot[tracked.accepted]
        self._watched = groups.grown(self._watched, len(self._tracker.series.names))
        self._watched[slot[score >= 1]] = True
        picked = np.flatnonzero(self._watched[slot])
        rows = tracked.accepted[picked]
        names = self._tracker.series.names
        for index, place, elapsed, series, time, value, step_ms in zip(
            picked.tolist(),
            *(column[rows].tolist() for column in (tracked.cell, tracked.elapsed)),
            *(column[picked].tolist() for column in (slot, ts, score, tracked.step_ms)),
            strict=True,
        ):
            partition, name, ue = names[series]
            cell = self._cells.get(place)
            if value < 1 and (cell is None or ue not in cell.runs):
                continue
            cell = cell or self._cells.setdefault(place, _Cell(partition, name, {}))
            self._close_silent(cell, elapsed)
            run = cell.runs.pop(ue, None)
            if run is None:
                if value < 1:
                    continue
                run, step_ms = Run(ue, time), 0
            cell.runs[ue] = run
            run.ts, run.seen = time, elapsed
            if self._step(cell, run, value, step_ms):
                active = partial(self._tracker.active_ues, tracked, tracked.accepted[index])
                self._open(cell, run, explain(index), active)

        for series in set(slot[picked].tolist()):
            cell = self._cells.get(self._tracker.state["cell"][series])
            self._watched[series] = cell is not None and names[series][2] in cell.runs
        now = self._tracker.clocks.state["elapsed"]
        for place in filter(self._cells.__contains__, tracked.heard.tolist()):
            self._close_silent(self._cells[place], now[place])
            if not self._cells[place].runs:
                del self._cells[place]
        return self._take_events()

    def _step(self, cell: _Cell, run: Run, score: float, step_ms: int) -> bool:
        """Adds one record to a run. True when its incident is due to open."""
        if score > run.peak:
            run.peak = round(score, 3)
        if run.incident is None:
            run.age_ms += step_ms
            run.evidence += min(score, SCORE_CAP) - ALLOWANCE
            if run.evidence <= 0:
                del cell.runs[run.ue]
            return score >= 1 and run.evidence >= OPENING_EVIDENCE and run.age_ms >= OPENING_MS
        if score >= 1:
            run.calm_ms = run.calm_records = 0
        else:
            run.calm_ms += step_ms
            run.calm_records += 1
            if run.calm_ms >= CALM_MS and run.calm_records >= CALM_RECORDS:
                self._close(cell, run, run.ts, "recovered")
        return False

    def _open(
        self, cell: _Cell, run: Run, kpis: list[Blame], active_ues: Callable[[], int]
    ) -> None:
        incident = Incident(
            id=_identify(cell.name, run.ue, run.since),
            event="open",
            ts=run.ts,
            since=run.since,
            cell=cell.name,
            ue=run.ue,
            severity=_severity(run),
            score=run.peak,
            ues=1,
            kpis=kpis,
            model=self._model,
        )
        cell.open_runs += 1
        if cell.incident is None:
            # UEs that are well on the way count too, so that the first incident has its parent.
            suffering = [
                other
                for other in cell.runs.values()
                if other.ue is not None
                and other.evidence >= OPENING_EVIDENCE / 4
                and run.seen - other.seen <= self._tracker.active_ms
            ]
            if run.ue is None or _is_large_share(len(suffering), active_ues()):
                cell.incident = replace(
                    incident,
                    id=_identify(cell.name, None, incident.id),
                    since=min(other.since for other in [run, *suffering]),
                    ue=None,
                    severity="critical",
                    ues=len(suffering),
                )
                self._events.append((cell.partition, cell.incident))
        else:
            ues = cell.open_runs - (run.ue is None or _is_open(cell.runs.get(None)))
            cell.incident = replace(cell.incident, ues=max(cell.incident.ues, ues))
        run.incident = replace(incident, parent=cell.incident and cell.incident.id)
        if run.ue is not None:  # the cell's own series speaks through the cell's incident
            self._events.append((cell.partition, run.incident))

    def _close(self, cell: _Cell, run: Run, ts: int, reason: Reason) -> None:
        del cell.runs[run.ue]
        if run.incident is None:
            return
        cell.open_runs -= 1
        ending = partial(replace, event="close", ts=ts, reason=reason)
        if run.ue is not None:
            parent = run.incident.parent or (cell.incident and cell.incident.id)
            closing = ending(run.incident, score=run.peak, severity=_severity(run), parent=parent)
            self._events.append((cell.partition, closing))
        if cell.incident is not None:
            cell.incident = replace(cell.incident, score=max(cell.incident.score, run.peak))
            few = cell.open_runs <= CELL_CLOSING_SHARE * cell.incident.ues
            if few and not _is_open(cell.runs.get(None)):
                self._events.append((cell.partition, ending(cell.incident)))
                cell.incident = None

    def _close_silent(self, cell: _Cell, elapsed: float) -> None:
        silence_ms = self._tracker.silence_ms
        while cell.runs and elapsed - (run := next(iter(cell.runs.values()))).seen > silence_ms:
            self._close(cell, run, run.ts + silence_ms, "silent")

    def drop_cells(self, cells: np.ndarray) -> list[Incident]:
        """Closes the incidents of cells that have fallen wholly silent."""
        for place in cells.tolist():
            if cell := self._cells.pop(place, None):
                self._close_silent(cell, float("inf"))
        return [incident for _, incident in self._take_events()]

    def open(self, partition: int | None = None) -> list[Incident]:
        """In one partition, or in all."""
        cells = [cell for cell in self._cells.values() if partition in (None, cell.partition)]
        of_ues = [run.incident for cell in cells for run in cell.runs.values() if run.ue]
        return [incident for incident in [cell.incident for cell in cells] + of_ues if incident]

    def snapshot(self, cells: np.ndarray) -> Snapshot:
        troubled = filter(None, map(self._cells.get, cells.tolist()))
        return {cell.name: (list(cell.runs.values()), cell.incident) for cell in troubled}

    def restore(self, snapshot: Snapshot, partition: int) -> None:
        for name, (runs, incident) in snapshot.items():
            by_ue = {run.ue: replace(run) for run in runs}
            cell = _Cell(partition, name, by_ue, incident, sum(map(_is_open, runs)))
            self._cells[self._tracker.cells.by_name[partition, name]] = cell
        self._watched = np.ones(len(self._tracker.series.names), bool)

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events


def _is_open(run: Run | None) -> bool:
    return run is not None and run.incident is not None


def _is_large_share(suffering: int, active: int) -> bool:
    """One of one is a large share; one of two is not "together"."""
    return suffering >= max(CELL_SHARE * active, min(active, 2))


def _severity(run: Run) -> Literal["minor", "major"]:
    return "major" if run.peak >= MAJOR_SCORE else "minor"


def _identify(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
