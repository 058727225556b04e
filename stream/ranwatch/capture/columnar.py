"""Tables that come as columns: Parquet and data frames, through DuckDB, and the columns of CSV."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import SAMPLE_ROWS, FirstRows
from ranwatch.codecs.conversion import FieldTable
from ranwatch.codecs.layout import quoted
from ranwatch.codecs.names import DECLARED
from ranwatch.errors import CaptureError

FIELDS_AT_ONCE = 2_000_000
_NUMERIC = ("int", "float", "double", "decimal", "boolean")
_DUCKDB: dict[str, Any] = {
    "async_threads": 0,  # they would outlive a read, and be missed after a fork
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}
# A number in which the mark can only be decimal: 1,5 and 0,125, but not 1,250.
_DECIMAL = {
    mark: re.compile(
        rf"-?(?:(?:0|\d{{4,}})[{mark}]\d+|[\d{other} \xa0]+[{mark}](?:\d\d?|\d{{4,}}))"
        r"([eE][-+]?\d+)? ?[%a-zA-Z/]*"
    )
    for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"[1-9]\d{0,2},\d{3}")


class ColumnReader:
    """Chooses a table's columns from its first rows, and gives its parts to the builder."""

    def __init__(self, builder: CaptureBuilder, sample: FirstRows, separator: str) -> None:
        builder.chooser.check_flags(list(sample))
        self._builder, self._separator = builder, separator
        self._layout = layout = builder.choose(sample)
        if not layout.time and not builder.period_ms:
            raise CaptureError(
                f"no column is named as a time. It has {quoted(list(sample), 12)}.\n"
                + advice.about_no_time(builder.source)
            )
        used = {*layout.texts, *layout.time, *layout.kpis, *layout.long, layout.label}
        self.used = [name for name in sample if name in used]
        self.numeric = set(self.used) - layout.texts  # the others stay text, however they look
        self.mark = {"point": ".", "comma": ",", None: None}[builder.settings.decimal]
        self.learn_mark((name, sample[name][:200]) for name in self.used)

    def add(self, columns: Mapping[str, Any], places: np.ndarray) -> None:
        name, mark = self._builder.source.format, self.mark or "."
        self._builder.add([FieldTable(name, self._layout, columns, places, decimal=mark)])

    def learn_mark(self, columns: Iterable[tuple[str, Iterable[Any]]]) -> None:
        """Fixes the decimal mark once a number shows it, which may be far into the file."""
        if self.mark:
            return
        distinct = {name: {it.strip()[:80] for it in set(texts) if it} for name, texts in columns}
        fields = [field for column in distinct.values() for field in column]
        points, commas = (len(list(filter(_DECIMAL[mark].fullmatch, fields))) for mark in ".,")
        if points != commas:
            self.mark = "." if points > commas else ","
        elif self._separator == ";" and any("," in field for field in fields):
            self.mark = ","
        for name, column in distinct.items() if not self.mark else ():
            either = sorted(filter(_EITHER.fullmatch, column), key=lambda it: (len(it), it))
            largest = max((int(it) for it in column if it.isdecimal()), default=0)
            if either and int(either[0].replace(",", "")) > 100 * largest > 0:
                raise CaptureError(
                    f'"{name}" has "{either[0]}" among much smaller numbers, so its comma may be a '
                    "decimal mark.\nSay which mark it uses: --decimal comma or --decimal point"
                )


def read(table: Any, builder: CaptureBuilder) -> None:
    """`table` is the path of a Parquet file, or a pandas, polars or Arrow table."""
    import duckdb  # it is slow to import, and only these inputs need it

    is_file = isinstance(table, Path)
    builder.source.format, builder.source.place = "Parquet" if is_file else "data frame", "row"
    try:
        with duckdb.connect(config=_DUCKDB) as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            _read_relation(_numbered(table, database), builder)
    except duckdb.Error as error:
        what = "valid Parquet" if is_file else "a pandas, polars or Arrow table that can be read"
        raise CaptureError(f"it is not {what}: {str(error).splitlines()[0]}") from None


def _numbered(table: Any, database: Any) -> Any:
    """The table as a relation whose last column is `file_row_number`, counted from 0."""
    if isinstance(table, Path):
        literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(table.resolve()))
        return database.read_parquet(literal, hive_partitioning=False, file_row_number=True)
    if hasattr(table, "reset_index") and any(table.index.names):  # pandas: times are often there
        table = table.reset_index(allow_duplicates=True)
    elif hasattr(table, "reset_index") and table.index.dtype.kind == "M":
        table = table.reset_index(names="timestamp", allow_duplicates=True)
    copy = "CREATE TABLE copied AS SELECT *, row_number() OVER () - 1 AS file_row_number FROM frame"
    return database.register("frame", table).execute(copy).table("copied")


def _read_relation(table: Any, builder: CaptureBuilder) -> None:
    as_text, as_number = {}, {}  # SQL, by column
    for name, kind in zip(table.columns[:-1], table.types, strict=False):
        inner = name == "kpis" and kind.id == "struct"
        for key, its_kind in kind.children if inner else [(name, kind)]:
            column, sql = (
                DECLARED * inner + key,
                "kpis." * inner + '"' + key.replace('"', '""') + '"',
            )
            as_text[column] = f"{sql}::VARCHAR"
            if its_kind.id.endswith(_NUMERIC):
                as_number[column] = f"if(isfinite({sql}::DOUBLE), {sql}::DOUBLE, 'nan')"
    first = table.limit(SAMPLE_ROWS).select(", ".join(as_text.values())).fetchall()
    sample = {name: [row[at] for row in first] for at, name in enumerate(as_text)}
    reader = ColumnReader(builder, sample, "")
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
