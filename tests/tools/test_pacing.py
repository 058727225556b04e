from itertools import islice

import numpy as np
import pytest

from ranwatch.tools import replay
from tests.engine.building import T0, records


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def at(*times):
    return records([(ts, "c", "u", 0) for ts in times])


@pytest.mark.parametrize(
    ("speed", "due"), [(1, [0, 0, 0.5, 2.5, 3]), (2, [0, 0, 0.25, 1.25, 1.5]), (0, [0] * 5)]
)
def test_records_leave_at_their_own_pace_with_long_pauses_cut(monkeypatch, speed, due):
    monkeypatch.setattr(replay, "time", clock := Clock())
    batches = replay.paced([at(0, 0, 500), at(10**9, 10**9 + 500)], speed)
    sent = [(clock.now, ts - T0) for batch in batches for ts in batch.ts]
    assert [when for when, _ in sent] == pytest.approx(due)
    assert [ts for _, ts in sent] == [0, 0, 500, 10**9, 10**9 + 500]


def test_each_lap_starts_after_the_last_with_a_gap_that_no_window_spans():
    laps = islice(replay.laps(lambda: [at(0, 20), at(40)], period_ms=20), 6)
    steps = np.diff(np.concatenate([batch.ts for batch in laps]))
    assert steps.tolist() == [20, 20, 221, 20, 20, 221, 20, 20]


def test_laps_are_further_apart_than_a_bundles_own_gap_limit():
    first, second = islice(replay.laps(lambda: [at(0, 20)], period_ms=20, gap_ms=5000), 2)
    assert second.ts[0] - first.ts[-1] > 5000
