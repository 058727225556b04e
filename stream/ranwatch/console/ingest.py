"""Writes the topics' messages into the store, and removes what has expired.

A batch and its offsets are one transaction, so a crash loses nothing and counts nothing twice.
"""

import heapq
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from ranwatch import limits
from ranwatch.console import history
from ranwatch.events import CellSummary, Incident
from ranwatch.kpis.signals import UES

Kind = Literal["incidents", "cells", "actions"]  # of topic; the last is not stored

_DAY_MS = 86_400_000
INCIDENT_DAYS = 30  # as the topics' own default retentions
CELL_DAYS = 7
_KEPT_POINTS = 120  # of its cell's history, with each incident of a cell
_MOST_AT_ONCE = 200  # of one cell's summaries; more could overwrite what an incident is to keep

# A close replaces its open. Any other event with a known id is a repeat, and changes nothing.
_ADD_INCIDENT = """
    INSERT INTO incidents VALUES (
        NULL, :id, :cell, :of_ue, :parent, :is_open, :severity, :cause, :since, :ts,
        :partition, :offset, :published, :awaits_history, :is_outage
    )
    ON CONFLICT DO UPDATE SET
        parent = :parent, is_open = :is_open, severity = :severity, cause = :cause,
        since = :since, ts = :ts, partition = :partition, offset = :offset,
        published = :published, awaits_history = :awaits_history
    WHERE is_open AND NOT :is_open
    RETURNING number
"""

_decode_incident = msgspec.json.Decoder(Incident).decode
_decode_summary = msgspec.json.Decoder(CellSummary).decode


class TopicMessage(NamedTuple):
    """A message of a topic."""

    partition: int
    offset: int
    published: int  # by the wall clock, in epoch milliseconds
    value: bytes


class Position(NamedTuple):
    offset: int
    checksum: int


def checksum(value: bytes) -> int:
    return zlib.crc32(value)


def _is_time(*times: int) -> bool:
    return all(abs(ts) <= 2 * limits.LATEST_TS for ts in times)


