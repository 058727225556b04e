"""The records of one cell that wait to be sorted and merged, and how long they must wait."""

import heapq
from math import isfinite

from msgspec import Struct, field

_MARGIN = 2  # times the lateness that has been seen
_TRIAL_MS = 2_500  # for which a new cell's first records wait for the rest of their KPIs
_MOST_HELD = 100_000  # records


class WaitingRecord(Struct, array_like=True, gc=False):
    ts: int
    ue: str | None
    values: list[float]
    is_heartbeat: bool = False
    parts: int = 1  # messages that it was merged from

    def missing_kpis(self) -> int:
        return 0 if self.is_heartbeat else len(self.values) - sum(map(isfinite, self.values))

    def merge(self, other: "WaitingRecord") -> bool:
        """Takes the KPIs that it lacks. False if there are none."""
        lacked = self.missing_kpis()
        pairs = zip(self.values, other.values, strict=True)
        self.values = [own if isfinite(own) else theirs for own, theirs in pairs]
        is_part = self.missing_kpis() < lacked
        self.parts += is_part
        return is_part


class Disorder(Struct, array_like=True):
    """How late a cell's records have been, and in how many parts, at most."""

    late_ms: int = 0
    parts: int = 1  # of one record
    parts_ms: int = 0  # between the first and the last


class CellQueue(Struct, dict=True):
    """One cell's waiting records. Times are the cell's own, in epoch milliseconds."""

    limit_ms: int  # the longest wait
    memory_ms: int  # disorder is forgotten after one to two of these
    on_trial: bool = False  # a new cell, which may or may not send its records in parts
    newest: int = 0
    since: int | None = None  # the start of the trial, or of the time that `recent` covers
    recent: Disorder = field(default_factory=Disorder)
    earlier: Disorder = field(default_factory=Disorder)
    arrived: int = 0
    queue: list[tuple[int, int, WaitingRecord]] = []  # a heap, by time and then by arrival
    released: int = 0  # the latest time that was released

    def __post_init__(self) -> None:
        self._by_key = {_key(record): record for *_, record in self.queue}
        self._update_worst()

    @property
    def is_orderly(self) -> bool:
        return not (self.queue or self.on_trial or self._worst.late_ms or self._worst.parts > 1)

    def longest_wait_ms(self, period_ms: float) -> float:
        """How long the held records wait, by the wall clock, when nothing more arrives."""
        may_be_part = self.on_trial and any(_lacks_many(record) for *_, record in self.queue)
        for_parts = period_ms if self._worst.parts > 1 or may_be_part else 0
        return max(2_000, min(max(self._worst.late_ms, self._worst.parts_ms), 30_000), for_parts)

    def find(self, record: WaitingRecord) -> WaitingRecord | None:
        return self._by_key.get(_key(record))

    def has_room_for(self, record: WaitingRecord) -> bool:
        """Whether it can still be sorted in, because no later record has been released."""
        return bool(self.queue) and record.ts > max(self.queue[0][0], self.released)

    def note_late(self, ts: int) -> None:
        self.recent.late_ms = max(self.recent.late_ms, self._wait_ms(ts))
        self._update_worst()

    def note_part(self, ts: int, parts: int) -> None:
        self.recent.parts = max(self.recent.parts, parts)
        self.recent.parts_ms = max(self.recent.parts_ms, self._wait_ms(ts))
        self._update_worst()

    def note_missed_part(self, ts: int) -> None:
        """A part came after its record was released, so wait for more parts or for longer."""
        was_awaited = self._worst.parts > 1 and self.newest - ts > self._worst.parts_ms
        self.note_part(ts, self._worst.parts if was_awaited else self._worst.parts + 1)

    def add(self, record: WaitingRecord) -> list[WaitingRecord]:
        """Returns the records that are now due."""
        due = []
        if record.ts < self.newest - self.limit_ms:  # the newest was wrong, or the clock went back
            due = self.go_back(record.ts)
        self.newest = max(self.newest, record.ts)
        self.arrived += 1
        heapq.heappush(self.queue, (record.ts, self.arrived, record))
        self._by_key[_key(record)] = record
        if self.on_trial and not record.is_heartbeat:
            self._update_trial(record)
        if not self.on_trial:
            self._forget_old_disorder()
        return due + self.release_due()

    def release_due(self) -> list[WaitingRecord]:
        due = []
        while self.queue and (self._is_due(self.queue[0][2]) or len(self.queue) > _MOST_HELD):
            due.append(heapq.heappop(self.queue)[2])
            del self._by_key[_key(due[-1])]
            self.released = max(self.released, due[-1].ts)
        return due

    def release_all(self) -> list[WaitingRecord]:
        due, self.queue, self._by_key = [record for *_, record in sorted(self.queue)], [], {}
        self.released = self.newest
        return due

    def go_back(self, ts: int) -> list[WaitingRecord]:
        """Continues from an earlier time. Returns all the records that were waiting."""
        self.newest = ts
        return self.release_all()

    def end_trial(self) -> None:
        """Ends the trial, unless the cell has sent only heartbeats."""
        if self.since is not None:
            self.on_trial = False

    def _update_trial(self, record: WaitingRecord) -> None:
        if self.since is None:
            self.since = record.ts
        # A few missing values are usual, so they wait only until the next report.
        trial_ms = _TRIAL_MS if _lacks_many(record) else 0
        self.on_trial = record.missing_kpis() > 0 and abs(self.newest - self.since) <= trial_ms

    def _is_due(self, record: WaitingRecord) -> bool:
        age_ms, worst = self.newest - record.ts, self._worst
        if age_ms < worst.late_ms:
            return False
        if self.on_trial:
            return not record.missing_kpis()
        return record.parts >= worst.parts or age_ms > worst.parts_ms or not record.missing_kpis()

    def _wait_ms(self, ts: int) -> int:
        """How long to wait from now on, after a record with this time has come late."""
        return min(_MARGIN * (self.newest - ts), self.limit_ms)

    def _forget_old_disorder(self) -> None:
        if self.since is None:
            self.since = self.newest
        elif abs(self.newest - self.since) > self.memory_ms:
            self.since, self.earlier, self.recent = self.newest, self.recent, Disorder()
            self._update_worst()

    def _update_worst(self) -> None:
        one, other = self.recent, self.earlier
        self._worst = Disorder(
            max(one.late_ms, other.late_ms),
            max(one.parts, other.parts),
            max(one.parts_ms, other.parts_ms),
        )


def _lacks_many(record: WaitingRecord) -> bool:
    return record.missing_kpis() > len(record.values) / 4


def _key(record: WaitingRecord) -> tuple[int, str | None, bool]:
    return record.ts, record.ue, record.is_heartbeat
