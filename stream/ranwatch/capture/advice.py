"""Advice about a file's times and series, based on its first rows. It never merges two series."""

import re
from collections.abc import Sequence
from itertools import combinations

from ranwatch.capture.source import CaptureFile, FirstRows, distinct_rows
from ranwatch.codecs import dates, names, timestamps, values, vocabulary
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.layout import Layout, quoted
from ranwatch.kpis.catalogue import look_up

_BY_PERIOD = "give the time between a series' rows, e.g. --period 250ms"
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_ZONE_NAME = re.compile(r"\d:\d\d ?(?![AP]M)[A-Z]{3,4}$")
_ROUNDED = re.compile(r"\d[.,]\d{1,6}E\+\d\d")


def about_no_time(source: CaptureFile) -> str:
    layout, sample = source.layout, source.sample
    if advice := _about_empty_fields(sample, layout.time):
        return advice
    if layout.time and _ZONE_NAME.search(str(sample.get(layout.time[0], [""])[-1])):
        return "Name the zone of its times with --timezone, e.g. --timezone America/Chicago"
    times = [it for it in sample if it not in layout.time and _holds_times(sample[it])]
    days = [it for it in times if isinstance(last := sample[it][-1], str) and ":" not in last]
    days = [it for it in days if not values.number(sample[it][-1])]
    clocks = [it for it in times if _TIME_OF_DAY.match(str(sample[it][-1]))]
    if days and clocks:
        return f'Two columns hold its dates and times: give --time "{days[0]},{clocks[0]}"'
    if days and days == times:
        return f'"{days[0]}" holds dates: give --time "{days[0]}". Add any column of hours, as A,B'
    for column in times:
        if len(set(map(str, sample[column]))) > 1:
            return f'"{column}" holds times: give --time "{column}"'
    advice = f"Name the column of times with --time. If it has none, {_BY_PERIOD}"
    texts = [it for it in _possible_ids(layout, sample) if not values.number(sample[it][-1])]
    if texts and not (layout.cell or layout.ue):
        advice += f", and if {quoted(texts, 5)} names a cell or a UE, give it as --cell or --ue"
    return advice


def about_repeated_times(source: CaptureFile) -> str:
    """The cause, where the sample shows it, and the flag to give."""
    layout, sample = source.layout, source.sample
    known = [*layout.time, *layout.row_ids]
    if not sample:
        return "Run `ranwatch inspect` on this file alone to see why"
    if not (repeats := _repeats(sample, known)):
        return "Name the columns that tell its series apart, with --cell or --ue (several as A,B)"
    if advice := _about_empty_fields(sample, layout.cell):
        return advice
    example = str(sample[layout.time[0]][-1]).strip()
    if _ROUNDED.fullmatch(example) and len(set(sample[layout.time[0]])) < repeats / 10:
        return f"A time is written as {example}: a spreadsheet rounded it. Instead, {_BY_PERIOD}"
    possible = _possible_ids(layout, sample)[:20]
    for columns in (*combinations(possible, 1), *combinations(possible[:4], 2)):
        if 10 * _repeats(sample, [*known, *columns]) < repeats:
            return f"The rows differ in {quoted(columns)}. {_flags_for(columns, source)}"
    return (
        "No other column tells its first rows apart. If rows were written twice, remove them. "
        f"If the times are coarser than the reports, {_BY_PERIOD}. That replaces the times, so "
        "any pause is lost"
    )


def about_merged_series(source: CaptureFile) -> str | None:
    """A note if a series' rows take turns between the values of a column, as two sites' would."""
    layout, sample = source.layout, source.sample
    if not sample:
        return None
    sites = names.best(
        layout.left_out, "|".join([*vocabulary.CELL, vocabulary.NODE, vocabulary.HOST])
    )
    ids = list(zip(*(sample[column] for column in layout.row_ids), strict=True))
    rows = [row for row, it in enumerate(ids) if it == ids[0]][:100] if ids else range(100)
    for column in _unused(layout, sample):
        first = sample[column][0]
        is_text = isinstance(first, str) and not (values.number(first) or names.never_a_kpi(column))
        if is_text or column in sites:
            fields = [str(sample[column][row]) for row in rows if row < len(sample[column])]
            if (
                1 < (turn := len(set(fields))) <= len(fields) / 4
                and fields[turn:] == fields[:-turn]
            ):
                return (
                    f"{source.name}: the rows of one series take turns between {turn} values of "
                    f'"{column}". {_flags_for([column], source)}'
                )
    return None


def _flags_for(columns: Sequence[str], source: CaptureFile) -> str:
    """What to do with columns that tell rows apart."""
    layout, sample = source.layout, source.sample
    as_time, as_cell, as_ue = (
        ",".join([*it, *columns]) for it in (layout.time, layout.cell, layout.ue)
    )
    if _TIME_OF_DAY.match(str(sample[columns[0]][-1])):
        return f'If that is the time of day, give --time "{as_time}"'
    advice = f'If that names a cell, give --cell "{as_cell}". If it names a UE, give --ue "{as_ue}"'
    if layout.long and layout.long.name:
        return f'{advice}. If it is part of the KPI\'s name, add it to "{layout.long.name[-1]}"'
    numeric = [it for it in layout.kpis if it not in columns and values.number(sample[it][-1])]
    if len(numeric) == 1 and look_up(numeric[0]).kind == "unknown":
        return f'{advice}. If it names a KPI, rename it "kpi", and rename "{numeric[0]}" "value"'
    return advice


def _about_empty_fields(sample: FirstRows, columns: list[str]) -> str | None:
    """A pivot table writes an id or a time only in the first of its rows."""
    for column in columns if sample else []:
        if len(fields := sample[column]) > (empty := list(fields).count("")) >= len(fields) / 2:
            return f'"{column}" is empty in {empty:,} of its first {len(fields):,} rows. Fill it in'
    return None


def _holds_times(fields: Sequence[object]) -> bool:
    distinct = factorised(fields)[0]
    later = distinct[1:99] or distinct  # the first may be a unit
    return bool(later) and all(map(_is_time, later))


def _is_time(field: object) -> bool:
    if number := values.number(field):
        return bool(number[0] < 1e20 and timestamps.epoch_ms(number[0]) > 0)
    return bool(dates.in_either_order(str(field)))


def _unused(layout: Layout, sample: FirstRows) -> list[str]:
    """The columns that have no role, other than that of a possible KPI."""
    used = layout.used - {*layout.kpis, *layout.other_ue}
    return [it for it in sample if it not in used and not it.startswith(names.DECLARED)]


def _possible_ids(layout: Layout, sample: FirstRows) -> list[str]:
    """The unused columns with a few values that recur, none of them a fraction. Words first."""
    found = {}
    for column in _unused(layout, sample):
        reason, distinct = names.never_a_kpi(column), factorised(sample[column])[0]
        if not 1 < len(distinct) <= len(sample[column]) / 2:
            continue
        if reason in (None, "an id", "a tag") or _TIME_OF_DAY.match(str(distinct[-1])):
            numbers = [it[0] for field in distinct if (it := values.number(field))]
            if not any(it % 1 > 0 for it in numbers):
                found[column] = bool(numbers) and not reason
    return sorted(found, key=found.__getitem__)


def _repeats(sample: FirstRows, columns: list[str]) -> int:
    return len(sample[columns[0]]) - distinct_rows(sample, columns) if columns else 0
