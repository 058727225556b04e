"""A capture's rows, in a DuckDB database that spills to a temporary folder and sorts there."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.errors import CaptureError

FIELDS_AT_ONCE = 2_000_000


class Store:
    """Its table `records` has a column for each KPI, and rowids in order of arrival until `sort`.

    A row of a long table is there as the code of its `kpi` and one value, until it is merged.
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
                "memory_limit": "128MB",
                "temp_directory": str(self.folder / "database"),
                "threads": 1,
            }
        )
        self.db.execute(
            "SET enable_progress_bar = false; CREATE TABLE records (ts BIGINT, series INTEGER, "
            "heartbeat BOOLEAN, source INTEGER, place BIGINT, label FLOAT, kpi SMALLINT)"
        )
        self._writer = self.db.cursor().begin()  # large transactions are much quicker
        self.in_order = True
        self._last_ts, self._uncommitted = -np.inf, 0
        self._columns: dict[str, str] = {}  # by KPI

    def query(self, sql: str, *parameters: Any) -> list[tuple]:
        return self.db.execute(sql, parameters).fetchall()

    def column(self, kpi: str) -> str:
        """That of a KPI in `records`, which is added if need be."""
        if kpi not in self._columns:
            self._writer.execute(f"ALTER TABLE records ADD {self.name(kpi)} DOUBLE")
        return self._columns[kpi]

    def name(self, kpi: str) -> str:
        if kpi not in self._columns and len(self._columns) % 32 == 31:
            # It holds a few blocks of each column at once.
            self.db.execute(f"SET memory_limit = '{190 + 2 * len(self._columns)}MB'")
        return self._columns.setdefault(kpi, f"k{len(self._columns)}")

    def add(self, columns: dict[str, np.ndarray]) -> None:
        ts = columns["ts"]
        self.in_order &= ts[0] >= self._last_ts and bool((ts[1:] >= ts[:-1]).all())
        self._last_ts = ts[-1]
        self._writer.register("added", {it: np.ascontiguousarray(columns[it]) for it in columns})
        self._writer.execute("INSERT INTO records BY NAME FROM added").unregister("added")
        self._uncommitted += len(ts) * len(columns)
        if self._uncommitted > 2 * FIELDS_AT_ONCE:  # a transaction is held in memory
            self._writer.commit().begin()
            self._uncommitted = 0

    def commit(self) -> None:
        """Ends the adding."""
        self._writer.commit().execute("DROP TABLE IF EXISTS raw")

    @contextmanager
    def explaining_errors(self, cause: str = "it cannot be read") -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.Error as error:
            said = str(error).splitlines()[0]
            advice = "\nMake room there, or set TMPDIR to another folder." * (
                self.folder.name in said
            )
            raise CaptureError(f"{cause}: {said}{advice}") from None

    def sort(self) -> None:
        """Rows of one time keep their order of arrival."""
        if not self.in_order:
            self.db.execute("CREATE OR REPLACE TABLE records AS FROM records ORDER BY ts, rowid")

    def read(self, keys: Sequence[str], kpis: Sequence[str] = ()) -> Iterator[list[np.ndarray]]:
        """Every record, many at a time: a column for each key, then for each KPI. NULL is NaN."""
        columns = [*keys, *(self._columns.get(kpi, "NULL::DOUBLE") for kpi in kpis)]
        select = ", ".join(f"{column} AS c{index}" for index, column in enumerate(columns))
        step = FIELDS_AT_ONCE // len(columns)
        with self.db.cursor() as cursor:  # its own, so that any thread may read
            [(count,)] = cursor.execute("SELECT count(*) FROM records").fetchall()
            for start in range(0, count, step):
                rows = f"rowid >= {start} AND rowid < {start + step}"
                found = cursor.execute(f"SELECT {select} FROM records WHERE {rows}").fetchnumpy()
                yield [np.ma.filled(column, np.nan) for column in found.values()]
