"""Follows each incident's KPIs, and what the model expected of them, in bounded memory."""

import heapq
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.bundle.store import Bundle
from ranwatch.engine.pipeline import Outcome
from ranwatch.engine.scaling import Scaler
from ranwatch.events import Incident
from ranwatch.records import Records, Series

MOST_CASES = 500  # the page shows the gravest
_MOST_POINTS = 200  # in a chart
_LEAD_PERIODS = 75  # drawn before an incident, to show what was normal
_RECENT_RECORDS = 100_000  # kept for that


@dataclass
class _Batch:
    records: Records
    outcome: Outcome
    bundle: Bundle

    def expected(self, rows: np.ndarray) -> np.ndarray:
        """(rows, KPIs) in the user's units."""
        _, _, expected, _ = self.bundle.scorer.explain(self.outcome.tracked.frames, rows)
        return Scaler(self.bundle.manifest.scaling).unscale(expected)

    @cached_property
    def rows(self) -> dict[Series, np.ndarray]:
        """Each series' rows of the outcome."""
        accepted = self.outcome.tracked.accepted
        slot = self.outcome.tracked.slot[accepted]
        order = np.argsort(slot, kind="stable")
        first = np.unique(slot[order], return_index=True)[1]
        heads = self.records[accepted[order[first]]]
        names = zip(heads.cell, heads.ue, strict=True)
        return dict(zip(names, np.split(order, first[1:]), strict=False))


class Case:
    """An incident, with a sample of the records of the series that opened it."""

    def __init__(self, incident: Incident, series: Series, manifest: Manifest) -> None:
        self.incident = incident  # its newest event
        self.series = series
        self._kpis = [manifest.kpis.index(blame.name) for blame in incident.kpis]
        self._start = incident.since - round(_LEAD_PERIODS * manifest.period_ms)
        self._step_ms = 1
        self.ts = np.zeros(0, np.int64)
        self.values = np.zeros((0, 2, len(self._kpis)))  # observed and expected

    def follow(self, batch: _Batch) -> None:
        if (rows := batch.rows.get(self.series)) is None:
            return
        positions = batch.outcome.tracked.accepted[rows]
        ts = np.append(self.ts, batch.records.ts[positions])
        wanted = ts >= self._start
        if self.incident.event == "close":
            wanted &= ts <= self.incident.ts
        kept = np.flatnonzero(wanted)
        while True:  # the first record of each step, with the step doubled until they fit
            kept = kept[np.unique((ts[kept] - self._start) // self._step_ms, return_index=True)[1]]
            if len(kept) <= _MOST_POINTS:
                break
            self._step_ms *= 2
        old, new = kept[kept < len(self.ts)], kept[kept >= len(self.ts)] - len(self.ts)
        self.ts, self.values = ts[kept], self.values[old]
        if len(new):
            pair = [batch.records.values[positions[new]], batch.expected(rows[new])]
            self.values = np.vstack([self.values, np.stack(pair, axis=1)[:, :, self._kpis]])

    @property
    def gravity(self) -> tuple[bool, bool, float]:
        """A UE's incident within its cell's says the least that is new."""
        return self.incident.parent is None, self.incident.ue is None, self.incident.score


class Cases:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._recent: deque[_Batch] = deque()
        self._recent_records = 0
        self._open: dict[str, Case] = {}
        self._followed: dict[str, Case] = {}
        self._closed: list[Case] = []
        self.of_cells = self.of_ues = 0

    def add(self, records: Records, outcome: Outcome) -> None:
        batch = _Batch(records, outcome, self._bundle)
        self.note(outcome.incidents, batch)
        for case in self._followed.values():
            case.follow(batch)
        self._recent.append(batch)
        self._recent_records += len(records) + 1000  # a batch costs memory even with few records
        while self._recent_records - len(self._recent[0].records) > _RECENT_RECORDS:
            self._recent_records -= len(self._recent.popleft().records) + 1000

    def note(self, events: list[Incident], batch: _Batch | None = None) -> None:
        for event, following in zip(events, [*events[1:], None], strict=False):
            if event.event == "open":
                self._opened(event, following)
                continue
            case = self._open.pop(event.id)
            case.incident = event
            if self._followed.pop(event.id, None) and batch:
                case.follow(batch)
            self._closed.append(case)
            if len(self._closed) > 2 * MOST_CASES:
                self._closed = _gravest(self._closed)

    def _opened(self, event: Incident, following: Incident | None) -> None:
        ue = event.ue
        # A cell's incident has the KPIs of the UE that tipped it, whose own event comes next.
        if following and (following.parent, following.kpis) == (event.id, event.kpis):
            ue = following.ue
        self.of_cells += event.ue is None
        self.of_ues += event.ue is not None
        case = self._open[event.id] = Case(event, (event.cell, ue), self._bundle.manifest)
        if len(self._followed) < MOST_CASES or event.ue is None:
            self._followed[event.id] = case
            for batch in self._recent:
                case.follow(batch)

    def shown(self) -> list[Case]:
        """The gravest, in the order of their starts."""
        cases = _gravest([*self._closed, *self._open.values()])
        return sorted(cases, key=lambda case: case.incident.since)


def _gravest(cases: list[Case]) -> list[Case]:
    return heapq.nlargest(MOST_CASES, cases, key=lambda case: case.gravity)
