"""What DuckDB reads: Parquet files, data frames, and the regular parts of a large CSV file."""

import tempfile
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import SAMPLE_ROWS
from ranwatch.capture.table_reader import FIELDS_AT_ONCE, TableReader
from ranwatch.codecs.names import DECLARED
from ranwatch.errors import CaptureError

_NUMERIC = ("int", "float", "double", "decimal", "boolean")
_DUCKDB: dict[str, Any] = {
    "async_threads": 0,  # they would outlive a read, and be missed after a fork
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}


@cache
def _database() -> Any:
    import duckdb  # it is slow to import, and a small CSV file does not need it

    return duckdb.connect(config=_DUCKDB)


def read(table: Any, builder: CaptureBuilder) -> None:
    """`table` is the path of a Parquet file, or a pandas, polars or Arrow table."""
    import duckdb

    is_file = isinstance(table, Path)
    builder.source.format, builder.source.place = "Parquet" if is_file else "data frame", "row"
    try:
        with _database().cursor() as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            _read_relation(_numbered(table, database), builder)
    except duckdb.Error as error:
        what = "valid Parquet" if is_file else "a pandas, polars or Arrow table that can be read"
        raise CaptureError(f"it is not {what}: {str(error).splitlines()[0]}") from None


def of_csv(
    text: str,
    separator: str,
    mark: str,
    width: int,
    wanted: Mapping[str, int],
    numbers: Collection[str],
) -> dict[str, Any] | None:
    """The columns at the `wanted` positions. None if a row is irregular."""
    import duckdb

    types = {f"c{at}": "VARCHAR" for at in range(width)}
    types |= {f"c{wanted[name]}": "DOUBLE" for name in numbers}
    select = ", ".join(
        f"if(isfinite(c{at}), c{at}, 'nan')" if name in numbers else f"coalesce(c{at}, '')"
        for name, at in wanted.items()
    )
    query = f"""SELECT {select} FROM read_csv(?, sep = ?, decimal_separator = ?, columns = ?,
        quote = '"', escape = '"', header = false, auto_detect = false, buffer_size = 5_000_000)"""
    with tempfile.TemporaryFile() as file, _database().cursor() as database:
        file.write(text.encode())
        file.seek(0)
        path = f"/dev/fd/{file.fileno()}"
        try:
            result = database.execute(query, [path, separator, mark, types])
            found = dict(zip(wanted, result.fetchnumpy().values(), strict=True))
        except duckdb.Error:
            return None
    return {name: it if name in numbers else it.tolist() for name, it in found.items()}


def _numbered(table: Any, database: Any) -> Any:
    """The table as a relation whose last column is `file_row_number`, counted from 0."""
    if isinstance(table, Path):
        literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(table.resolve()))
        return database.read_parquet(literal, hive_partitioning=False, file_row_number=True)
    if hasattr(table, "reset_index") and any(table.index.names):  # pandas: times are often there
        table = table.reset_index(allow_duplicates=True)
    elif hasattr(table, "reset_index") and table.index.dtype.kind == "M":
        table = table.reset_index(names="timestamp", allow_duplicates=True)
    numbered = "SELECT *, row_number() OVER () - 1 AS file_row_number FROM frame"
    database.register("frame", table).execute(f"CREATE TEMP TABLE copied AS {numbered}")
    return database.table("copied")


def _read_relation(table: Any, builder: CaptureBuilder) -> None:
    as_text, as_number = {}, {}  # SQL, by column
    for name, kind in zip(table.columns[:-1], table.types, strict=False):
        fields = {name: (_quoted(name), kind)}
        if name == "kpis" and kind.id == "struct":
            fields = {DECLARED + key: (f"kpis.{_quoted(key)}", it) for key, it in kind.children}
        for column, (sql, its_kind) in fields.items():
            as_text[column] = f"{sql}::VARCHAR"
            if its_kind.id.endswith(_NUMERIC):
                as_number[column] = f"if(isfinite({sql}::DOUBLE), {sql}::DOUBLE, 'nan')"
    first = table.limit(SAMPLE_ROWS).select(", ".join(as_text.values())).fetchall()
    sample = {name: [row[at] for row in first] for at, name in enumerate(as_text)}
    reader = TableReader(builder, sample, "")
    numbers = reader.numeric & as_number.keys()
    chosen = [(as_number if name in numbers else as_text)[name] for name in reader.used]
    select = ", ".join(f"{sql} AS n{at}" for at, sql in enumerate(["file_row_number", *chosen]))
    [(count,)], step = table.count("*").fetchall(), FIELDS_AT_ONCE // len(as_text)
    for start in range(0, count, step):
        part = table.filter(f"file_row_number >= {start} AND file_row_number < {start + step}")
        rows, *fetched = part.select(select).fetchnumpy().values()
        found = dict(zip(reader.used, fetched, strict=True))
        found |= {name: found[name].tolist() for name in found.keys() - numbers}
        reader.learn_mark((name, found[name]) for name in reader.numeric - numbers)
        reader.add(found, rows + 1)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
