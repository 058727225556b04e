"""The counts of a meter, against those worked out from the engine's results."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.metrics.cells import CellMeter
from ranwatch.metrics.totals import BUCKETS, COLUMNS, Totals
from tests.engine.building import HEARTBEAT, cut, level_engine, records, streams


def counted(batches, partition=None):
    """Each cell's row of totals, the filled values, and each cell's results."""
    engine, totals, results = level_engine(), Totals(), {}
    meter = CellMeter(totals, worst_ues=0)
    for number, batch in enumerate(map(records, batches)):
        outcome = engine.process(batch, partition)
        meter.add(engine, outcome)
        for row, position in enumerate(outcome.tracked.accepted):
            result = [getattr(outcome.scores, name)[row] for name in ("cluster", *BUCKETS)]
            results.setdefault(batch.cell[position], []).append(result)
        if number % 2:
            meter.flush_counts(engine)
    meter.flush_counts(engine)
    return dict(zip(*totals.cells(), strict=True)), totals.filled(2), results


@given(streams(), st.lists(st.integers(0, 10**6), max_size=4))
def test_each_result_is_counted_once_in_its_cell_and_bucket(stream, places):
    rows, _, results = counted(cut(stream, places))
    heartbeats = Counter(row[1] for row in stream if row[2] is HEARTBEAT)
    assert rows.keys() == results.keys() | heartbeats.keys()
    for cell, row in rows.items():
        cluster, *signals = np.reshape(results.get(cell, []), (-1, 1 + len(BUCKETS))).T
        assert row[COLUMNS["heartbeats"]] == heartbeats[cell]
        assert row[COLUMNS["records"]] == len(cluster)
        assert row[COLUMNS["anomalies"]] == (signals[0] >= 1).sum()
        assert row[COLUMNS["regimes"]][:2].tolist() == [(cluster == k).sum() for k in (0, 1)]
        for (name, bounds), values in zip(BUCKETS.items(), signals, strict=True):
            values = values[~np.isnan(values)]
            below = [(values <= np.float32(bound)).sum() for bound in (*bounds, np.inf)]
            assert row[COLUMNS[name]].cumsum().tolist() == below
            assert row[COLUMNS[f"{name}_sum"]] == pytest.approx([values.sum()])


def test_a_cell_in_two_partitions_is_counted_as_one():
    rows, filled, _ = counted([[(0, "c", "u", 1, np.nan), (0, "c", "u", 1, np.nan)]], [0, 1])
    assert (list(rows), rows["c"][COLUMNS["records"]], filled) == (["c"], 2, [0, 2])
