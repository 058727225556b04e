"""DuckDB, which parses large CSV, Parquet, data frames and dates for us."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    """A session that keeps time in UTC. What it registers or makes as TEMP is its own."""
    return _database().cursor().execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


@cache  # starting one takes as long as scoring thousands of records
def _database() -> "DuckDBPyConnection":
    """A database in memory that downloads nothing and writes nothing."""
    import duckdb  # a small CSV file is read in less time than this import takes

    return duckdb.connect(
        config={
            "async_threads": 0,  # they would outlive a read, and be missed after a fork
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )


def unmasked(column: np.ndarray) -> np.ndarray:
    """A fetched column with NaN or None where it was NULL."""
    if not isinstance(column, np.ma.MaskedArray):
        return column
    return np.where(column.mask, None if column.dtype == object else np.nan, column.data)  # type: ignore[arg-type]
