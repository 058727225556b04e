"""Makes the published events of the rule's transitions, and keeps the incidents that are open."""

import hashlib
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import layouts
from ranwatch.engine.detection import Detection
from ranwatch.engine.periods import silent_after
from ranwatch.engine.state import Scope, State, packed, unpacked
from ranwatch.engine.tracker import Tracker
from ranwatch.events import Blame, Incident, Severity

REPORTS = "reports"  # what an outage blames
_DEEP_FOR_CELL, _DEEP_FOR_UE = 2.0, 3.0  # scores
_LONG_MS, _LONG_PERIODS = 900_000, 6  # an incident that lasts for both is one step more severe
_SEVERITIES: tuple[Severity, ...] = ("minor", "major", "critical")
_BY_ACTION = {layouts.ACCEPTED: "accepted", layouts.MAINTENANCE: "maintenance"}

Reason = Literal["recovered", "silent"]
Event = tuple[int, Incident]  # with the partition that it came of
Explain = Callable[[int], list[Blame]]


class _Transition(NamedTuple):
    """A row of `layouts.TRANSITION`."""

    reason: int
    what: int
    row: int
    cell: int
    slot: int
    ts: int
    since: int
    rewinds: int
    peak: float
    ues: int
    signal: list[int]
    observed: list[float]
    expected: list[float]
    stuck: list[int]


class Open(Struct):
    """The open incidents of one partition."""

    of_ues: list[Incident] = []
    of_cells: list[Incident] = []
    outages: list[Incident] = []


