"""A model's incidents as spans of time, and how they overlap faults and each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranwatch.engine.pipeline import Engine
from ranwatch.events import Incident
from ranwatch.records import Records


class Episode(NamedTuple):
    """One incident, from its first anomaly to its close. Times are epoch milliseconds."""

    cell: str
    ue: str | None  # an incident of a whole cell is a page
    since: int
    opened: int
    closed: int
    incident: Incident  # its last event


class KnownFault(NamedTuple):
    cell: str
    ues: frozenset[str]  # an incident of one of these finds it, as one of its cell does
    start: int
    end: int  # of its last record, with the time that a decision may take


def episodes(engine: Engine, batches: Iterable[Records]) -> list[Episode]:
    """The incidents that a new engine finds in these records, in the order of their opening."""
    events = [event for records in batches for event in engine.process(records).incidents]
    events += engine.finish()
    last = {event.id: event for event in events}
    return [
        Episode(it.cell, it.ue, it.since, it.ts, max(last[it.id].ts, it.ts), last[it.id])
        for it in sorted(events, key=lambda event: event.ts)
        if it.event == "open"
    ]


def allowance_ms(period_ms: float) -> int:
    """A cell's summary is scored when its interval has ended, which the next record shows."""
    return round(max(period_ms, 1000))


class Overlaps:
    """Finds the episodes of a cell or a UE that overlap a span of time."""

    def __init__(self, found: Iterable[Episode]) -> None:
        self._of: dict[tuple[str, str | None], list[Episode]] = defaultdict(list)
        for episode in found:
            self._of[episode.cell, episode.ue].append(episode)

    def of(self, cell: str, ue: str | None, start: int, end: int) -> list[Episode]:
        own = self._of.get((cell, ue), [])
        return [it for it in own if it.since <= end and it.closed >= start]

    def with_fault(self, fault: KnownFault) -> list[Episode]:
        ues = None, *fault.ues
        return [it for ue in ues for it in self.of(fault.cell, ue, fault.start, fault.end)]


def delays(faults: Sequence[KnownFault], found: Iterable[Episode]) -> np.ndarray:
    """(faults,) the ms until an incident opened for each. NaN if none did while it lasted.

    An incident that was open already does not count, or a model that always pages would find all.
    """
    overlaps, waited = Overlaps(found), []
    for fault in faults:
        openings = (it.opened - fault.start for it in overlaps.with_fault(fault))
        in_time = [ms for ms in openings if 0 <= ms <= fault.end - fault.start]
        waited.append(min(in_time, default=np.nan))
    return np.array(waited, float)


def unexplained(found: Iterable[Episode], faults: Iterable[KnownFault]) -> list[Episode]:
    """The episodes with no fault in their cell between their first anomaly and their opening."""
    of_cell: dict[str, list[KnownFault]] = defaultdict(list)
    for fault in faults:
        of_cell[fault.cell].append(fault)
    return [
        episode
        for episode in found
        if not any(
            episode.since <= fault.end
            and episode.opened >= fault.start
            and (episode.ue is None or not fault.ues or episode.ue in fault.ues)
            for fault in of_cell[episode.cell]
        )
    ]


@dataclass(frozen=True)
class Matching:
    """Incidents of the same cell and UE are one if they overlap in time."""

    both: list[tuple[Episode, Episode]]  # each of the first model's, with its first overlap
    only_first: list[Episode]
    only_second: list[Episode]

    @classmethod
    def of(cls, first: Sequence[Episode], second: Sequence[Episode]) -> "Matching":
        def partners(ours: Sequence[Episode], theirs: Sequence[Episode]) -> list[list[Episode]]:
            overlaps = Overlaps(theirs)
            return [overlaps.of(it.cell, it.ue, it.since, it.closed) for it in ours]

        forward = list(zip(first, partners(first, second), strict=True))
        backward = zip(second, partners(second, first), strict=True)
        return cls(
            [(episode, met[0]) for episode, met in forward if met],
            [episode for episode, met in forward if not met],
            [episode for episode, met in backward if not met],
        )
