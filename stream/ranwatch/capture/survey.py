"""Looks through a capture's series in time order: for its period, and for rows that clash."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.source import Source
from ranwatch.capture.store import Store
from ranwatch.codecs.layout import quoted
from ranwatch.errors import CaptureError

_MOST_CLASHES = 0.1  # of a file's rows: past this, the capture was misread
_MOST_REPEATS = 0.6  # counts copies of a row too, which a log written twice has
# Each record beside the one before it in its series.
_PAIRS = """(
    SELECT series, source, lag(source) OVER earlier AS before, ts - lag(ts) OVER earlier AS step
    FROM records WHERE NOT heartbeat WINDOW earlier AS (PARTITION BY series ORDER BY rowid)
)"""


@dataclass(frozen=True, slots=True)
class Survey:
    steps: Counter[int]  # how often each step in milliseconds occurs within a series
    records: int  # heartbeats included
    first_ts: int
    last_ts: int

    @property
    def period_ms(self) -> float | None:
        steps = sorted(self.steps)
        if not steps:
            return None
        below = np.cumsum([self.steps[step] for step in steps])
        return float(steps[np.searchsorted(below, below[-1] / 2)])


def survey(store: Store, sources: list[Source]) -> Survey:
    """The store must be sorted."""
    steps: Counter[int] = Counter()
    rows, repeats, in_own_file = np.zeros((3, len(sources)), np.int64)
    files_alternate = False
    for source, direction, step, count in store.query(
        f"SELECT source, sign(source - before), step, count(*) FROM {_PAIRS} GROUP BY ALL"
    ):
        rows[source] += count
        files_alternate |= direction == -1
        if step:
            steps[step] += count
        elif step == 0:
            repeats[source] += count
            in_own_file[source] += count * (direction == 0)

    for index in np.flatnonzero(repeats).tolist():
        share = in_own_file[index] / rows[index]
        if share > _MOST_REPEATS or (
            share > _MOST_CLASHES and _clashes(store, index) > _MOST_CLASHES * rows[index]
        ):
            raise CaptureError(
                f"{sources[index].name}: {in_own_file[index]:,} of {rows[index]:,} rows repeat a "
                f"time of their series in column {quoted(sources[index].layout.time)}.\n"
                + advice.about_repeated_times(sources[index])
            )
        sources[index].note(
            f"{repeats[index]:,} of its rows repeat a time of their series, and get no result"
        )
    if files_alternate:
        _check_overlap(store, sources)
    [totals] = store.query("SELECT count(*), min(ts), max(ts) FROM records")
    return Survey(steps, *totals)


def _clashes(store: Store, source: int) -> int:
    """How many of a file's rows have the time of another in their series, and other values."""
    [(count,)] = store.query(
        "SELECT count(DISTINCT (series, ts, sum)) - count(DISTINCT (series, ts)) "
        "FROM records WHERE source = ? AND NOT heartbeat",
        source,
    )
    return count


def _check_overlap(store: Store, sources: list[Source]) -> None:
    """Files that follow each other go back to an earlier file at most once each."""
    for *files, _ in store.query(
        f"""SELECT unnest(any_value((source, before)) FILTER (before > source)),
            count_if(before > source) AS returns
        FROM {_PAIRS} GROUP BY series
        HAVING returns >= ? AND returns > 0.02 * count(*)
            OR returns >= 8 AND returns > 0.2 * count(*)
        ORDER BY returns DESC, series LIMIT 1""",
        len(sources),
    ):
        raise CaptureError(
            f"{' and '.join(sources[at].name for at in files)} overlap: both have rows "
            "for one series over the same time.\n"
            "If they are different runs or sites, keep them apart with --separate-files. "
            "If one is a copy of the other, leave it out."
        )
