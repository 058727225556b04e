"""Long tables, which have one KPI's name and value in each row. InfluxDB's CSV is one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranwatch import limits
from ranwatch.capture.source import Sample
from ranwatch.capture.store import Store
from ranwatch.codecs import names, values
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.layout import Chooser, Layout
from ranwatch.codecs.tables import Table
from ranwatch.errors import CaptureError

_WHAT = "(?:kpi|metric|counter|parameter|param|indicator|variable|meas)"
_NAME = (
    "field(?:name)?",
    f"{_WHAT}(?:name|type)?",
    f"{_WHAT}id",
    "measurement(?:name)?",
    "name|key",
)
_VALUE = (f"(?:{_WHAT}|measurement|field)?(?:value|val)",)


def recognised(layout: Layout, sample: Sample) -> Layout:
    """The layout of a long table, if it has a name and a value, and no other measurements."""
    free = [*layout.kpis, *layout.left_out]
    value = names.best(free, _VALUE)[:1]
    name = names.best(free, _NAME)[:1] if value else []
    if not name:
        return layout
    others = [column for column in free if column not in name + value]
    for column in others if name != ["_field"] else ():  # InfluxDB's others are all tags
        fields = {str(field) for field in sample[column][:1000] if field}
        if not names.never_a_kpi(column) and len(fields) > 1 and all(map(values.number, fields)):
            return layout
    if not layout.time:
        raise CaptureError(
            f'it has one KPI in each row, named in "{name[0]}", so it needs a time column.\n'
            "Name it with --time, and give no --period"
        )
    unit = names.best(others, ["units?"])[:1]
    left_out = {it: names.never_a_kpi(it) or "a tag" for it in others if it not in unit}
    return replace(layout, kpis={}, left_out=left_out, long=name + value + unit)


def by_kpi(table: Table, chooser: Chooser, left_out: dict[str, str]) -> Iterator[Table]:
    """A table for each name that is a KPI's. The other names are added to `left_out`."""
    name, value, *unit = table.layout.long
    distinct, codes = factorised(table.columns[name])
    spellings: dict[tuple, str] = {}
    texts = [(values.identity(it) or "")[: limits.ID_LENGTH] for it in distinct]
    headers = [spellings.setdefault((names.canonical(it), names.unit_of(it)), it) for it in texts]
    kpis, others = chooser.kpis(list(spellings.values()))
    left_out |= others
    arrays = {it: np.fromiter(fields, object) for it, fields in table.columns.items()}
    by_code = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for header, rows in zip(headers, by_code, strict=True):
        if header in kpis:
            columns = {column: fields[rows].tolist() for column, fields in arrays.items()}
            columns[header] = (
                [*map(_with_unit, columns[value], columns[unit[0]])] if unit else columns[value]
            )
            layout = replace(table.layout, kpis={header: kpis[header]})
            yield replace(
                table, layout=layout, columns=columns, place=table.place[rows], order=None
            )


def _with_unit(value: object, unit: object) -> object:
    number = values.number(text := f"{value} {unit}")
    return text if number and number[1] else value


def merge(store: Store, kpis: list[str]) -> None:
    """Turns the store's parts into records.

    The KPIs of one report are often stamped a little apart. So a series' parts belong together
    until a pause of a quarter of the period, or until a KPI comes again.
    """
    [(period,)] = store.query(
        """SELECT median(step) FROM (
            SELECT ts - lag(ts) OVER (PARTITION BY series, shape ORDER BY ts) AS step
            FROM records WHERE part
        ) WHERE step > 0"""
    )
    parts = store.db.execute(
        """WITH steps AS (
            SELECT *, ts - lag(ts) OVER (PARTITION BY series ORDER BY ts) > ? AS after_pause
            FROM records WHERE part
        ), bursts AS (
            SELECT *, count(nullif(after_pause, false)) OVER (PARTITION BY series ORDER BY ts)
                AS burst FROM steps
        ), rounds AS (
            SELECT *, row_number() OVER (PARTITION BY series, burst, shape ORDER BY ts) AS nth
            FROM bursts
        )
        SELECT dense_rank() OVER (ORDER BY series, burst, nth) - 1 AS record, shape, start,
            ts, series, heartbeat, source, place, label FROM rounds ORDER BY record, ts, place""",
        [(period or 4000) / 4],
    ).fetchnumpy()
    record, shape, start = (parts.pop(name) for name in ("record", "shape", "start"))
    first = np.flatnonzero(np.diff(record, prepend=-1))
    merged = np.full((len(first), len(kpis)), np.nan)
    for column, kpi in enumerate(kpis):
        rows = np.flatnonzero(shape == store.shapes.get((kpi,)))
        merged[record[rows], column] = store.values(shape[rows], start[rows], [kpi])[:, 0]
    store.query("DELETE FROM records WHERE part")
    keys = {name: np.ma.filled(column[first], np.nan) for name, column in parts.items()}
    store.add(keys | {"part": False}, kpis, merged)
    store.flush()
    store.in_order = False
