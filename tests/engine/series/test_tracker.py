from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch import limits
from ranwatch.engine.series.tracker import RecordStatus, Tracker
from tests.engine.building import GAP_MS, HEARTBEAT, MEDIANS, SCALING, WINDOW, cut, records, streams

NAN = float("nan")


def new_tracker():
    return Tracker(WINDOW, GAP_MS, SCALING)


def push(rows, tracker=None):
    """The statuses, and each accepted record's window in the user's units, less its padding."""
    tracked = (tracker or new_tracker()).push(records(rows))
    inputs = tracked.windows.inputs(slice(None))
    windows = (inputs["window"] + MEDIANS).round(2)
    kept = [window[-int(n) :].tolist() for window, n in zip(windows, inputs["filled"], strict=True)]
    return [RecordStatus(status) for status in tracked.status], kept


def levels(window):
    return [row[0] for row in window]


def one_ue(times):
    return [(ts, "c", "u", index) for index, ts in enumerate(times)]


def by_the_book(rows):
    """The documented rules, a record at a time, for one series."""
    window, last_ts, last_value, lacked = [], None, None, 0
    for ts, _, _, level, other in rows:
        if last_ts is not None and ts <= last_ts:
            continue
        if last_ts is None or not 0 < ts - last_ts <= GAP_MS:
            window, last_value, lacked = [], None, 0
        last_ts = ts
        last_value, lacked = (other, 0) if abs(other) < 1e38 else (last_value, lacked + 1)
        held = MEDIANS[1] if last_value is None or lacked >= WINDOW else last_value
        window = [*window, [level, held]][-WINDOW:]
        yield window


@given(streams(), st.lists(st.integers(0, 10**6), max_size=8))
def test_windows_follow_the_rules_however_the_stream_is_cut(stream, places):
    stream = [row for row in stream if row[1:3] == stream[0][1:3] and row[2] is not HEARTBEAT]
    tracker = new_tracker()
    windows = [window for batch in cut(stream, places) for window in push(batch, tracker)[1]]
    assert windows == list(by_the_book(stream))


def test_each_cell_and_ue_has_a_window_of_its_own():
    rows = [(0, "a", "1", 1), (0, "b", "1", 2), (0, "a", None, 3), (20, "a", "1", 4)]
    assert list(map(levels, push(rows)[1])) == [[1], [2], [3], [1, 4]]


def test_a_filling_window_is_padded_with_its_oldest_record():
    windows = new_tracker().push(records([(0, "c", "u", 5), (20, "c", "u", 6)])).windows
    assert windows.inputs(slice(None))["window"][1, :, 0].round(2).tolist() == [5, 5, 5, 6]


def test_only_a_step_past_the_gap_limit_starts_a_new_window():
    _, windows = push(one_ue([0, GAP_MS, 2 * GAP_MS + 1]))
    assert list(map(levels, windows)) == [[0], [0, 1], [2]]


def test_late_and_repeated_records_are_refused_and_leave_the_window_alone():
    statuses, windows = push(one_ue([0, 40, 20, 40, 60]))
    assert statuses[2:4] == [RecordStatus.LATE, RecordStatus.REPEATED]
    assert levels(windows[-1]) == [0, 1, 4]


def test_coarse_timestamps_never_give_two_results_for_one_time():
    statuses, _ = push(one_ue([0] * 50 + [1000] * 50))
    assert statuses.count(RecordStatus.ACCEPTED) == 2


def test_a_missing_value_holds_while_it_is_in_the_window_and_then_takes_the_median():
    rows = [(20 * i, "c", "u", 0, other) for i, other in enumerate([NAN, 3, NAN, NAN, NAN, NAN])]
    assert [window[-1][1] for window in push(rows)[1]] == [7, 3, 3, 3, 3, 7]
    assert new_tracker().push(records(rows)).windows.missing[:, 1].tolist() == [1, 0, 1, 2, 3, 4]


