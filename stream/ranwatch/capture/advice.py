"""Advice for errors about a file's times, based on its first rows. It never merges two series."""

import re
from itertools import combinations

from ranwatch.capture.source import CaptureFile, FirstRows
from ranwatch.codecs import dates, names, timestamps, values
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.layout import Layout, quoted

_BY_PERIOD = "give the time between a series' rows, e.g. --period 250ms"
_ROUNDED = re.compile(r"\d[.,]\d{1,6}E\+\d\d")


def about_no_time(source: CaptureFile) -> str:
    layout, sample = source.layout, source.sample
    if layout.time and re.search(
        r"\d:\d\d ?(?![AP]M)[A-Z]{3,4}$", str(sample.get(layout.time[0], [""])[-1])
    ):
        return "Name the zone of its times with --timezone, e.g. --timezone America/Chicago"
    for column, fields in sample.items():
        distinct = factorised(fields)[0]
        if column not in layout.time and len(distinct) > 1 and all(map(_is_time, distinct[1:99])):
            return f'"{column}" holds times: give --time "{column}"'
    advice = f"Name the column of times with --time. If it has none, {_BY_PERIOD}"
    texts = [it for it in _possible_ids(layout, sample) if not values.number(sample[it][-1])]
    if texts and not (layout.cell or layout.ue):
        advice += f", and if {quoted(texts, 5)} names a cell or a UE, give it as --cell or --ue"
    return advice


def about_repeated_times(source: CaptureFile) -> str:
    """The cause, where the sample shows it, and the flag to give."""
    layout, sample = source.layout, source.sample
    known = [*layout.time, *layout.cell, *layout.ue, *layout.long[:1]]
    if not sample or not (repeats := _repeats(sample, known)):
        return "Name the columns that tell its series apart, with --cell or --ue (several as A,B)"
    example = str(sample[layout.time[0]][-1]).strip()
    if _ROUNDED.fullmatch(example) and len(set(sample[layout.time[0]])) < repeats / 10:
        return f"A time is written as {example}: a spreadsheet rounded it. Instead, {_BY_PERIOD}"
    possible = _possible_ids(layout, sample)[:20]
    for columns in (*combinations(possible, 1), *combinations(possible[:4], 2)):
        if 10 * _repeats(sample, [*known, *columns]) < repeats:
            as_cell, as_ue = (",".join([*role, *columns]) for role in (layout.cell, layout.ue))
            return (
                f"The rows differ in {quoted(columns)}. If that names a cell, give "
                f'--cell "{as_cell}". If it names a UE, give --ue "{as_ue}"'
            )
    return (
        "No other column tells its first rows apart. If rows were written twice, remove them. "
        f"If the times are coarser than the reports, {_BY_PERIOD}"
    )


def _is_time(field: object) -> bool:
    if number := values.number(field):
        return bool(number[0] < 1e20 and timestamps.epoch_ms(number[0]) > 0)
    return bool(dates.parse(str(field)[:100], "dmy") or dates.parse(str(field)[:100], "mdy"))


def _possible_ids(layout: Layout, sample: FirstRows) -> list[str]:
    """The unused columns with a few values that recur, none of them a fraction. Words first."""
    used = {*layout.time, *layout.cell, *layout.ue, *layout.long, layout.label}
    found = {}
    for column, fields in sample.items():
        reason = names.never_a_kpi(column)
        if (
            column not in used
            and not column.startswith(names.DECLARED)
            and reason in (None, "an id", "a tag")
        ):
            distinct = factorised(fields)[0]
            numbers = [it[0] for field in distinct if (it := values.number(field))]
            if 1 < len(distinct) <= len(fields) / 2 and not any(it % 1 > 0 for it in numbers):
                found[column] = bool(numbers) and not reason
    return sorted(found, key=found.__getitem__)


def _repeats(sample: FirstRows, columns: list[str]) -> int:
    rows = list(zip(*(map(str, sample[column]) for column in columns), strict=True))
    return len(rows) - len(set(rows))
