"""Long tables, which have one KPI's name and value in each row. InfluxDB's CSV is one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranwatch import limits
from ranwatch.capture.source import FirstRows, distinct_rows
from ranwatch.capture.store import Store
from ranwatch.codecs import names, values, vocabulary
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.conversion import FieldTable, joined_ids
from ranwatch.codecs.layout import ColumnChooser, Layout, LongColumns
from ranwatch.errors import CaptureError
from ranwatch.records import Records

MOST_NAMES = 8 * limits.KPIS
_LINKS = {"", "none", "dl", "ul", "down", "up", "downlink", "uplink", "tx", "rx"}
_METRIC_TYPES = {"gauge", "counter", "untyped", "value"}  # Telegraf's fields for Prometheus data


def recognised(layout: Layout, sample: FirstRows) -> Layout:
    """The layout of a long table if it is one, and otherwise `layout`."""
    free = [*layout.kpis, *layout.left_out]
    unit = next(iter(names.best(free, "units?")), None)
    long = _by_name(layout, free, unit, sample) or _by_unit(layout, unit, sample)
    if not long:
        return layout
    if not layout.time:
        raise CaptureError(
            "it has one KPI in each row, so it needs a time column.\n"
            "Name it with --time, and give no --period"
        )
    others = [it for it in free if it not in (*long.name, long.value, unit)]
    left_out = {it: names.never_a_kpi(it) or "a tag" for it in others}
    return replace(layout, kpis={}, left_out=left_out, long=long)


def _by_name(
    layout: Layout, free: list[str], unit: str | None, sample: FirstRows
) -> LongColumns | None:
    value = names.best(free, vocabulary.KPI_VALUE)[:1]
    if not value or not (name := _name_columns(free, sample)):
        return None
    has_more = any(_has_measurements(it, sample) for it in free if it not in name + value)
    # InfluxDB's other columns are all tags. Elsewhere they may be such as a threshold.
    is_long = not has_more or "_field" in free or _names_rows(name, layout, sample)
    return LongColumns(name, value[0], unit) if is_long else None


def _by_unit(layout: Layout, unit: str | None, sample: FirstRows) -> LongColumns | None:
    """A table of one KPI, whose unit is in a column and changes."""
    texts = set(map(str, sample[unit])) if unit else set()
    if sum(it[:1].isalpha() and bool(values.number(f"1 {it}")) for it in texts) < 2:
        return None
    measured = [it for it in layout.kpis if _has_measurements(it, sample)]
    return LongColumns([], measured[0], unit) if len(measured) == 1 else None


def _name_columns(columns: list[str], sample: FirstRows) -> list[str]:
    name = names.best(columns, vocabulary.KPI_NAME)[:1]
    if name == ["_field"] and "_measurement" in columns:
        fields = set(sample["_field"])
        if fields <= _METRIC_TYPES:
            name = ["_measurement"]
        elif len(set(zip(sample["_measurement"], sample["_field"], strict=True))) > len(fields):
            name = ["_measurement", "_field"]
    links = names.best(columns, vocabulary.DIRECTION)[:1]
    return (
        name and [it for it in links if {str(link).lower() for link in sample[it]} <= _LINKS] + name
    )


def _names_rows(name: list[str], layout: Layout, sample: FirstRows) -> bool:
    """Whether these columns tell apart the rows that have one series and time."""
    known = layout.time + layout.row_ids
    adds_rows = distinct_rows(sample, known + name) > 1.5 * distinct_rows(sample, known)
    return bool(names.best(name, vocabulary.PLAIN_KPI_NAME)) and adds_rows


def _has_measurements(column: str, sample: FirstRows) -> bool:
    fields = {str(field) for field in sample[column][:1000] if field}
    return not names.never_a_kpi(column) and len(fields) > 1 and all(map(values.number, fields))


def by_kpi(
    table: FieldTable, long: LongColumns, chooser: ColumnChooser, left_out: dict[str, str]
) -> Iterator[FieldTable]:
    """A table for each name that is a KPI's. The other names are added to `left_out`."""
    distinct, codes = factorised(joined_ids(table, long.name, {}))
    spellings: dict[tuple, str] = {}
    texts = [(it or "")[: limits.ID_LENGTH] for it in distinct] if long.name else [long.value]
    headers = [spellings.setdefault((names.canonical(it), names.unit_of(it)), it) for it in texts]
    kpis, others = chooser.kpis(list(spellings.values()))
    left_out |= others
    arrays = {it: np.fromiter(fields, object) for it, fields in table.columns.items()}
    by_code = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for header, rows in zip(headers, by_code, strict=True):
        if header in kpis:
            columns = {column: fields[rows].tolist() for column, fields in arrays.items()}
            columns[header] = columns[long.value]
            if long.unit:
                columns[header] = list(map(_with_unit, columns[header], columns[long.unit]))
            layout, place = replace(table.layout, kpis={header: kpis[header]}), table.place[rows]
            yield replace(table, layout=layout, columns=columns, place=place, order=None)


def _with_unit(value: object, unit: object) -> object:
    number = values.number(text := f"{value} {unit}")
    return text if number and number[1] else value


def merge(parts: Store, store: Store, width: int) -> None:
    """Makes records of `width` KPIs from `parts`, whose series are `series * MOST_NAMES + KPI`.

    The KPIs of one report are often stamped a little apart. So a series' parts belong together
    until a pause of a quarter of the period, or until a KPI comes again.
    """
    parts.sort()
    steps = np.concatenate([it.ms[it.ms > 0] for it in parts.steps()])
    pause = np.median(steps) / 4 if len(steps) else 1000
    keys = parts.keys.mapped().take(np.concatenate(list(parts.rows())))
    series, kpi = np.divmod(keys["series"], MOST_NAMES)
    by_series = np.argsort(series, kind="stable")
    keys, series, kpi = keys[by_series], series[by_series], kpi[by_series]
    bursts = np.cumsum((np.diff(series, prepend=-1) > 0) | (np.diff(keys["ts"], prepend=0) > pause))
    group = bursts * MOST_NAMES + kpi
    order = np.argsort(group, kind="stable")
    rounds = np.empty_like(order)  # for each part, how often its KPI came before in its burst
    rounds[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    _, first, record = np.unique(bursts * len(keys) + rounds, True, True)
    matrix = np.full((len(first), width), np.nan)
    matrix[record, kpi] = parts.values(keys, [0])[:, 0]
    it = keys[first]
    records = Records(it["ts"], [], [], matrix, it["heartbeat"], it["label"])
    store.add(records, series[first], it["source"], it["place"])
