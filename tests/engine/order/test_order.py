import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.engine.series.tracker import RecordStatus
from tests.engine.building import HEARTBEAT, T0, WINDOW, cut, level_engine, records

NAN = float("nan")


class Live:
    """An engine, and what it has scored as (ms, ue, level, other) and refused."""

    def __init__(self, period_ms=20):
        self.period_ms, self.engine = period_ms, level_engine(period_ms)
        self.scored, self.refused = [], []

    def feed(self, rows):
        received = self.engine.receive(records(rows))
        statuses = zip(rows, received.arrived.status, strict=True)
        self.refused += [(row[0], RecordStatus(it)) for row, it in statuses if it > 1]
        return self.note(received)

    def release(self):
        return self.note(self.engine.release())

    def note(self, received):
        scored = received.records[received.outcome.tracked.accepted]
        values = np.nan_to_num(scored.values, nan=-1).T.tolist()
        self.scored += zip((scored.ts - T0).tolist(), scored.ue, *values, strict=True)
        return self

    def restart(self):
        state, self.engine = self.engine.snapshot(), level_engine(self.period_ms)
        self.engine.restore(state)

    @property
    def times(self):
        return [row[0] for row in self.scored]


def whole(times, ues="u"):
    return [(ts, "c", ue, 0.5, 7) for ts in times for ue in ues]


def first_parts(times, ues="u"):
    return [(ts, "c", ue, 0.5, NAN) for ts in times for ue in ues]


def second_parts(times, ues="u"):
    return [(ts, "c", ue, NAN, 7) for ts in times for ue in ues]


def two_producers(seconds, flush_ms=1000):
    """Each sends every second report, and flushes in turn."""
    starts = range(0, 1000 * seconds, flush_ms)
    return whole([ts for s in starts for own in (0, 20) for ts in range(s + own, s + flush_ms, 40)])


def test_an_orderly_feed_does_not_wait():
    live = Live()
    for ts in range(0, 400, 20):
        assert live.feed(whole([ts], "uv")).times[-2:] == [ts, ts]


