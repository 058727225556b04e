"""Flags the sample's records that are not normal: those of incidents and of maintenance.

The flags are saved with the sample, so they outlast the retention of the topics that they came
from. The id of an incident is a hash of its UE's id, so it is never saved.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ranwatch import actions, limits
from ranwatch.actions import Action
from ranwatch.events import Incident
from ranwatch.kafka.action_log import ActionLog
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.incident_log import IncidentLog
from ranwatch.kafka.input_reader import OLDEST
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings
from ranwatch.tools.retrain.pseudonyms import Pseudonyms
from ranwatch.tools.retrain.sample import INCIDENT, MAINTENANCE, OUTDATED, FeedSample

_SLOW_PERIOD_MS = 600_000  # as in training's own search for faults


class IncidentSpan(NamedTuple):
    """An incident, without the rest of its event."""

    cell: str
    ue: str | None
    since: int
    until: int


class Exclusions:
    """Follows the incidents topic and the control topic."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self.spans: dict[str, IncidentSpan] = {}  # by the incident's id
        self.has_incidents_topic = False
        self._actions = ActionLog()
        self._offsets: dict[tuple[str, int], int] = {}  # to read next, by topic and partition

    def refresh(self) -> None:
        kafka, partition_counts = self._kafka, list_topics(self._kafka)
        self.has_incidents_topic = kafka.incidents_topic in partition_counts
        for topic in partition_counts.keys() & {kafka.incidents_topic, kafka.control_topic}:
            start = {
                n: self._offsets.get((topic, n), OLDEST) for n in range(partition_counts[topic])
            }
            for batch in read_topic(kafka, topic, start=start):
                if topic == kafka.control_topic:
                    self._actions.add(batch)
                else:
                    self.note(IncidentLog().add(batch))
                self._offsets |= {
                    (topic, it.partition() or 0): (it.offset() or 0) + 1 for it in batch
                }

    def note(self, events: Sequence[Incident]) -> None:
        for event in events:
            if event.event == "close":
                self.spans[event.id] = IncidentSpan(event.cell, event.ue, event.since, event.ts)
            else:
                span = IncidentSpan(event.cell, event.ue, event.since, limits.LATEST_TS)
                self.spans.setdefault(event.id, span)

    def apply(self, sample: FeedSample, pseudonyms: Pseudonyms, period_ms: float) -> None:
        mark(sample, pseudonyms, self.spans, self._actions.actions(), period_ms)

    def accepts(self) -> list[Action]:
        return [it for it in actions.in_force(self._actions.actions()) if it.kind == "accept"]

    def forget(self, cells_before: float, ues_before: float) -> None:
        """Drops the incidents that closed before these times."""
        self.spans = {
            id: span
            for id, span in self.spans.items()
            if span.until >= (cells_before if span.ue is None else ues_before)
        }


def margins_ms(period_ms: float, window: int) -> tuple[float, float]:
    """A fault begins before its first anomaly, and stays in the windows after its end."""
    return max(1000, period_ms), 0 if period_ms >= _SLOW_PERIOD_MS else window * period_ms


def mark(
    sample: FeedSample,
    pseudonyms: Pseudonyms,
    incidents: dict[str, IncidentSpan],
    given: Sequence[Action],
    period_ms: float,
) -> None:
    """Doing this again changes nothing, unless there are new records, incidents or actions."""
    rows = sample.arrays()[0]
    index, flags = Index(rows, sample.header.cells), rows["flags"]
    before, after = margins_ms(period_ms, sample.window)
    for span in incidents.values():
        found = index.between(span.cell, span.since - before, span.until + after)
        if span.ue is not None:
            found = found[rows["ue"][found] == (pseudonyms.number_of(span.cell, span.ue) or -1)]
        flags[found] |= INCIDENT

    flags &= ~np.uint8(OUTDATED)  # an accept may have been taken back
    for action in actions.in_force(given):
        if action.kind == "accept":
            start, end = action.span
            if accepted := incidents.get(action.incident or ""):
                end = max(end, accepted.until)
            flags[index.between(action.cell, start - before, end + after)] &= ~np.uint8(INCIDENT)
            # After a change of level, what the cell did before is no longer normal for it.
            has_lasted = sample.now - start > actions.LONGEST_DAILY_MS
            if action.scope == "level" or (action.scope == "auto" and has_lasted):
                flags[index.between(action.cell, 0, start - 1)] |= OUTDATED

    for action, start, end in _maintenance(given):
        flags[index.between(action.cell, start, end + after)] |= MAINTENANCE
        if action.is_by_wall_clock:  # the records' own time may differ from that
            own = index.between(action.cell, 0, limits.LATEST_TS)
            flags[own[(start <= rows["sent"][own]) & (rows["sent"][own] < end)]] |= MAINTENANCE


def _maintenance(given: Sequence[Action]) -> Iterator[tuple[Action, int, int]]:
    undone = actions.undone(given)
    for action in given:
        if action.kind == "maintenance":
            start, end = action.span
            if action.id in undone:
                end = min(end, undone[action.id].ts)
            if start < end:
                yield action, start, end


class Index:
    """Finds a cell's records by their time."""

    def __init__(self, rows: np.ndarray, cells: Sequence[str]) -> None:
        self._order = np.lexsort((rows["ts"], rows["cell"]))
        self._ts = rows["ts"][self._order]
        bounds = rows["cell"][self._order].searchsorted(np.arange(len(cells) + 1)).tolist()
        self._bounds = {name: (bounds[n], bounds[n + 1]) for n, name in enumerate(cells)}

    def between(self, cell: str, start: float, end: float) -> np.ndarray:
        """Their positions, with both ends included."""
        first, last = self._bounds.get(cell, (0, 0))
        low, high = self._ts[first:last].searchsorted([int(start), int(end) + 1])
        return self._order[first + low : first + high]
