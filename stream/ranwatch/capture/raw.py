"""Fetches the columns of a DuckDB relation: a stretch of CSV, a Parquet file or a data frame."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import SAMPLE_ROWS, Sample
from ranwatch.capture.store import FIELDS_AT_ONCE
from ranwatch.codecs.layout import quoted
from ranwatch.codecs.names import DECLARED
from ranwatch.codecs.tables import Table
from ranwatch.errors import CaptureError

_NUMERIC = ("int", "float", "double", "decimal", "boolean")
# A number in which the mark can only be decimal: 1,5 and 0,125, but not 1,250.
_DECIMAL = {
    mark: re.compile(
        rf"-?(?:(?:0|\d{{4,}})[{mark}]\d+|[\d{other} \xa0]+[{mark}](?:\d\d?|\d{{4,}}))"
        r"([eE][-+]?\d+)? ?[%a-zA-Z/]*"
    )
    for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"[1-9]\d{0,2},\d{3}")


class RawTable:
    def __init__(
        self, builder: CaptureBuilder, columns: Mapping[str, str], sample: Sample, separator: str
    ) -> None:
        """`columns` gives each name's SQL. It is text, unless it ends in `::DOUBLE`."""
        builder.chooser.check_flags(list(columns))
        self._builder, self._separator = builder, separator
        self.layout = layout = builder.choose(sample)
        if not layout.time and not builder.period_ms:
            raise CaptureError(
                f"no column is named as a time. It has {quoted(list(columns), 12)}.\n"
                + advice.about_no_time(builder.source)
            )
        used = {*layout.texts, *layout.time, *layout.kpis, *layout.long, layout.label}
        self._columns = {name: sql for name, sql in columns.items() if name in used}
        # More columns may prove to be text. DuckDB would read 701_1 as the number 7011.
        self._texts = layout.texts | {it for it in self._columns if "_" in str(sample[it][:200])}
        self._gapped: set[str] = set()  # those that prove to have empty fields, which cost more
        self._mark = {"point": ".", "comma": ",", None: None}[builder.settings.decimal]
        self._learn_mark(
            {
                it: sample[it][:200]
                for it, sql in self._columns.items()
                if not sql.endswith("::DOUBLE")
            }
        )

    def fetch(self, relation: str, **more: str) -> dict[str, Any]:
        """The columns that are used, as numbers or else as text; and `more`, by name."""
        select = {name: self._sql(name) for name in self._columns} | more
        items = ", ".join(f"{sql} AS n{index}" for index, sql in enumerate(select.values()))
        fetched = self._builder.store.db.execute(f"SELECT {items} FROM {relation}").fetchnumpy()
        found = dict(zip(select, fetched.values(), strict=True))
        if worded := {
            it for it in self._columns.keys() - self._texts if np.ma.is_masked(found[it])
        }:
            self._texts |= worded & self._gapped
            self._gapped |= worded
            return self.fetch(relation, **more)
        return found

    def add(self, found: dict[str, Any], places: np.ndarray, kept: Any = slice(None)) -> None:
        columns: dict[str, Any] = {}
        for name in self._columns:
            it = found[name][kept]
            columns[name] = (
                it.tolist() if name in self._texts else np.where(np.isinf(it), np.nan, it)
            )
        self._learn_mark({name: columns[name] for name in self._texts - self.layout.texts})
        table = Table(self._builder.source.format, self.layout, columns, places[kept])
        table.decimal = self._mark or "."
        self._builder.add([table])

    def _sql(self, name: str) -> str:
        """A number is NaN for an empty field, and NULL for one that needs a closer look."""
        column = self._columns[name]
        if name in self._texts:
            return f"{column.removesuffix('::DOUBLE')}::VARCHAR"
        if column.endswith("::DOUBLE"):
            return f"coalesce({column}, 'nan')"
        text = f"replace(replace({column}, '.', '?'), ',', '.')" if self._mark == "," else column
        number, if_empty = f"try_cast({text} AS DOUBLE)", f"if({column} > '', NULL, 'nan'::DOUBLE)"
        return f"coalesce({number}, {if_empty})" if name in self._gapped else number

    def _learn_mark(self, columns: Mapping[str, Iterable[Any]]) -> None:
        """Settles the file's decimal mark once it shows one, which may be far into the file."""
        if self._mark:
            return
        distinct = {
            name: {it.strip()[:80] for it in set(fields) if it} for name, fields in columns.items()
        }
        fields = [field for column in distinct.values() for field in column]
        points, commas = (len(list(filter(_DECIMAL[mark].fullmatch, fields))) for mark in ".,")
        if points != commas:
            self._mark = "." if points > commas else ","
        elif self._separator == ";" and any("," in field for field in fields):
            self._mark = ","
        for name, column in distinct.items() if not self._mark else ():
            either = min(
                filter(_EITHER.fullmatch, column), default="", key=lambda it: (len(it), it)
            )
            largest = max((int(it) for it in column if it.isdecimal()), default=0)
            if either and int(either.replace(",", "")) > 100 * largest > 0:
                raise CaptureError(
                    f'"{name}" has "{either}" among much smaller numbers, so its comma may be a '
                    "decimal mark.\nSay which mark it uses: --decimal comma or --decimal point"
                )


def read_parquet(path: Path, builder: CaptureBuilder) -> None:
    literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(path.resolve()))
    query = "CREATE TABLE raw AS FROM read_parquet(?, hive_partitioning = false)"
    with builder.store.explaining_errors("it is not valid Parquet"):
        builder.store.query(query, literal)
    _read_typed(builder, "Parquet")


def read_frame(frame: Any, builder: CaptureBuilder) -> None:
    if hasattr(frame, "reset_index") and any(frame.index.names):  # pandas: times are often there
        frame = frame.reset_index(allow_duplicates=True)
    elif hasattr(frame, "reset_index") and frame.index.dtype.kind == "M":
        frame = frame.reset_index(names="timestamp", allow_duplicates=True)
    with builder.store.explaining_errors("it cannot be read as a pandas, polars or Arrow table"):
        database = builder.store.db.register("frame", frame)
        database.execute("CREATE TABLE raw AS FROM frame").unregister("frame")
    _read_typed(builder, "data frame")


def _read_typed(builder: CaptureBuilder, format_name: str) -> None:
    builder.source.format, builder.source.place = format_name, "row"
    store, columns = builder.store, {}
    table: Any = store.db.execute("SET TimeZone = 'UTC'").table("raw")
    for name, kind in zip(table.columns, table.types, strict=True):
        inner = name == "kpis" and kind.id == "struct"
        for key, its_kind in kind.children if inner else [(name, kind)]:
            sql = "kpis." * inner + '"' + key.replace('"', '""') + '"'
            columns[DECLARED * inner + key] = sql + (
                "::DOUBLE" if its_kind.id.endswith(_NUMERIC) else "::VARCHAR"
            )
    as_text = ", ".join(f"{sql.rpartition('::')[0]}::VARCHAR" for sql in columns.values())
    rows = store.query(f"SELECT {as_text} FROM raw LIMIT {SAMPLE_ROWS}")
    raw = RawTable(
        builder, columns, {it: [row[at] for row in rows] for at, it in enumerate(columns)}, ""
    )
    [(count,)], step = store.query("SELECT count(*) FROM raw"), FIELDS_AT_ONCE // len(columns)
    for start in range(0, count, step):
        found = raw.fetch(f"(FROM raw LIMIT {step} OFFSET {start})")
        raw.add(found, np.arange(start, min(start + step, count)) + 1)
    store.query("DROP TABLE raw")
