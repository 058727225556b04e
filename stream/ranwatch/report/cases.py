"""Follows each incident's KPIs, and what was expected of them, in bounded memory."""

import heapq
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.layouts import SECOND
from ranwatch.engine.pipeline import Outcome
from ranwatch.events import REPORTS, Incident, Severity
from ranwatch.kpis.signals import UES
from ranwatch.records import Records, Series
from ranwatch.web.drawing import EXPECTED, OBSERVED

MOST_CASES = 500  # the page shows the most serious
_MOST_POINTS = 200  # in a chart
_LEAD_PERIODS = 75  # drawn before a UE's incident, to show what was normal
_LEAD_INTERVALS = 36  # the same for a cell's, in summaries
_RECENT_RECORDS = 100_000  # kept for that


@dataclass
class _Batch:
    records: Records
    outcome: Outcome

    def of_ue(self, series: Series, kpis: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The times of a UE's records, and their values: (records, 4, len(kpis))."""
        rows, tracked = self._rows.get(series, np.zeros(0, np.int64)), self.outcome.tracked
        values = np.full((len(rows), 4, tracked.values.shape[1] + 2), np.nan)
        values[:, OBSERVED, :-2] = tracked.values[rows]
        values[:, EXPECTED, :-2] = self.outcome.expected[rows]
        return self.records.ts[tracked.accepted[rows]], values[:, :, kpis]

    def of_cell(self, cell: str, kpis: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Like `of_ue`, for a cell's summaries. After the KPIs come its UEs, then its reports."""
        rows, summaries = self._summaries.get(cell, []), self.outcome.summaries
        headers = summaries.headers[rows]
        counts = np.full((len(rows), 4, 2), np.nan)
        counts[:, OBSERVED] = np.maximum(headers["ues"][:, None], [0, 1])
        counts[:, EXPECTED] = np.fmax(headers["expected_ues"][:, None], [np.nan, 1])
        values = np.dstack([summaries.values[rows].transpose(0, 2, 1), counts])
        return headers["ts"], values[:, :, kpis]

    def has(self, incident: Incident) -> bool:
        if incident.ue is None:
            return incident.cell in self._summaries
        return (incident.cell, incident.ue) in self._rows

    @cached_property
    def _rows(self) -> dict[Series, np.ndarray]:
        """Each series' rows of the outcome."""
        accepted = self.outcome.tracked.accepted
        slot = self.outcome.tracked.slot[accepted]
        order = np.argsort(slot, kind="stable")
        first = np.unique(slot[order], return_index=True)[1]
        heads = self.records[accepted[order[first]]]
        names = zip(heads.cell, heads.ue, strict=True)
        return dict(zip(names, np.split(order, first[1:]), strict=False))

    @cached_property
    def _summaries(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, (_, cell) in enumerate(self.outcome.summaries.cells):
            rows.setdefault(cell, []).append(row)
        return rows


class Case:
    """An incident, with a sample of its UE's records or of its cell's summaries."""

    def __init__(self, incident: Incident, manifest: Manifest) -> None:
        self.incident = incident  # its newest event
        self.is_outage = incident.kpis[0].name == REPORTS and REPORTS not in manifest.kpis
        # A summary has no share of UEs with traffic, so the traffic itself is drawn for it.
        kpi_of = {it.name: it.kpi for it in manifest.signals if it.form == "in_use" and it.kpi}
        self.drawn = [kpi_of.get(blame.name, blame.name) for blame in incident.kpis]
        self._columns = list(map([*manifest.kpis, UES, REPORTS].index, self.drawn))
        self.step_ms = (
            manifest.period_ms if incident.ue is not None else max(manifest.period_ms, SECOND)
        )
        lead = _LEAD_INTERVALS if incident.ue is None else _LEAD_PERIODS
        self._start = incident.since - round(lead * self.step_ms)
        # A summary of several periods is drawn in the middle of its interval.
        self.offset_ms = round((self.step_ms - manifest.period_ms) / 2)
        self._thinning_ms = 1
        self.ts = np.zeros(0, np.int64)
        self.values = np.zeros((0, 4, len(self.drawn)))

    def follow(self, batch: _Batch) -> None:
        incident = self.incident
        if not batch.has(incident):
            return
        if incident.ue is None:
            ts, values = batch.of_cell(incident.cell, self._columns)
        else:
            ts, values = batch.of_ue((incident.cell, incident.ue), self._columns)
        ts, values = np.append(self.ts, ts), np.vstack([self.values, values])
        wanted = ts >= self._start
        if incident.event == "close":
            wanted &= ts <= incident.ts
        kept = np.flatnonzero(wanted)
        while True:  # the first point of each step, with the step doubled until they fit
            steps = (ts[kept] - self._start) // self._thinning_ms
            kept = kept[np.unique(steps, return_index=True)[1]]
            if len(kept) <= _MOST_POINTS:
                break
            self._thinning_ms *= 2
        self.ts, self.values = ts[kept], values[kept]

    def lasts_until(self, capture_end: int) -> int:
        """An outage of a cell that was still silent when it was dropped lasts to the capture's
        end.
        """
        incident = self.incident
        if incident.event == "open" or (self.is_outage and incident.reason == "silent"):
            return max(capture_end, incident.since)
        return max(min(incident.ts, capture_end), incident.since)

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        """Higher is more serious. A UE's incident inside its cell's ranks lowest."""
        incident = self.incident
        severity = get_args(Severity).index(incident.severity)
        return incident.parent is None, incident.ue is None, severity, incident.score


class Cases:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._recent: deque[_Batch] = deque()
        self._recent_records = 0
        self._open: dict[str, Case] = {}
        self._followed: dict[str, Case] = {}
        self._closed: list[Case] = []
        self.of_cells = self.of_ues = 0

    def add(self, records: Records, outcome: Outcome) -> None:
        batch = _Batch(records, outcome)
        self.note(outcome.incidents, batch)
        for case in self._followed.values():
            case.follow(batch)
        self._recent.append(batch)
        self._recent_records += len(records) + 1000  # a batch costs memory even with few records
        while self._recent_records - len(self._recent[0].records) > _RECENT_RECORDS:
            self._recent_records -= len(self._recent.popleft().records) + 1000

    def note(self, events: list[Incident], batch: _Batch | None = None) -> None:
        for event in events:
            if event.event == "open":
                self._opened(event)
                continue
            case = self._open.pop(event.id)
            case.incident = event
            if self._followed.pop(event.id, None) and batch:
                case.follow(batch)
            self._closed.append(case)
            if len(self._closed) > 2 * MOST_CASES:
                self._closed = _most_serious(self._closed)

    def _opened(self, event: Incident) -> None:
        self.of_cells += event.ue is None
        self.of_ues += event.ue is not None
        case = self._open[event.id] = Case(event, self._manifest)
        if len(self._followed) < MOST_CASES or event.ue is None:
            self._followed[event.id] = case
            for batch in self._recent:
                case.follow(batch)

    def shown(self) -> list[Case]:
        """The most serious, in the order of their starts."""
        cases = _most_serious([*self._closed, *self._open.values()])
        return sorted(cases, key=lambda case: case.incident.since)


def _most_serious(cases: list[Case]) -> list[Case]:
    return heapq.nlargest(MOST_CASES, cases, key=lambda case: case.rank)
