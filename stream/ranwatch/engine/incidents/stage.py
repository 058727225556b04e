"""Keeps the incidents that are open, and opens and closes them as the rule's transitions say."""

from collections import defaultdict

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.detection.periods import silent_after
from ranwatch.engine.detection.stage import Detected, Detection
from ranwatch.engine.garbage import uncollected
from ranwatch.engine.incidents.builder import (
    Closing,
    EventBuilder,
    Explain,
    Opening,
    Reason,
    Transition,
    outage_closed,
)
from ranwatch.engine.series.tracker import Tracker
from ranwatch.engine.state import Scope, State, packed, unpacked
from ranwatch.events import Incident

LISTED_UES = 32  # in the excerpt of a cell's incident
_BY_ACTION = {layouts.ACCEPTED: "accepted", layouts.MAINTENANCE: "maintenance"}

Event = tuple[int, Incident]  # with its input partition


class SavedIncidents(Struct):
    """The open incidents of one partition."""

    of_ues: list[Incident] = []
    of_cells: list[Incident] = []
    outages: list[Incident] = []
    unrecovered: dict[str, dict[str, int]] = {}


class Incidents:
    def __init__(self, manifest: Manifest, tracker: Tracker, detection: Detection) -> None:
        self._tracker = tracker
        self._memory = detection.memory
        self._of_ues: dict[int, Incident] = {}  # by series slot
        self._of_cells: dict[int, Incident] = {}  # by cell slot, like the next two
        self._outages: dict[int, Incident] = {}
        # The `since` of the last UEs that opened an incident and have not recovered. Silent ones
        # stay, because the moment at which they leave `_of_ues` depends on the batches.
        self._unrecovered: dict[int, dict[str, int]] = defaultdict(dict)
        timeout_ms = silent_after(self._memory.settings["timeout_ms"][0], manifest.period_ms)
        silence_ms = int(min(tracker.silence_ms, timeout_ms))
        self._builder = EventBuilder(manifest, self._memory.signals, silence_ms)

    def update(self, detected: Detected, explain: Explain | None = None) -> list[Event]:
        """`explain` takes a record's position, and replaces the loop's own blame."""
        return self._events(detected, explain) if len(detected.transitions) else []

    @uncollected()
    def _events(self, detected: Detected, explain: Explain | None) -> list[Event]:
        transitions, cells = detected.transitions, self._tracker.cells.names
        openings = self._builder.openings(detected, explain)
        events: dict[int, Incident] = {}  # by the number of the transition, like the next
        closings: dict[int, Closing] = {}
        columns = (transitions[name].tolist() for name in Transition.__struct_fields__)
        for number, it in enumerate(map(Transition, *columns)):
            match it.what:
                case layouts.OPENED:
                    events[number] = self._open_ue(it, next(openings))
                case layouts.ADOPTED:
                    self._set_parent(it)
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
                    closings[number] = Closing(incident, it.ts, reason, it.peak, it.ues)
                case layouts.OUTAGE:
                    outage = self._builder.outage(it, cells[it.cell][1])
                    events[number] = self._outages[it.cell] = outage
                case layouts.OUTAGE_ENDED:
                    events[number] = outage_closed(self._outages.pop(it.cell), it.ts, "recovered")
        if closings:
            rows = np.array(list(closings))
            closed = self._builder.closed(
                list(closings.values()),
                findings=groups.take(detected.findings, rows),
                points=detected.excerpts[rows],
                ts=transitions["point_ts"][rows],
                counts=transitions["points"][rows],
            )
            events |= zip(closings, closed, strict=True)
        for number in np.flatnonzero(transitions["reason"]).tolist():
            if number in events:
                action = _BY_ACTION[transitions["reason"][number]]
                events[number] = replace(events[number], reason=action)
        places = transitions["cell"].tolist()
        return [(cells[places[number]][0], events[number]) for number in sorted(events)]

    def _open_ue(self, it: Transition, opening: Opening) -> Incident:
        _, cell, ue = self._tracker.series.names[it.slot]
        parent, unrecovered = self._of_cells.get(it.cell), self._unrecovered[it.cell]
        unrecovered[ue or ""] = it.since
        if len(unrecovered) > LISTED_UES:
            del unrecovered[next(iter(unrecovered))]
        parent_id = parent.id if parent else None
        incident = self._builder.opened(it, (cell, ue, it.since), 1, opening, parent_id)
        self._of_ues[it.slot] = incident
        return incident

    def _open_cell(self, it: Transition, opening: Opening) -> Incident:
        ues = [ue for ue, since in self._unrecovered[it.cell].items() if since >= it.since]
        if it.slot >= 0 and (ue := self._tracker.series.names[it.slot][2]) and ue not in ues:
            ues.append(ue)
        opening.excerpt = replace(opening.excerpt, ues=ues[-LISTED_UES:])
        key = self._tracker.cells.names[it.cell][1], None, it.since, it.ts
        self._of_cells[it.cell] = self._builder.opened(it, key, it.ues, opening, None)
        return self._of_cells[it.cell]

    def _set_parent(self, it: Transition) -> None:
        """Makes a UE's open incident a part of its cell's incident."""
        incident, parent = self._of_ues[it.slot], self._of_cells[it.cell]
        if incident.parent is None:
            self._of_ues[it.slot] = replace(incident, parent=parent.id)
        excerpt = parent.excerpt
        if excerpt and len(excerpt.ues) < LISTED_UES and incident.ue not in excerpt.ues:
            excerpt = replace(excerpt, ues=[*excerpt.ues, incident.ue or ""])
            self._of_cells[it.cell] = replace(parent, excerpt=excerpt)

    def _close_ue(self, slot: int, ts: int, peak: float, is_silent: bool) -> Closing:
        return Closing(self._of_ues.pop(slot), ts, "silent" if is_silent else "recovered", peak, 1)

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
        closed = self._builder.closed(
            closings, findings, memory.points[slots], traces["ts"], counts
        )
        return [
            (tracker.series.names[slot][0], it) for slot, it in zip(last[0], closed, strict=True)
        ]

    def close_outages(self, cells: np.ndarray) -> list[Incident]:
        """Closes the outages of cells that are being dropped."""
        for place in cells.tolist():
            self._unrecovered.pop(place, None)
        outages = filter(None, (self._outages.pop(place, None) for place in cells.tolist()))
        return [outage_closed(outage, outage.ts, "silent") for outage in outages]

    def open(self, partition: int | None = None) -> list[Incident]:
        """The open incidents of one partition, or of all."""
        cells, series = self._tracker.cells.names, self._tracker.series.names
        parts = (cells, self.of_cells()), (cells, self._outages), (series, self._of_ues)
        return [
            incident
            for names, by_slot in parts
            for slot, incident in by_slot.items()
            if partition is None or names[slot][0] == partition
        ]

    def of_cells(self) -> dict[int, Incident]:
        """By cell slot, each with the severity and the cause that it has reached by now."""
        if not self._of_cells:
            return {}
        places, opened = np.array(list(self._of_cells)), list(self._of_cells.values())
        state = (self._memory.cells[it][places].tolist() for it in ("peak", "most_ues", "now"))
        findings = groups.take(self._memory.cell_tallies, places)[:, layouts.FINDINGS]
        causes, summaries = zip(*self._builder.current_causes(opened, findings), strict=True)
        graded = map(self._builder.graded, opened, *state, causes, summaries)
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
        """For UEs, cells and outages: the open incidents, and their slots in this partition."""
        cells, series = self._tracker.cells.names, self._tracker.series.names
        return [
            (incidents, [slot for slot in incidents if names[slot][0] == scope.partition])
            for names, incidents in (
                (series, self._of_ues),
                (cells, self._of_cells),
                (cells, self._outages),
            )
        ]
