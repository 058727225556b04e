"""Each cell's summaries, thinned as they get older, in a fixed amount of space.

A cell has three rings of points. A ring's slot holds one step of the cell's own time, and is
written again when the ring comes round. So nothing needs deleting, and a wrong timestamp costs one
point. Of a step's summaries the one with the highest score stays: thinning hides no fault, and a
repeat changes nothing.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.events import CellSummary
from ranwatch.kpis.signals import UES


class Ring(NamedTuple):
    number: int
    step_ms: int
    slots: int

    def key(self, cell: int, step: int) -> int:
        """Time comes before the cell, so that one second of all cells fills adjacent pages."""
        return self.number << 48 | step % self.slots << 32 | cell

    @property
    def span_ms(self) -> int:
        return self.step_ms * self.slots


_FULL_SLOTS = 600
_THINNED = (Ring(1, 60_000, 360), Ring(2, 900_000, 672))  # 6 hours, and 7 days


def rings(interval_ms: int) -> list[Ring]:
    """The finest first."""
    thinned = (ring for ring in _THINNED if ring.step_ms > interval_ms)
    return [Ring(0, interval_ms, _FULL_SLOTS), *thinned]


class CellHistory(NamedTuple):
    ts: np.ndarray  # (points,) in order
    step_ms: np.ndarray  # (points,) the time that each stands for
    score: np.ndarray  # (points,)
    kpis: dict[str, np.ndarray]  # each (points, 4): the value, and the expected, low and high ones


class HistoryWriter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._layouts: dict[tuple[str, ...], int] = {}

    def add(self, summaries: Iterable[tuple[int, CellSummary]]) -> None:
        """Takes each with the number of its cell."""
        rows = []
        with np.errstate(over="ignore"):
            for cell, summary in summaries:
                counted = (summary.ues, summary.expected_ues, None, None)
                values = [counted, *map(msgspec.structs.astuple, summary.kpis.values())]
                data = np.array(values, "<f4").tobytes()
                point = summary.ts, summary.score, self._layout(tuple(summary.kpis)), data
                for ring in rings(summary.interval_ms):
                    step = summary.ts // ring.step_ms
                    start = step * ring.step_ms
                    rows.append((ring.key(cell, step), *point, start, start + ring.step_ms - 1))
        self._database.executemany(
            "INSERT INTO points VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
            "SET ts = ?2, score = ?3, layout = ?4, data = ?5 "
            "WHERE ts NOT BETWEEN ?6 AND ?7 OR score < ?3 OR (ts = ?2 AND data != ?5)",
            rows,
        )

    def forget(self, cell: int) -> None:
        keys = [(ring.key(cell, slot),) for ring in rings(1) for slot in range(ring.slots)]
        self._database.executemany("DELETE FROM points WHERE key = ?", keys)

    def _layout(self, kpis: tuple[str, ...]) -> int:
        if kpis not in self._layouts:
            self._layouts[kpis] = self._database.execute(
                "INSERT INTO layouts (kpis) VALUES (?1) ON CONFLICT DO UPDATE SET kpis = ?1 "
                "RETURNING number",
                [msgspec.json.encode(kpis)],
            ).fetchall()[0][0]
        return self._layouts[kpis]


def read(
    database: sqlite3.Connection, cell: int, among: Sequence[Ring], start: int, end: int
) -> CellHistory:
    """The points from `start` to `end`. Each ring supplies what is older than the one before."""
    rows: list[sqlite3.Row] = []
    steps: list[int] = []
    for ring in among:
        last = end // ring.step_ms
        wanted = range(max(start // ring.step_ms, last - ring.slots + 1), last + 1)
        found = database.execute(
            "SELECT * FROM points WHERE key IN (SELECT value FROM json_each(?)) "
            "AND ts BETWEEN ? AND ? ORDER BY ts",
            (str([ring.key(cell, step) for step in wanted]), start, end),
        ).fetchall()
        rows, steps = found + rows, [ring.step_ms] * len(found) + steps
        end = rows[0]["ts"] - 1 if rows else end
    kpis: dict[str, np.ndarray] = {}
    layouts = np.array([row["layout"] for row in rows])
    for layout in dict.fromkeys(layouts[::-1].tolist()):  # a new model may have other KPIs
        [text] = database.execute("SELECT kpis FROM layouts WHERE number = ?", [layout]).fetchone()
        names = [UES, *msgspec.json.decode(text)]
        data = b"".join(row["data"] for row in rows if row["layout"] == layout)
        values = np.frombuffer(data, "<f4").reshape(-1, len(names), 4)
        for column, name in enumerate(names):
            curves = kpis.setdefault(name, np.full((len(rows), 4), np.nan))
            curves[layouts == layout] = values[:, column]
    ts = np.array([row["ts"] for row in rows], np.int64)
    return CellHistory(
        ts, np.array(steps, np.int64), np.array([row["score"] for row in rows]), kpis
    )


def packed(history: CellHistory, kpis: Iterable[str], most: int) -> bytes:
    """At most `most` points of these KPIs: of each run of points, the one with the top score."""
    runs = np.arange(len(history.ts)) * most // max(len(history.ts), most)
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    kept = np.lexsort((-history.score, runs))[starts]
    steps = np.add.reduceat(history.step_ms, starts)
    return msgspec.msgpack.encode(
        (
            history.ts[kept].astype("<i8").tobytes(),
            steps.astype("<f4").tobytes(),
            history.score[kept].astype("<f4").tobytes(),
            {k: history.kpis[k][kept].astype("<f4").tobytes() for k in kpis if k in history.kpis},
        )
    )


def unpacked(data: bytes) -> CellHistory:
    ts, steps, score, kpis = msgspec.msgpack.decode(data)
    return CellHistory(
        np.frombuffer(ts, "<i8"),
        np.frombuffer(steps, "<f4").astype(np.int64),
        np.frombuffer(score, "<f4").astype(float),
        {k: np.frombuffer(it, "<f4").reshape(-1, 4).astype(float) for k, it in kpis.items()},
    )


def window(since: int, end: int, interval_ms: int) -> tuple[int, int]:
    """The time that an incident's charts cover: before, during and after."""
    margin = max(20 * interval_ms, (end - since) // 4)
    return since - margin, end + margin
