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

VALUE = "the value of a long table"  # its name in the store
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


def merge(store: Store, kpis: dict[int, str]) -> None:
    """Turns the store's parts into records.

    The KPIs of one report are often stamped a little apart. So a series' parts belong together
    until a pause of a quarter of the period, or until a KPI comes again.
    """
    parts = "(FROM records WHERE kpi IS NOT NULL)"
    [(period,)] = store.query(
        "SELECT median(step) FROM (SELECT ts - lag(ts) OVER (PARTITION BY series, kpi ORDER BY ts) "
        f"AS step FROM {parts}) WHERE step > 0"
    )
    value, pause = store.column(VALUE), (period or 4000) / 4
    columns = ", ".join(f"{code} AS {store.name(kpi)}" for code, kpi in kpis.items())
    store.query(
        f"""CREATE OR REPLACE TABLE records AS
        WITH steps AS (
            SELECT *, ts - lag(ts) OVER (PARTITION BY series ORDER BY ts) AS step FROM {parts}
        ), bursts AS (
            SELECT *, count(nullif(step > {pause}, false)) OVER (PARTITION BY series ORDER BY ts)
                AS burst FROM steps
        ), rounds AS (
            SELECT *, row_number() OVER (PARTITION BY series, burst, kpi ORDER BY ts) AS nth
            FROM bursts
        ), keyed AS (
            SELECT min(COLUMNS(['ts', 'source', 'place'])) OVER one, max(label) OVER one AS label,
                series, heartbeat, nth, kpi AS code, {value} AS value
            FROM rounds WINDOW one AS (PARTITION BY series, burst, nth)
        )
        FROM records WHERE kpi IS NULL
        UNION ALL BY NAME (PIVOT keyed ON code IN ({columns}) USING any_value(value))
        ORDER BY ts, source, place"""
    )
    store.in_order = True