@pytest.mark.parametrize("flush_ms", [200, 1000, 10_000])
def test_two_producers_that_share_a_ue_lose_nothing_and_are_sorted_after_one_flush(flush_ms):
    live = Live().feed(two_producers(40, flush_ms)).release()
    assert (sorted(live.times), live.refused) == (list(range(0, 40_000, 20)), [])
    assert live.times[flush_ms // 20 :] == list(range(flush_ms, 40_000, 20))


def test_a_producer_that_is_always_seconds_behind_loses_nothing():
    times = [ts - behind for ts in range(0, 20_000, 40) for behind in (0, 4_980) if ts >= behind]
    live = Live().feed(whole(times)).release()
    assert (sorted(live.times), live.refused) == (sorted(times), [])
    assert live.times[-500:] == sorted(times)[-500:]


def test_a_cell_that_has_become_orderly_again_stops_waiting():
    live = Live().feed(two_producers(2)).feed(whole(range(2_000, 10_000, 20)))
    assert live.times[-1] < 9_000
    assert live.feed(whole(range(10_000, 250_000, 20))).times[-1] == 249_980


def test_only_the_disorderly_cell_waits():
    live = Live().feed(two_producers(2)).feed([(5_000, "other", "w", 0.5, 7)])
    assert live.scored[-1][:2] == (5_000, "w")


@pytest.mark.parametrize("reports", [1, 50])
@pytest.mark.parametrize("period_ms", [20, 3_600_000])
def test_parts_are_merged_from_the_first_report_on(reports, period_ms):
    reports = reports if period_ms == 20 else 1
    times, live = range(0, 500 * period_ms, period_ms), Live(period_ms)
    for start in range(0, len(times), reports):
        flushed = times[start : start + reports]
        live.feed(first_parts(flushed, "uv")).feed(second_parts(flushed, "uv"))
    assert (live.scored, live.refused) == ([(ts, ue, 0.5, 7) for ts in times for ue in "uv"], [])


def test_the_first_hourly_record_waits_a_period_for_parts_that_come_minutes_later():
    live = Live(3_600_000).feed(first_parts([0]))
    assert list(live.engine.order.holding(0).values()) == [3_600_000]
    assert live.feed(second_parts([0])).scored == [(0, "u", 0.5, 7)]


def test_a_feed_that_starts_to_come_in_parts_misses_one_part():
    live = Live().feed(whole(range(0, 200, 20)))
    for ts in range(200, 400, 20):
        live.feed(first_parts([ts])).feed(second_parts([ts]))
    assert [other for *_, other in live.scored[10:]] == [-1] + [7] * 9
    assert live.refused == [(200, RecordStatus.LATE)]


def test_a_record_whose_other_part_never_comes_is_scored_at_the_next_report():
    live = Live()
    for ts in range(0, 6_000, 20):
        live.feed(first_parts([ts])).feed(second_parts([ts]))
    assert live.feed(first_parts([6_000, 6_020])).scored[-1] == (6_000, "u", 0.5, -1)


def test_a_cell_that_always_lacks_a_kpi_waits_only_at_its_start():
    live = Live().feed(first_parts(range(0, 2_540, 20)))
    assert live.times == list(range(0, 2_540, 20))


def test_a_repeat_is_refused_and_makes_nothing_wait():
    live = Live().feed(whole([0, 20, 40, 20, 40, 60]))
    assert live.times == [0, 20, 40, 60]
    assert live.refused == [(20, RecordStatus.LATE), (40, RecordStatus.REPEATED)]


def test_a_repeat_of_a_waiting_record_is_refused():
    live = Live().feed(two_producers(2)).feed(whole([1_960])).release()
    assert (len(live.times), live.refused) == (100, [(1_960, RecordStatus.REPEATED)])


def test_two_collectors_that_send_the_same_records_give_one_result_each():
    flushes = [range(start, start + 600, 20) for start in range(0, 6_000, 600)]
    live = Live().feed(whole([ts for flush in flushes for ts in [*flush, *flush]]))
    assert live.times == list(range(0, 6_000, 20))


@pytest.mark.parametrize("lost", [0, 0.02])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_resend_of_20_seconds_is_scored_no_second_time(lost, in_parts):
    rng = np.random.default_rng(0)
    times = [ts + int(rng.integers(5)) for ts in range(0, 50_000, 20) if rng.random() >= lost]
    kinds = (first_parts, second_parts) if in_parts else (whole,)
    rows = [row for ts in times for kind in kinds for row in kind([ts])]
    live = Live().feed([row for row in rows if row[0] < 45_000])
    live.restart()
    assert live.feed([row for row in rows if row[0] >= 25_130]).times == times


@pytest.mark.parametrize("seed", range(5))
def test_a_resend_is_recognised_in_any_order(seed):
    times = list(range(0, 20_000, 20))
    again = np.random.default_rng(seed).permutation(times).tolist()
    assert Live().feed(whole(times)).feed(whole(again)).release().times == times


def test_a_resend_of_records_that_had_been_late_is_recognised():
    first = [*range(10_000, 20_000, 20), *range(0, 10_000, 20)]
    live = Live().feed(whole(first)).release().feed(whole(sorted(first))).release()
    assert live.times == first


def test_a_resend_gives_only_the_records_that_had_been_lost():
    times = range(0, 20_000, 20)
    live = Live().feed(whole([ts for ts in times if not 5_000 < ts < 8_000 and ts != 12_000]))
    assert sorted(live.feed(whole(times)).release().times) == list(times)


def test_records_from_before_the_first_that_arrived_are_scored():
    live = Live().feed(whole([*range(3_000, 6_000, 20), *range(0, 3_000, 20)])).release()
    assert (sorted(live.times), live.refused) == (list(range(0, 6_000, 20)), [])


def test_a_late_record_that_lacks_a_kpi_is_not_taken_for_a_part():
    live = Live().feed(whole([ts for ts in range(0, 3_000, 20) if ts != 1_000]))
    assert live.feed(first_parts([1_000])).release().scored[-1] == (1_000, "u", 0.5, -1)


def test_a_clock_that_is_set_back_a_few_seconds_is_not_taken_for_a_resend():
    live = Live().feed(whole(range(0, 20_000, 20)))
    live.feed([(ts, "c", "u", 0.25, 7) for ts in range(10_000, 12_000, 20)])
    assert live.times[-40:] == list(range(11_200, 12_000, 20))


def test_a_clock_that_is_set_back_is_followed_though_some_of_its_times_are_new():
    rng = np.random.default_rng(0)
    before, after = ([ts + int(rng.integers(15)) for ts in range(0, 20_000, 20)] for _ in range(2))
    live = Live().feed(whole(before)).feed([(ts, "c", "u", 0.25, 7) for ts in after])
    assert len(live.refused) <= 100  # two seconds


def test_one_wrong_timestamp_costs_no_record_and_makes_nothing_wait():
    times = [0, 20, 10**11, *range(40, 200, 20)]
    live = Live().feed(whole(times))
    assert (live.times, live.refused) == (times, [])


def test_a_record_older_than_the_limit_is_refused():
    live = Live().feed(whole([60_000, 60_020, 20_000, 60_040]))
    assert (live.times, live.refused) == ([60_000, 60_020, 60_040], [(20_000, RecordStatus.LATE)])


def test_a_clock_that_is_set_back_is_followed_after_a_window_of_records():
    live = Live().feed(whole([*range(90_000, 92_000, 20), *range(0, 400, 20)]))
    assert live.times[100:] == list(range(20 * WINDOW, 400, 20))


@st.composite
def disorderly(draw):
    """Rows of two cells, some delayed, split or sent twice."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    late, split, twice = (draw(st.sampled_from([0, 0.05, 1])) for _ in range(3))
    timed = []
    for ts in range(0, draw(st.integers(20, 2_000)), 20):
        for cell, ue in [("a", "1"), ("a", "2"), ("a", HEARTBEAT), ("b", "3")]:
            parts = [(0.5, NAN), (NAN, 7)] if rng.random() < split else [(0.5, 7)]
            for part in parts * (1 + (rng.random() < twice / 5)):
                timed.append(
                    (ts + 300 * rng.random() * (rng.random() < late), (ts, cell, ue, *part))
                )
    return [row for _, row in sorted(timed, key=lambda it: it[0])]


@given(disorderly(), st.lists(st.integers(0, 10**6), max_size=6))
def test_each_record_gets_one_result_whatever_the_batches_and_restarts(rows, places):
    at_once, in_pieces = Live().feed(rows).release(), Live()
    for batch in cut(rows, places):
        in_pieces.feed(batch).restart()
    assert (in_pieces.release().scored, in_pieces.refused) == (at_once.scored, at_once.refused)
    sent = {(ts, ue) for ts, _, ue, *_ in rows if ue is not HEARTBEAT}
    assert sorted(row[:2] for row in at_once.scored) == sorted(sent)
