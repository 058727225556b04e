"""What the pages ask of the store."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from ranwatch.console import history
from ranwatch.console.history import CellHistory, Ring
from ranwatch.events import Incident

_decode = msgspec.json.Decoder(Incident).decode


class CellRow(NamedTuple):
    """A cell, with its latest summary."""

    number: int
    name: str
    ts: int
    interval_ms: int
    ues: int
    score: float
    learning: bool
    published: int

    @property
    def end(self) -> int:
        """The time that the cell has reached, by its records."""
        return self.ts + self.interval_ms


class Search(NamedTuple):
    """An empty field matches all. An incident matches a time if any part of it lies within."""

    cell: str = ""  # a part of the name, in any case
    exact_cell: str | None = None
    cause: str = ""
    severity: str = ""
    state: str = ""  # open or closed
    scope: str = ""  # cells or ues
    start: int | None = None
    end: int | None = None
    before: tuple[int, int] | None = None  # the `since` and `number` at which the last page ended
    other_than_cell: str | None = None


class SearchHit(NamedTuple):
    since: int
    number: int
    message: bytes

    @property
    def incident(self) -> Incident:
        return _decode(self.message)


class OpenIncident(NamedTuple):
    """Enough of an open incident to rank it."""

    number: int
    id: str
    cell: str
    of_ue: bool
    severity: str
    cause: str
    since: int
    is_outage: bool


class Queries:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def cells(self) -> dict[str, CellRow]:
        return {row["name"]: CellRow(*row) for row in self._database.execute("SELECT * FROM cells")}

    def history(self, cell: CellRow, rings: Sequence[Ring], start: int, end: int) -> CellHistory:
        return history.read(self._database, cell.number, rings, start, end)

    def open(self) -> list[OpenIncident]:
        query = f"SELECT {', '.join(OpenIncident._fields)} FROM incidents INDEXED BY still_open"
        return list(map(OpenIncident._make, self._database.execute(f"{query} WHERE is_open")))

    def numbered(self, numbers: Iterable[int]) -> list[Incident]:
        query = "SELECT message FROM events WHERE number = ?"
        return [_decode(self._database.execute(query, [it]).fetchone()[0]) for it in numbers]

    def incident(self, id: str) -> Incident | None:
        query = "SELECT message FROM incidents JOIN events USING (number) WHERE id = ?"
        row = self._database.execute(query, [id]).fetchone()
        return row and _decode(row[0])

    def kept_history(self, id: str) -> CellHistory | None:
        query = "SELECT history FROM incidents JOIN events USING (number) WHERE id = ?"
        [data] = self._database.execute(query, [id]).fetchone()
        return data and history.unpacked(data)

    def members(self, incident: Incident, most: int) -> list[Incident]:
        """The incidents of a cell incident's UEs. One that opened first names no parent yet."""
        rows = self._database.execute(
            "SELECT number, since FROM incidents WHERE parent = ?1 UNION "
            "SELECT number, since FROM incidents INDEXED BY still_open "
            "WHERE is_open AND cell = ?2 AND of_ue AND parent IS NULL AND ts <= ?3 "
            "ORDER BY since, number LIMIT ?4",
            (incident.id, incident.cell, incident.ts, most),
        )
        return self.numbered([number for number, _ in rows])

    def search(self, search: Search, most: int) -> list[SearchHit]:
        """The newest first."""
        conditions = {
            "cell": "instr(lower(cell), lower(?))",
            "exact_cell": "cell = ?",
            "other_than_cell": "cell != ?",
            "cause": "cause = ?",
            "severity": "severity = ?",
            "state": "is_open = (? = 'open')",
            "scope": "of_ue = (? = 'ues')",
            "start": "(is_open OR ts >= ?)",
            "end": "since <= ?",
        }
        given = {
            condition: value
            for name, condition in conditions.items()
            if (value := getattr(search, name)) != Search._field_defaults[name]
        }
        where = " AND ".join([*given, "(since, number) < (?, ?)"])
        rows = self._database.execute(
            "SELECT since, number, message FROM (SELECT since, number FROM incidents "
            f"WHERE {where} ORDER BY since DESC, number DESC LIMIT ?) JOIN events USING (number) "
            "ORDER BY since DESC, number DESC",
            (*given.values(), *(search.before or (2**62, 0)), most),
        )
        return list(map(SearchHit._make, rows))

    def incidents(self, search: Search, most: int) -> list[Incident]:
        return [found.incident for found in self.search(search, most)]
