"""A capture's records, in a temporary folder. DuckDB holds and sorts all but their values."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranwatch.errors import CaptureError

FIELDS_AT_ONCE = 2_000_000


class Store:
    """The rowids of its table `records` are in order of arrival, until `sort`.

    A record's values lie in a flat file from its `start`, and its `shape` says which KPIs they
    are. In DuckDB's own columns, they would take longer to store than to parse.
    """

    def __init__(self) -> None:
        import duckdb  # only commands that read captures pay for this import

        self.folder = Path(tempfile.mkdtemp(prefix="ranwatch-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.db = duckdb.connect(
            config={
                "async_threads": 0,  # they would outlive a read, and be missed after a fork
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": "200MB",
                "temp_directory": str(self.folder / "database"),
                "threads": 1,
            }
        ).execute(
            """SET enable_progress_bar = false;
            CREATE TABLE records (ts BIGINT, series INTEGER, heartbeat BOOLEAN, source INTEGER,
                place BIGINT, label FLOAT, part BOOLEAN, shape INTEGER, start BIGINT, sum BIGINT)"""
        )
        self.in_order, self._last_ts = True, -np.inf
        self.shapes: dict[tuple[str, ...], int] = {}
        self._waiting: list[dict[str, np.ndarray]] = []  # large inserts are much quicker

    def add(self, keys: dict[str, Any], kpis: Sequence[str], values: np.ndarray) -> None:
        """Each of `keys` is a column of `records`, or one value for all rows."""
        ts, values = keys["ts"], np.ascontiguousarray(values)
        self.in_order &= ts[0] >= self._last_ts and bool((ts[1:] >= ts[:-1]).all())
        self._last_ts = ts[-1]
        with (self.folder / "values").open("ab") as file:
            keys["start"] = file.tell() // 8 + np.arange(len(ts)) * len(kpis)
            file.write(values.data)
        keys["shape"] = self.shapes.setdefault(tuple(kpis), len(self.shapes))
        keys["sum"] = values.view(np.int64).sum(axis=1)  # differs if the values do
        self._waiting.append({name: np.broadcast_to(it, len(ts)) for name, it in keys.items()})
        if 10 * sum(len(it["ts"]) for it in self._waiting) > FIELDS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if waiting := self._waiting:
            added = {name: np.concatenate([it[name] for it in waiting]) for name in waiting[0]}
            self.db.register("added", added).execute("INSERT INTO records BY NAME FROM added")
            self._waiting = []

    def query(self, sql: str, *parameters: Any) -> list[tuple]:
        return self.db.execute(sql, parameters).fetchall()

    def sort(self) -> None:
        """Rows of one time keep their order of arrival."""
        if not self.in_order:
            self.query("CREATE OR REPLACE TABLE records AS FROM records ORDER BY ts, rowid")

    def read(self, keys: str) -> Iterator[list[np.ndarray]]:
        """These columns of every record, many at a time. NULL is NaN."""
        step = FIELDS_AT_ONCE // 10
        with self.db.cursor() as cursor:  # its own, so that any thread may read
            [(count,)] = cursor.execute("SELECT count(*) FROM records").fetchall()
            for start in range(0, count, step):
                rows = f"rowid >= {start} AND rowid < {start + step}"
                found = cursor.execute(f"SELECT {keys} FROM records WHERE {rows}").fetchnumpy()
                yield [np.ma.filled(column, np.nan) for column in found.values()]

    def values(self, shape: np.ndarray, start: np.ndarray, kpis: Sequence[str]) -> np.ndarray:
        """(n, KPIs) of some records, with NaN where one lacks a KPI."""
        found, shapes = np.full((len(start), len(kpis)), np.nan), list(self.shapes)
        for code in np.flatnonzero(np.bincount(shape)):
            if shared := [kpi for kpi in shapes[code] if kpi in kpis]:
                rows, flat = (
                    np.flatnonzero(shape == code),
                    np.memmap(self.folder / "values", "f8", "r"),
                )
                own = sliding_window_view(flat, len(shapes[code]))[start[rows]]
                if len(rows) == len(start) and list(shapes[code]) == kpis:
                    return own
                picked = own[:, [shapes[code].index(kpi) for kpi in shared]]
                found[rows[:, None], [kpis.index(kpi) for kpi in shared]] = picked
        return found

    @contextmanager
    def explaining_errors(self, cause: str = "it cannot be read") -> Iterator[None]:
        import duckdb

        try:
            yield
        except (duckdb.Error, OSError) as error:
            said = str(error).splitlines()[0]
            if "No space left" in said:
                said += f".\nMake room in {self.folder.parent}, or set TMPDIR to another folder."
            raise CaptureError(f"{cause}: {said}") from None
