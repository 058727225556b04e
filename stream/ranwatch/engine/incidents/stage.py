"""Makes the published events of the rule's transitions, and keeps the incidents that are open."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.causes.diagnosis import Diagnoser, summary_of_blame
from ranwatch.engine.detection.periods import silent_after
from ranwatch.engine.detection.stage import Detected, Detection
from ranwatch.engine.garbage import uncollected
from ranwatch.engine.incidents.details import Details
from ranwatch.engine.incidents.severity import long_ms, severity
from ranwatch.engine.series.tracker import Tracker
from ranwatch.engine.state import Scope, State, packed, unpacked
from ranwatch.events import Blame, Cause, Excerpt, Incident

REPORTS = "reports"  # the KPI name in an outage's event
LISTED_UES = 32  # in the excerpt of a cell's incident
_BY_ACTION = {layouts.ACCEPTED: "accepted", layouts.MAINTENANCE: "maintenance"}

Reason = Literal["recovered", "silent"]
Event = tuple[int, Incident]  # with its input partition
Explain = Callable[[int], list[Blame]]
_Opening = tuple[list[Blame], Cause, str, Excerpt]


class _Transition(Struct, gc=False):
    """Some fields of `layouts.TRANSITION`."""

    what: int
    row: int
    cell: int
    slot: int
    ts: int
    since: int
    rewinds: int
    peak: float
    ues: int


class _Closing(Struct, gc=False):
    incident: Incident  # as it opened
    ts: int
    reason: Reason
    peak: float
    ues: int


class SavedIncidents(Struct):
    """The open incidents of one partition."""

    of_ues: list[Incident] = []
    of_cells: list[Incident] = []
    outages: list[Incident] = []
    unrecovered: dict[str, dict[str, int]] = {}


class Incidents:
    def __init__(self, manifest: Manifest, tracker: Tracker, detection: Detection) -> None:
        self._model = manifest.id
        self._tracker = tracker
        self._memory = detection.memory
        self._details = Details(manifest)
        self._diagnoser = Diagnoser(manifest, self._memory.signals)
        self._of_ues: dict[int, Incident] = {}  # by series slot
        self._of_cells: dict[int, Incident] = {}  # by cell slot, like the next two
        self._outages: dict[int, Incident] = {}
        # The `since` of the last UEs that opened an incident and have not recovered. Silent ones
        # stay, because the moment at which they leave `_of_ues` depends on the batches.
        self._unrecovered: dict[int, dict[str, int]] = defaultdict(dict)
        timeout_ms = silent_after(self._memory.settings["timeout_ms"][0], manifest.period_ms)
        self._silence_ms = int(min(tracker.silence_ms, timeout_ms))
        self._long_ms = long_ms(manifest.period_ms)

    def update(self, detected: Detected, explain: Explain | None = None) -> list[Event]:
        """`explain` takes a record's position, and replaces the loop's own blame."""
        return self._events(detected, explain) if len(detected.transitions) else []

    @uncollected()
    def _events(self, detected: Detected, explain: Explain | None) -> list[Event]:
        transitions, cells = detected.transitions, self._tracker.cells.names
        openings = self._openings(detected, explain)
        events: dict[int, Incident] = {}  # by the number of the transition, like the next
        closings: dict[int, _Closing] = {}
        columns = (transitions[name].tolist() for name in _Transition.__struct_fields__)
        for number, it in enumerate(map(_Transition, *columns)):
            match it.what:
                case layouts.OPENED:
                    events[number] = self._open_ue(it, next(openings))
                case layouts.ADOPTED:
                    self._adopt(it)
                case layouts.CLOSED | layouts.SILENT if it.slot in self._of_ues:  # not a cell's own
                    if it.what == layouts.CLOSED:
                        self._unrecovered[it.cell].pop(self._of_ues[it.slot].ue or "", None)
                    is_silent = it.what == layouts.SILENT
                    closings[number] = self._close_ue(it.slot, it.ts, it.peak, is_silent)
                case layouts.CELL_OPENED:
                    events[number] = self._open_cell(it, next(openings))
                case layouts.CELL_CLOSED | layouts.CELL_SILENT:
                    reason: Reason = "recovered" if it.what == layouts.CELL_CLOSED else "silent"
                    incident = self._of_cells.pop(it.cell)
                    closings[number] = _Closing(incident, it.ts, reason, it.peak, it.ues)
                case layouts.OUTAGE:
                    events[number] = self._outages[it.cell] = self._outage(it)
                case layouts.OUTAGE_ENDED:
                    events[number] = _ended(self._outages.pop(it.cell), it.ts, "recovered")
        if closings:
            rows = np.array(list(closings))
            traces = (transitions[name][rows] for name in ("point_ts", "points"))
            found = groups.take(detected.findings, rows), detected.excerpts[rows], *traces
            events |= zip(closings, self._closed(list(closings.values()), *found), strict=True)
        for number in np.flatnonzero(transitions["reason"]).tolist():
            if number in events:
                action = _BY_ACTION[transitions["reason"][number]]
                events[number] = replace(events[number], reason=action)
        places = transitions["cell"].tolist()
        return [(cells[places[number]][0], events[number]) for number in sorted(events)]

    def _openings(self, detected: Detected, explain: Explain | None) -> Iterator[_Opening]:
        what = detected.transitions["what"]
        rows = np.flatnonzero((what == layouts.OPENED) | (what == layouts.CELL_OPENED))
        if not len(rows):
            return iter(())
        opened = groups.take(detected.transitions, rows)
        kpis, ranges = self._details.blames(opened), self._details.ranges(opened)
        if explain:
            for number in np.flatnonzero(opened["slot"] >= 0).tolist():
                kpis[number] = explain(opened["row"][number])
                ranges[number] = np.full(2 * len(kpis[number]), np.nan, "<f4").tobytes()
        after_ms = opened["point_ts"] - opened["since"][:, None]
        is_wanted = np.arange(after_ms.shape[1]) < opened["points"][:, None]
        points = self._details.points(kpis, detected.excerpts[rows], after_ms, is_wanted)
        causes, summaries = self._diagnoser.diagnose(groups.take(detected.findings, rows))
        summaries = [it or summary_of_blame(kpis[i]) for i, it in enumerate(summaries)]
        # They share one empty list of UEs, since so many new lists would start the garbage
        # collector.
        excerpts = map(Excerpt, points, ranges, repeat([]))
        return zip(kpis, causes, summaries, excerpts, strict=True)

    def _open_ue(self, it: _Transition, opening: _Opening) -> Incident:
        _, cell, ue = self._tracker.series.names[it.slot]
        parent, unrecovered = self._of_cells.get(it.cell), self._unrecovered[it.cell]
        unrecovered[ue or ""] = it.since
        if len(unrecovered) > LISTED_UES:
            del unrecovered[next(iter(unrecovered))]
        incident = self._opened(it, (cell, ue, it.since), 1, opening, parent.id if parent else None)
        self._of_ues[it.slot] = incident
        return incident

    def _open_cell(self, it: _Transition, opening: _Opening) -> Incident:
        ues = [ue for ue, since in self._unrecovered[it.cell].items() if since >= it.since]
        if it.slot >= 0 and (ue := self._tracker.series.names[it.slot][2]) and ue not in ues:
            ues.append(ue)
        opening = (*opening[:3], replace(opening[3], ues=ues[-LISTED_UES:]))
        key = self._tracker.cells.names[it.cell][1], None, it.since, it.ts
        self._of_cells[it.cell] = self._opened(it, key, it.ues, opening, None)
        return self._of_cells[it.cell]

    def _outage(self, it: _Transition) -> Incident:
        """Its id comes from its cell's last record, and so is the same in a file."""
        cell, ues = self._tracker.cells.names[it.cell][1], max(it.ues, 1)
        summary = "Probable outage: the cell has stopped reporting"
        summary += f", and it had {it.ues} UE{'s' * (it.ues > 1)}." if it.ues else "."
        opening: _Opening = [Blame(REPORTS, None, ues)], "outage", summary, Excerpt(b"", b"")
        incident = self._opened(it, (cell, None, it.since), it.ues, opening, None)
        return replace(incident, score=1.0, severity="critical", excerpt=None)

    def _opened(
        self,
        it: _Transition,
        key: tuple[str, str | None, *tuple[int, ...]],
        ues: int,
        opening: _Opening,
        parent: str | None,
    ) -> Incident:
        kpis, cause, summary, excerpt = opening
        score, parts = round(it.peak, 3), (*key, f"rewind {it.rewinds}") if it.rewinds else key
        return Incident(
            id=hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest(),
            event="open",
            ts=max(it.ts, it.since),
            since=it.since,
            cell=key[0],
            ue=key[1],
            severity=severity(key[1] is None, score, ues, it.ts - it.since >= self._long_ms),
            score=score,
            ues=ues,
            kpis=kpis,
            parent=parent,
            model=self._model,
            cause=cause,
            summary=summary,
            excerpt=excerpt,
        )

    def _adopt(self, it: _Transition) -> None:
        incident, parent = self._of_ues[it.slot], self._of_cells[it.cell]
        if incident.parent is None:
            self._of_ues[it.slot] = replace(incident, parent=parent.id)
        excerpt = parent.excerpt
        if excerpt and len(excerpt.ues) < LISTED_UES and incident.ue not in excerpt.ues:
            excerpt = replace(excerpt, ues=[*excerpt.ues, incident.ue or ""])
            self._of_cells[it.cell] = replace(parent, excerpt=excerpt)

    def _close_ue(self, slot: int, ts: int, peak: float, is_silent: bool) -> _Closing:
        return _Closing(self._of_ues.pop(slot), ts, "silent" if is_silent else "recovered", peak, 1)

    def _closed(
        self,
        closings: Sequence[_Closing],
        findings: np.ndarray,
        points: np.ndarray,
        ts: np.ndarray,
        counts: np.ndarray,
    ) -> Iterator[Incident]:
        """The arrays have a row for each: findings, points, their times, and their count."""
        opened = [closing.incident for closing in closings]
        since = np.array([incident.since for incident in opened])[:, None]
        first_ts = np.array([it.ts + (it.ue is not None) for it in opened])[:, None]
        is_wanted = (np.arange(ts.shape[1]) < counts[:, None]) & (ts >= first_ts)
        later = self._details.points([it.kpis for it in opened], points, ts - since, is_wanted)
        current = self._current_causes(opened, findings)
        for closing, cause_and_summary, more in zip(closings, current, later, strict=True):
            incident, end, reason, peak, ues = astuple(closing)
            excerpt = incident.excerpt
            excerpt = excerpt and Excerpt(excerpt.points + more, excerpt.ranges, excerpt.ues)
            # A UE's severity counts the time for which it was reporting.
            until = end + self._silence_ms if reason == "silent" and incident.ue else end
            until = max(until, incident.ts)  # though the clock may have been set back
            now = until if incident.ue is None else end
            graded = self._graded(incident, peak, ues, now, *cause_and_summary)
            yield replace(graded, event="close", ts=until, reason=reason, excerpt=excerpt)

    def _current_causes(
        self, opened: Sequence[Incident], findings: np.ndarray
    ) -> list[tuple[Cause, str]]:
        """The present causes and summaries. With no findings, as after an upgrade, they stay."""
        causes, summaries = self._diagnoser.diagnose(findings)
        has_findings = ((findings["weight"] + findings["lost"]).sum(axis=1) > 0).tolist()
        return [
            (cause, summary or summary_of_blame(it.kpis))
            if is_known or not it.summary
            else (it.cause, it.summary)
            for it, cause, summary, is_known in zip(
                opened, causes, summaries, has_findings, strict=True
            )
        ]

    def _graded(
        self, incident: Incident, peak: float, ues: int, now: int, cause: Cause, summary: str
    ) -> Incident:
        score, ues = max(incident.score, round(peak, 3)), max(incident.ues, ues)
        grade = severity(incident.ue is None, score, ues, now - incident.since >= self._long_ms)
        return replace(incident, score=score, ues=ues, severity=grade, cause=cause, summary=summary)

    def close_silent(self, cells: np.ndarray | None = None) -> list[Event]:
        """Closes the incidents of the UEs that have fallen silent, or of all UEs in these cells."""
        if not self._of_ues:
            return []
        tracker, memory, runs = self._tracker, self._memory, self._memory.runs
        slots = np.fromiter(self._of_ues, np.int64, len(self._of_ues))
        if cells is None:
            slots = slots[tracker.idle_ms(slots) > tracker.silence_ms]
        else:
            slots = slots[np.isin(tracker.state["cell"][slots], cells)]
        if not len(slots):
            return []
        runs["is_open"][slots], runs["evidence"][slots] = False, 0
        last = slots.tolist(), *(runs[name][slots].tolist() for name in ("last_ts", "peak"))
        closings = [
            self._close_ue(slot, ts, peak, True) for slot, ts, peak in zip(*last, strict=True)
        ]
        traces, findings = memory.traces[slots], groups.take(memory.tallies, slots)
        counts = traces["count"] * traces["is_during"]
        closed = self._closed(closings, findings, memory.points[slots], traces["ts"], counts)
        return [
            (tracker.series.names[slot][0], it) for slot, it in zip(last[0], closed, strict=True)
        ]

    def close_outages(self, cells: np.ndarray) -> list[Incident]:
        """Closes the outages of cells that are being dropped."""
        for place in cells.tolist():
            self._unrecovered.pop(place, None)
        outages = filter(None, (self._outages.pop(place, None) for place in cells.tolist()))
        return [_ended(outage, outage.ts, "silent") for outage in outages]

    def open(self, partition: int | None = None) -> list[Incident]:
        """The open incidents of one partition, or of all."""
        if partition is None:
            return [*self.of_cells().values(), *self._outages.values(), *self._of_ues.values()]
        cells, series = self._tracker.cells.names, self._tracker.series.names
        parts = (cells, self.of_cells()), (cells, self._outages), (series, self._of_ues)
        return [it for names, of in parts for slot, it in of.items() if names[slot][0] == partition]

    def of_cells(self) -> dict[int, Incident]:
        """By cell slot, each with the severity and the cause that it has reached by now."""
        if not self._of_cells:
            return {}
        places, opened = np.array(list(self._of_cells)), list(self._of_cells.values())
        state = (self._memory.cells[it][places].tolist() for it in ("peak", "most_ues", "now"))
        findings = groups.take(self._memory.cell_tallies, places)[:, layouts.FINDINGS]
        causes, summaries = zip(*self._current_causes(opened, findings), strict=True)
        graded = map(self._graded, opened, *state, causes, summaries)
        return dict(zip(self._of_cells, graded, strict=True))

    def outages(self) -> list[Incident]:
        return list(self._outages.values())

    def of_ues(self) -> list[tuple[Incident, int]]:
        """For each cell in which UEs have incidents: the one that opened last, and their number."""
        slots = np.fromiter(self._of_ues, np.int64, len(self._of_ues))[::-1]
        places = self._tracker.state["cell"][slots]
        _, last, counts = np.unique(places, return_index=True, return_counts=True)
        newest = map(self._of_ues.__getitem__, slots[last].tolist())
        return list(zip(newest, counts.tolist(), strict=True))

    def forget(self, scope: Scope) -> None:
        for incidents, slots in self._within(scope):
            for slot in slots:
                del incidents[slot]
        for place in scope.cells.tolist():
            self._unrecovered.pop(place, None)

    def save(self, scope: Scope) -> State:
        of_ues, of_cells, outages = ([of[it] for it in slots] for of, slots in self._within(scope))
        cells, known = self._tracker.cells.names, self._unrecovered
        ues = {cells[place][1]: known[place] for place in scope.cells.tolist() if known.get(place)}
        return {"open": packed(SavedIncidents(of_ues, of_cells, outages, ues))}

    def load(self, scope: Scope, state: State) -> None:
        stored, partition = unpacked(state["open"], SavedIncidents), scope.partition
        cells, series = self._tracker.cells.by_name, self._tracker.series.by_name
        self._of_ues |= {series[partition, it.cell, it.ue]: it for it in stored.of_ues}
        self._of_cells |= {cells[partition, it.cell]: it for it in stored.of_cells}
        self._outages |= {cells[partition, it.cell]: it for it in stored.outages}
        self._unrecovered |= {cells[partition, it]: ues for it, ues in stored.unrecovered.items()}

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


def _ended(outage: Incident, ts: int, reason: Reason) -> Incident:
    """A clock that was set back cannot close an outage before it opened."""
    return replace(outage, event="close", ts=max(ts, outage.ts), reason=reason)
