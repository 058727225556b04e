"""DuckDB, which parses large CSV, Parquet, data frames and dates for us."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    """A database in memory that downloads nothing, writes nothing, and keeps time in UTC."""
    import duckdb  # a small CSV file is read in less time than this import takes

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def unmasked(column: np.ndarray) -> np.ndarray:
    """A fetched column with NaN or None where it was NULL."""
    if not isinstance(column, np.ma.MaskedArray):
        return column
    return np.where(column.mask, None if column.dtype == object else np.nan, column.data)  # type: ignore[arg-type]
