"""Counts a batch's results in the rows of their cells."""

import numpy as np

from ranwatch.engine.compiled import entry_point
from ranwatch.engine.models.scorer import Scores
from ranwatch.engine.series.tracker import RecordStatus, Tracked
from ranwatch.metrics import totals
from ranwatch.metrics.totals import BUCKETS, COLUMNS, COUNTS, MOST_REGIMES

_RECORDS, _HEARTBEATS, _ANOMALIES, _UNUSUAL = (COLUMNS[name].start for name in COUNTS)
_REGIMES = COLUMNS["regimes"].start
# By histogram. The first is of the score, and the others are of full windows only.
_BOUNDS = np.array(list(BUCKETS.values()), np.float32)
_FIRST_BUCKET = tuple(COLUMNS[name].start for name in BUCKETS)
_SUM = tuple(COLUMNS[f"{name}_sum"].start for name in BUCKETS)
_HEARTBEAT = RecordStatus.HEARTBEAT.value


def count_results(counts: np.ndarray, tracked: Tracked, scores: Scores) -> None:
    """`counts` has a row of `totals.COLUMNS` for each cell slot."""
    signals = np.array([getattr(scores, name) for name in BUCKETS])
    records = tracked.status, tracked.cell, tracked.accepted
    _compiled_count(counts, *records, scores.cluster, scores.unusual, signals)


def _count(
    counts: np.ndarray,
    status: np.ndarray,
    cell: np.ndarray,
    accepted: np.ndarray,
    cluster: np.ndarray,
    unusual: np.ndarray,
    signals: np.ndarray,
) -> None:
    for row in range(len(status)):
        if status[row] == _HEARTBEAT:
            counts[cell[row], _HEARTBEATS] += 1
    for row in range(len(accepted)):
        of_cell, is_full = counts[cell[accepted[row]]], cluster[row] >= 0
        of_cell[_RECORDS] += 1
        of_cell[_ANOMALIES] += signals[0, row] >= 1
        of_cell[_UNUSUAL] += unusual[row]
        if is_full:
            of_cell[_REGIMES + min(cluster[row], MOST_REGIMES - 1)] += 1
        for histogram in range(len(_BOUNDS) if is_full else 1):
            value, bucket = signals[histogram, row], _FIRST_BUCKET[histogram]
            for index in range(_BOUNDS.shape[1]):
                bucket += value > _BOUNDS[histogram, index]
            of_cell[bucket] += 1
            of_cell[_SUM[histogram]] += value


_compiled_count = entry_point(_count, totals)
