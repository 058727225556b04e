"""Tables whose columns already have types: Parquet files and data frames."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.capture import database
from ranwatch.capture.blocks import Block, Choose, Source
from ranwatch.codecs.layout import DECLARED
from ranwatch.errors import CaptureError

_FIELDS_AT_ONCE = 2_000_000
_NUMERIC = ("int", "float", "double", "decimal", "boolean")


def read_parquet(
    path: Path, source: Source, choose: Choose, advance: Callable[[int], None]
) -> Iterator[Block]:
    import duckdb

    source.format = "Parquet"
    literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(path.resolve())).replace("'", "''")
    try:
        with database.connect() as connection:
            connection.execute(
                "CREATE TEMP VIEW capture AS SELECT * RENAME (file_row_number AS rowid) FROM "
                f"read_parquet('{literal}', file_row_number = true, hive_partitioning = false)"
            )
            yield from _blocks(connection, source, choose)
    except duckdb.Error as error:
        raise CaptureError(f"it is not sound Parquet: {str(error).splitlines()[0]}") from None
    advance(path.stat().st_size)


def read_frame(frame: Any, source: Source, choose: Choose) -> Iterator[Block]:
    import duckdb

    source.format = "data frame"
    if hasattr(frame, "reset_index") and any(frame.index.names):  # pandas: times are often there
        frame = frame.reset_index(allow_duplicates=True)
    elif hasattr(frame, "reset_index") and frame.index.dtype.kind == "M":
        frame = frame.reset_index(names="timestamp", allow_duplicates=True)
    try:
        with database.connect() as connection:
            connection.register("frame", frame)
            connection.execute("CREATE TEMP TABLE capture AS FROM frame")
            yield from _blocks(connection, source, choose)
    except (duckdb.Error, TypeError) as error:
        raise CaptureError(
            f"it cannot be read as a pandas, polars or Arrow table: {str(error).splitlines()[0]}"
        ) from None


def _blocks(connection: Any, source: Source, choose: Choose) -> Iterator[Block]:
    source.place = "row"
    table = connection.sql("FROM capture")
    found: dict[str, tuple[str, str]] = {}  # name → SQL, type
    for name, kind in zip(table.columns, table.types, strict=True):
        if name == "kpis" and kind.id == "struct":
            for kpi, inner in kind.children:
                found[DECLARED + kpi] = f"kpis.{_quoted(kpi)}", inner.id
        elif name != "rowid":
            found[name] = _quoted(name), kind.id
    layout = choose(list(found))
    ids = {*layout.cell, *layout.ue, *(layout.time if len(layout.time) > 1 else ())}
    used = [name for name in found if name in {*ids, *layout.time, *layout.kpis, layout.label}]
    select = ["rowid + 1"]
    for name in used:
        column, kind = found[name]
        if name in layout.time and name not in ids and kind.startswith(("timestamp", "date")):
            select.append(f"epoch_us({column}) / 1e3")
        else:
            numeric = name not in ids and kind.endswith(_NUMERIC)
            select.append(f"{column}::{'DOUBLE' if numeric else 'VARCHAR'}")
    listed = ", ".join(f"{column} AS c{at}" for at, column in enumerate(select))
    (count,) = connection.execute("SELECT count(*) FROM capture").fetchone()
    step = _FIELDS_AT_ONCE // len(select)
    for start in range(0, count, step):
        query = f"SELECT {listed} FROM capture WHERE rowid >= {start} AND rowid < {start + step}"
        rows, *columns = map(database.unmasked, connection.execute(query).fetchnumpy().values())
        yield Block(layout, dict(zip(used, columns, strict=True)), rows.astype(np.int64))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