class Ingest:
    """Do not use it after an error, since it may remember what was rolled back."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._history = history.HistoryWriter(database)
        self._cells: dict[str, int] = dict(database.execute("SELECT name, number FROM cells"))
        # For each cell, a heap of the (end, since, id) of incidents that await its history.
        self._awaiting: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
        query = "SELECT cell, ts, since, id FROM incidents WHERE awaits_history"
        for cell, *incident in database.execute(query):
            heapq.heappush(self._awaiting[cell], tuple(incident))

    def positions(self, kind: Kind) -> dict[int, Position]:
        query = "SELECT partition, offset, checksum FROM positions WHERE kind = ?"
        return {row[0]: Position(*row[1:]) for row in self._database.execute(query, [kind])}

    def add(self, kind: Kind, entries: Sequence[TopicMessage]) -> int:
        """Returns how many of them were not events of that topic."""
        last = {entry.partition: entry for entry in entries}.values()
        with self._database:
            if kind == "incidents":
                used = sum(map(self._add_incident, entries))
            else:
                used = self._add_summaries(entries)
            self._database.executemany(
                "INSERT OR REPLACE INTO positions VALUES (?, ?, ?, ?)",
                [(kind, it.partition, it.offset, checksum(it.value)) for it in last],
            )
        return len(entries) - used

    def _add_incident(self, entry: TopicMessage) -> bool:
        try:
            it = _decode_incident(entry.value)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return False
        if not _is_time(it.ts, it.since):
            return False
        is_open, of_ue = it.event == "open", it.ue is not None
        awaits_history = not (is_open or of_ue)
        row = {
            "id": it.id,
            "cell": it.cell,
            "of_ue": of_ue,
            "parent": it.parent,
            "is_open": is_open,
            "severity": it.severity,
            "cause": it.cause,
            "since": it.since,
            "ts": it.ts,
            "partition": entry.partition,
            "offset": entry.offset,
            "published": entry.published,
            "awaits_history": awaits_history,
            "is_outage": it.is_outage,
        }
        changed = self._database.execute(_ADD_INCIDENT, row).fetchall()
        for (number,) in changed:
            query = "INSERT OR REPLACE INTO events VALUES (?, ?, NULL)"
            self._database.execute(query, (number, entry.value))
            if awaits_history:
                heapq.heappush(self._awaiting[it.cell], (it.ts, it.since, it.id))
        return True

    def _add_summaries(self, entries: Sequence[TopicMessage]) -> int:
        part: list[tuple[CellSummary, int]] = []
        counts: Counter[str] = Counter()
        used = 0
        for entry in entries:
            try:
                it = _decode_summary(entry.value)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                continue
            if _is_time(it.ts, it.interval_ms, it.ues) and it.interval_ms > 0:
                used += 1
                part.append((it, entry.published))
                counts[it.cell] += 1
                if counts[it.cell] == _MOST_AT_ONCE:
                    self._write_summaries(part)
                    part, counts = [], Counter()
        self._write_summaries(part)
        return used

    def _write_summaries(self, part: list[tuple[CellSummary, int]]) -> None:
        latest = {it.cell: (it, published) for it, published in part}
        for name in latest.keys() - self._cells.keys():
            added = self._database.execute("INSERT INTO cells (name) VALUES (?)", [name])
            self._cells[name] = added.lastrowid or 0
        self._history.add((self._cells[it.cell], it) for it, _ in part)
        self._database.executemany(
            "UPDATE cells SET (ts, interval_ms, ues, score, learning, published) "
            "= (?, ?, ?, ?, ?, ?) WHERE number = ?",
            [
                (it.ts, it.interval_ms, it.ues, it.score, it.learning, published, self._cells[name])
                for name, (it, published) in latest.items()
            ],
        )
        for summary, _ in latest.values():
            self._keep_history(summary)

    def _keep_history(self, latest: CellSummary) -> None:
        """Copies the cell's history to each incident that is now past, before it is thinned."""
        awaiting = self._awaiting.get(latest.cell)
        while awaiting:
            ts, since, id = awaiting[0]
            start, end = history.window(since, ts, latest.interval_ms)
            if latest.ts < end:
                return
            heapq.heappop(awaiting)
            query = "UPDATE incidents SET awaits_history = 0 WHERE id = ? RETURNING number"
            for (number,) in self._database.execute(query, [id]).fetchall():
                rings = history.rings(latest.interval_ms)
                found = history.read(self._database, self._cells[latest.cell], rings, start, end)
                if len(found.ts) > 1:
                    self._attach(number, found)

    def _attach(self, number: int, found: history.CellHistory) -> None:
        query = "SELECT message FROM events WHERE number = ?"
        incident = _decode_incident(self._database.execute(query, [number]).fetchone()[0])
        data = history.packed(found, [UES, *(kpi.name for kpi in incident.kpis)], _KEPT_POINTS)
        self._database.execute("UPDATE events SET history = ? WHERE number = ?", (data, number))

    def expire(self, now: int) -> None:
        """Removes the incidents and the silent cells that are too old by the wall clock."""
        with self._database:
            query = "DELETE FROM cells WHERE published < ? RETURNING name"
            for (name,) in self._database.execute(query, [now - CELL_DAYS * _DAY_MS]).fetchall():
                self._history.forget(self._cells.pop(name))
        self._delete_incidents("published < ?", [(now - INCIDENT_DAYS * _DAY_MS,)])

    def trim(self, first_offsets: Mapping[int, int]) -> None:
        """Removes the incidents that their topic no longer has, whatever its retention is."""
        self._delete_incidents("partition = ? AND offset < ?", list(first_offsets.items()))

    def clear(self, kind: Kind) -> None:
        """Deletes what was read from a topic that is gone, or has been created again."""
        with self._database:
            self._database.execute("DELETE FROM positions WHERE kind = ?", [kind])
            if kind == "incidents":
                self._delete_incidents("1", [()])
            else:
                self._database.execute("DELETE FROM points")
                self._database.execute("DELETE FROM cells")
                self._cells.clear()

    def _delete_incidents(self, condition: str, values: Sequence[tuple[int, ...]]) -> None:
        with self._database:
            deleted = self._database.executemany(f"DELETE FROM incidents WHERE {condition}", values)
        if deleted.rowcount > 0:
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # its log has UE ids too