class Incidents:
    def __init__(self, manifest: Manifest, tracker: Tracker, detection: Detection) -> None:
        self._manifest = manifest
        self._tracker = tracker
        self._memory = detection.memory
        self._names = [
            signal.name if signal.form in ("in_use", "ues") else signal.kpi or ""
            for signal in manifest.signals
        ]
        self._of_ues: dict[int, Incident] = {}  # by series slot
        self._of_cells: dict[int, Incident] = {}  # by cell slot, like the next
        self._outages: dict[int, Incident] = {}
        timeout_ms = silent_after(self._memory.settings["timeout_ms"][0], manifest.period_ms)
        self._silence_ms = int(min(tracker.silence_ms, timeout_ms))
        self._long_ms = max(_LONG_MS, _LONG_PERIODS * manifest.period_ms)

    def update(self, transitions: np.ndarray, explain: Explain | None = None) -> list[Event]:
        """`explain` takes a record's position, and replaces the loop's own blame."""
        if not len(transitions):
            return []
        columns = (transitions[name].tolist() for name in _Transition._fields)
        events = []
        for transition in map(_Transition, *columns):
            if incident := self._apply(transition, explain):
                if transition.reason:
                    incident = replace(incident, reason=_BY_ACTION[transition.reason])
                events.append((self._tracker.cells.names[transition.cell][0], incident))
        return events

    def _apply(self, it: _Transition, explain: Explain | None) -> Incident | None:
        match it.what:
            case layouts.OPENED:
                self._of_ues[it.slot] = self._opened(it, explain)
                return self._of_ues[it.slot]
            case layouts.CELL_OPENED:
                self._of_cells[it.cell] = self._opened(it, explain)
                return self._of_cells[it.cell]
            case layouts.OUTAGE:
                self._outages[it.cell] = self._opened(it, explain)
                return self._outages[it.cell]
            case layouts.ADOPTED if self._of_ues[it.slot].parent is None:
                parent = self._of_cells[it.cell].id
                self._of_ues[it.slot] = replace(self._of_ues[it.slot], parent=parent)
            case layouts.CLOSED | layouts.SILENT if it.slot in self._of_ues:  # not a cell's own
                return self._close_ue(it.slot, it.ts, it.peak, it.what == layouts.SILENT)
            case layouts.CELL_CLOSED | layouts.CELL_SILENT:
                reason: Reason = "recovered" if it.what == layouts.CELL_CLOSED else "silent"
                incident = _closed(self._of_cells.pop(it.cell), it.ts, reason)
                return self._graded(incident, it.peak, it.ues, incident.ts)
            case layouts.OUTAGE_ENDED:
                return _closed(self._outages.pop(it.cell), it.ts, "recovered")
        return None

    def _opened(self, it: _Transition, explain: Explain | None) -> Incident:
        cell, ue, ues, parent = self._tracker.cells.names[it.cell][1], None, it.ues, None
        if it.what == layouts.OPENED:
            ue, ues, parent = self._tracker.series.names[it.slot][2], 1, self._of_cells.get(it.cell)
        severity: Severity
        if it.what == layouts.OUTAGE:
            kpis, score, severity = [Blame(REPORTS, None, max(ues, 1))], 1.0, "critical"
        else:
            kpis = explain(it.row) if explain and it.slot >= 0 else self._blame(it)
            score = round(it.peak, 3)
            severity = self._severity(ue is None, score, ues, it.ts - it.since)
        # An outage's id comes from its cell's last record, and so is the same in a file.
        key = (cell, ue, it.since, *[it.ts] * (it.what == layouts.CELL_OPENED))
        return Incident(
            id=_identify(*key, *[f"rewind {it.rewinds}"] * (it.rewinds > 0)),
            event="open",
            ts=max(it.ts, it.since),
            since=it.since,
            cell=cell,
            ue=ue,
            severity=severity,
            score=score,
            ues=ues,
            kpis=kpis,
            parent=parent.id if parent else None,
            model=self._manifest.id,
        )

    def _close_ue(self, slot: int, ts: int, peak: float, is_silent: bool) -> Incident:
        incident = self._of_ues.pop(slot)
        incident = self._graded(incident, peak, 1, ts)
        if is_silent:
            return _closed(incident, ts + self._silence_ms, "silent")
        return _closed(incident, ts, "recovered")

    def _graded(self, incident: Incident, peak: float, ues: int, now: int) -> Incident:
        score, ues = max(incident.score, round(peak, 3)), max(incident.ues, ues)
        severity = self._severity(incident.ue is None, score, ues, now - incident.since)
        return replace(incident, score=score, ues=ues, severity=severity)

    def _severity(self, of_cell: bool, score: float, ues: int, duration_ms: int) -> Severity:
        is_long = duration_ms >= self._long_ms
        if not of_cell:
            return "major" if score >= _DEEP_FOR_UE or is_long else "minor"
        step = (score >= _DEEP_FOR_CELL) + is_long + (ues != 1 or score >= _DEEP_FOR_UE)
        return _SEVERITIES[min(step, 2)]

    def _blame(self, it: _Transition) -> list[Blame]:
        return [
            Blame(self._names[signal], tidy(observed), tidy(expected), bool(stuck))
            if math.isfinite(observed)
            else Blame(self._names[signal], None, tidy(expected))
            for signal, observed, expected, stuck in zip(
                it.signal, it.observed, it.expected, it.stuck, strict=True
            )
            if signal >= 0
        ]

    def close_silent(self, cells: np.ndarray | None = None) -> list[Event]:
        """Closes the incidents of the UEs that have fallen silent, or of all UEs in these cells."""
        if not self._of_ues:
            return []
        tracker, runs = self._tracker, self._memory.runs
        slots = np.fromiter(self._of_ues, np.int64, len(self._of_ues))
        if cells is None:
            slots = slots[tracker.idle_ms(slots) > tracker.silence_ms]
        else:
            slots = slots[np.isin(tracker.state["cell"][slots], cells)]
        runs["is_open"][slots], runs["evidence"][slots] = False, 0
        last = zip(
            slots.tolist(),
            *(runs[name][slots].tolist() for name in ("last_ts", "peak")),
            strict=True,
        )
        return [
            (tracker.series.names[slot][0], self._close_ue(slot, ts, peak, is_silent=True))
            for slot, ts, peak in last
        ]

    def close_outages(self, cells: np.ndarray) -> list[Incident]:
        """For cells that are given up."""
        outages = filter(None, (self._outages.pop(place, None) for place in cells.tolist()))
        return [_closed(outage, outage.ts, "silent") for outage in outages]

    def open(self, partition: int | None = None) -> list[Incident]:
        """In one partition, or in all. A cell's has the severity that it has reached by now."""
        cells, series, state = (
            self._tracker.cells.names,
            self._tracker.series.names,
            self._memory.cells,
        )
        of_cells = {
            place: self._graded(incident, *state[["peak", "most_ues", "now"]][place].tolist())
            for place, incident in self._of_cells.items()
        }
        return [
            incident
            for names, incidents in (
                (cells, of_cells),
                (cells, self._outages),
                (series, self._of_ues),
            )
            for slot, incident in incidents.items()
            if partition in (None, names[slot][0])
        ]

    def forget(self, scope: Scope) -> None:
        for incidents, slots in self._within(scope):
            for slot in slots:
                del incidents[slot]

    def save(self, scope: Scope) -> State:
        found = ([incidents[slot] for slot in slots] for incidents, slots in self._within(scope))
        return {"open": packed(Open(*found))}

    def load(self, scope: Scope, state: State) -> None:
        stored, partition = unpacked(state["open"], Open), scope.partition
        cells, series = self._tracker.cells.by_name, self._tracker.series.by_name
        self._of_ues |= {series[partition, it.cell, it.ue]: it for it in stored.of_ues}
        self._of_cells |= {cells[partition, it.cell]: it for it in stored.of_cells}
        self._outages |= {cells[partition, it.cell]: it for it in stored.outages}

    def _within(self, scope: Scope) -> list[tuple[dict[int, Incident], list[int]]]:
        cells, series = self._tracker.cells.names, self._tracker.series.names
        return [
            (incidents, [slot for slot in incidents if names[slot][0] == scope.partition])
            for names, incidents in (
                (series, self._of_ues),
                (cells, self._of_cells),
                (cells, self._outages),
            )
        ]


def tidy(value: float) -> float:
    """Three significant figures, or as many as tell 99.97% from 100%."""
    short = float(f"{value:.3g}") if math.isfinite(value) else 0.0
    return (float(f"{value:.5g}") if short in (1, 100) else short) + 0.0


def _closed(incident: Incident, ts: int, reason: Reason) -> Incident:
    """A clock that was set back cannot close an incident before it opened."""
    return replace(incident, event="close", ts=max(ts, incident.ts), reason=reason)


def _identify(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