def live_after(rows):
    tracker = new_tracker()
    tracker.push(records(rows))
    tracker.sweep()
    return {ue for *_, ue in tracker.series.by_name}


def reporting(ue, start, end):
    return [(ts, "c", ue, 0) for ts in range(start, end, 100)]


@pytest.mark.parametrize("other", ["stays", HEARTBEAT])
def test_a_series_is_dropped_by_its_cells_own_time(other):
    assert "left" in live_after([(0, "c", "left", 0), *reporting(other, 0, 9_000)])
    assert "left" not in live_after([(0, "c", "left", 0), *reporting(other, 0, 11_000)])


def test_another_cells_time_drops_nothing():
    assert "quiet" in live_after([(0, "other", "quiet", 0), *reporting("u", 0, 60_000)])


def test_a_wrong_clock_in_one_ue_silences_no_other():
    assert "u" in live_after([*reporting("u", 0, 500), *reporting("wrong", 10**10, 10**10 + 500)])


def test_one_wrong_timestamp_does_not_move_the_cells_time():
    rows = [*reporting("u", 0, 500), (10**10, "c", "wild", 0), (500, "c", "u", 0)]
    start, end = new_tracker(), new_tracker()
    start.push(records(rows[:1]))
    end.push(records(rows))
    assert end.clocks.state["elapsed"][0] - start.clocks.state["elapsed"][0] == 500


def test_series_still_expire_after_the_cells_clock_is_set_back():
    assert live_after([*reporting("old", 10**9, 10**9 + 500), *reporting("new", 0, 25_000)]) == {
        "new"
    }


def test_a_churn_of_ues_reuses_the_same_room():
    tracker = new_tracker()
    for second in range(300):
        tracker.push(records([(1000 * second + i, "c", f"{second}-{i}", 0) for i in range(100)]))
    assert len(tracker.series.names) < 3000


def test_records_past_a_limit_are_refused_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr(limits, "SERIES", 2)
    monkeypatch.setattr(limits, "CELLS", 2)
    names = [("a", "1"), ("b", "1"), ("a", "2"), ("c", "1"), ("a", "x" * 257), ("a", "1")]
    statuses, _ = push([(ts, *name, 0) for ts, name in enumerate(names)])
    assert statuses[2:] == [
        RecordStatus.TOO_MANY_SERIES,
        RecordStatus.TOO_MANY_CELLS,
        RecordStatus.ID_TOO_LONG,
        RecordStatus.ACCEPTED,
    ]


def test_the_limits_count_the_live_series_and_cells_of_each_partition_alone(monkeypatch):
    monkeypatch.setattr(limits, "SERIES", 1)
    monkeypatch.setattr(limits, "CELLS", 1)
    tracker = new_tracker()
    batch = records([(0, "a", "1", 0), (0, "b", "1", 0), (0, "c", "1", 0)])
    status = tracker.push(batch, tracker.place(batch, [0, 1, 1])).status
    assert status.tolist() == [0, 0, RecordStatus.TOO_MANY_CELLS]
    tracker.drop_cells(tracker.cells_in(1))
    assert tracker.place(batch[1:], [0, 1]).status.tolist() == [RecordStatus.TOO_MANY_CELLS, 0]


def test_the_largest_values_stay_finite():
    windows = new_tracker().push(records([(0, "c", "u", 3e38, -3e38)])).windows
    assert np.isfinite(windows.tape).all()


def test_records_with_another_number_of_kpis_are_refused():
    batch = records([(0, "c", "u", 1)])
    with pytest.raises(ValueError, match="4 KPIs, not 2"):
        new_tracker().push(replace(batch, values=np.zeros((1, 4))))


def test_a_dropped_cell_takes_with_it_the_series_that_were_only_placed():
    tracker = new_tracker()
    tracker.place(records([(0, "a", "1", 0), (0, "b", "1", 0)]))
    tracker.drop_cells(tracker.cells_in(0)[:1])
    assert list(tracker.series.by_name) == [(0, "b", "1")]
