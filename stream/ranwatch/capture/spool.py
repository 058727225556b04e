"""An external sort: rows wait on disk in sorted runs, and come back merged in time order."""

import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

# A row is float64 throughout, which holds each of these exactly. Its KPIs follow them.
TS, SERIES, SOURCE, LINE, LABEL, KPIS = range(6)
SLAB_FIELDS = 2_000_000
_ROWS_PER_MARK = 64


@dataclass(frozen=True, slots=True)
class _Run:
    offset: int  # bytes
    rows: int
    kpis: list[str]
    marks: np.ndarray  # the time of one row in each `_ROWS_PER_MARK`

    def read(self, file: np.ndarray, start: int, limit: float, kpis: Sequence[str]) -> np.ndarray:
        """Its rows from `start` that are earlier than `limit`."""
        rows = np.ndarray((self.rows, KPIS + len(self.kpis)), np.float64, file, self.offset)
        rows = rows[start : bisect_left(rows[:, TS], limit, start)]
        if self.kpis == kpis:
            return rows
        places = {name: KPIS + place for place, name in enumerate(self.kpis)}
        picked = rows.take([*range(KPIS), *(places.get(name, 0) for name in kpis)], axis=1)
        picked[:, [KPIS + at for at, name in enumerate(kpis) if name not in places]] = np.nan
        return picked


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="ranwatch-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[_Run] = []

    def add(self, rows: np.ndarray, kpis: list[str]) -> None:
        """(n, KPIS + len(kpis)) rows in any order."""
        if (np.diff(rows[:, TS]) < 0).any():
            rows = rows[np.argsort(rows[:, TS], kind="stable")]
        marks = rows[::_ROWS_PER_MARK, TS].copy()
        self._runs.append(_Run(self._file.tell(), len(rows), kpis, marks))
        self._file.write(np.ascontiguousarray(rows).data)
        self._file.flush()

    def slabs(self, kpis: Sequence[str]) -> Iterator[np.ndarray]:
        """Every row, with these KPIs. Rows of one time keep the order in which they were added."""
        marks = np.sort(np.concatenate([run.marks for run in self._runs]))
        widest = KPIS + max(len(kpis), *(len(run.kpis) for run in self._runs))
        stride = max(1, SLAB_FIELDS // widest // _ROWS_PER_MARK)
        done = [0] * len(self._runs)
        for limit in [*np.unique(marks[stride::stride]), np.inf]:
            # Mapped only for this slab, so that the pages do not stay in the process's memory.
            mapped = np.asarray(np.memmap(self._file, np.float64, "r"))
            parts = []
            for index, run in enumerate(self._runs):
                if done[index] < run.rows and run.marks[done[index] // _ROWS_PER_MARK] < limit:
                    parts.append(run.read(mapped, done[index], limit, kpis))
                    done[index] += len(parts[-1])
            if not any(map(len, parts)):
                continue
            slab = np.concatenate(parts)
            if (np.diff(slab[:, TS]) < 0).any():
                slab = slab[np.argsort(slab[:, TS], kind="stable")]
            yield slab
