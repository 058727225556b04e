import numpy as np
import pytest

from ranwatch.events import Blame
from tests.engine.building import HEARTBEAT, T0, level_engine, records

NORMAL, BAD = 0.2, 2.0


def cell(seconds, faults, ues=("1", "2", "3", "4"), level=BAD, name="c"):
    """`faults` maps a UE to the span, in seconds, in which its score is `level`."""

    def score(ue, ts):
        start, end = faults.get(ue, (0, 0))
        return level if start * 1000 <= ts < end * 1000 else NORMAL

    return [(ts, name, ue, score(ue, ts)) for ts in range(0, seconds * 1000, 20) for ue in ues]


def events_of(rows, **lines):
    return level_engine(**lines).receive(records(rows)).outcome.incidents


def told(events):
    return [(event.event, event.ue) for event in events]


def test_a_run_of_anomalies_opens_one_incident_and_closes_it_after_a_calm():
    opened, closed = events_of(cell(10, {"1": (1, 3)}))
    assert told([opened, closed]) == [("open", "1"), ("close", "1")]
    assert opened.id == closed.id
    assert opened.since == T0 + 1000 < opened.ts < T0 + 2000
    assert (closed.ts, closed.reason) == (T0 + 5680, "recovered")
    assert opened.kpis[0] == Blame("level", observed=BAD, expected=0)


def test_a_short_spike_opens_nothing_however_large():
    assert events_of(cell(5, {"1": (1, 1.06)}, level=1000)) == []


def test_a_short_recovery_does_not_split_an_incident():
    rows = [
        (ts, c, ue, NORMAL if 3000 <= ts < 5000 else v) for ts, c, ue, v in cell(12, {"1": (1, 7)})
    ]
    assert told(events_of(rows)) == [("open", "1"), ("close", "1")]


@pytest.mark.parametrize(("level", "severity"), [(2, "minor"), (4, "major")])
def test_severity_follows_the_score(level, severity):
    assert events_of(cell(3, {"1": (1, 3)}, level=level))[0].severity == severity


def test_a_series_that_falls_silent_closes_its_incident_and_says_so():
    rows = [row for row in cell(15, {"1": (1, 15)}) if row[2] != "1" or row[0] <= 3000]
    closed = events_of(rows)[-1]
    assert (closed.event, closed.reason, closed.ts) == ("close", "silent", T0 + 13_000)


def test_heartbeats_close_the_incident_of_an_emptied_cell():
    rows = cell(2, {"1": (1, 2)}, ues=["1"]) + [(s * 1000, "c", HEARTBEAT, 0) for s in range(2, 15)]
    closings = {(event.event, event.ue, event.reason) for event in events_of(rows)[2:]}
    assert closings == {("close", "1", "silent"), ("close", None, "silent")}


def test_ues_that_are_affected_together_point_to_one_cell_incident():
    events = events_of(cell(10, dict.fromkeys("123", (1, 3))))
    opened, closed = (event for event in events if event.ue is None)
    assert events[0] == opened
    assert closed.ts <= T0 + 6000
    assert (opened.severity, opened.ues) == ("critical", 3)
    assert [event.parent for event in events if event.ue] == [opened.id] * 6


def test_one_of_one_is_a_cell_incident_but_one_of_two_is_not():
    assert told(events_of(cell(3, {"1": (1, 3)}, ues="1"))) == [("open", None), ("open", "1")]
    assert told(events_of(cell(3, {"1": (1, 3)}, ues="12"))) == [("open", "1")]


def test_ues_that_have_left_do_not_count_as_active():
    rows = [row for row in cell(6, {"1": (4, 6)}) if row[2] == "1" or row[0] < 1000]
    assert told(events_of(rows)) == [("open", None), ("open", "1")]


def test_one_affected_ue_does_not_hold_the_cell_incident_open():
    events = events_of(cell(10, {**dict.fromkeys("123", (1, 3)), "4": (1, 10)}))
    assert ("close", None) in told(events)
    assert ("close", "4") not in told(events)


def test_a_cells_own_series_gives_one_cell_incident():
    assert told(events_of(cell(10, {None: (1, 3)}, ues=[None]))) == [
        ("open", None),
        ("close", None),
    ]


def test_dropping_a_cell_closes_all_that_is_open():
    engine = level_engine()
    opened = engine.process(records(cell(3, dict.fromkeys("123", (1, 3))))).incidents
    closed = engine.drop_cells(["c"]).incidents
    assert {event.id for event in closed} == {event.id for event in opened}
    assert {event.reason for event in closed} == {"silent"}
    assert engine.incidents.open() == []


def test_an_operator_moves_the_threshold_overall_or_for_one_cell():
    rows = cell(3, {"1": (1, 3)}, name="a") + cell(3, {"1": (1, 3)}, name="b")
    assert events_of(rows, line=3) == []
    assert [event.cell for event in events_of(rows, cell_lines={"a": 3})] == ["b"]
    assert [event.cell for event in events_of(rows, line=3, cell_lines={"a": 1})] == ["a"]


def test_a_missing_kpi_is_blamed_as_missing():
    rows = [(*row, float("nan")) for row in cell(3, {"1": (1, 3)})]
    assert str(events_of(rows)[0].kpis[1]) == "other missing, expected 7"


def test_a_stuck_kpi_is_blamed_as_stuck():
    assert str(events_of(cell(3, {"1": (1, 3)}, level=99))[0].kpis[0]) == "level stuck at 99"


PERIODS = [10, 20, 250, 1000, 60_000, 900_000, 3_600_000, 86_400_000]


def series(period_ms, levels, ues=(None,)):
    return [(i * period_ms, "c", ue, level) for i, level in enumerate(levels) for ue in ues]


@pytest.mark.parametrize("ues", [[None], "123"])
@pytest.mark.parametrize("period_ms", PERIODS)
def test_at_any_period_a_moderate_fault_that_lasts_pages_and_closes_in_time(period_ms, ues):
    rows = series(period_ms, [NORMAL] * 10 + [1.2] * 200 + [NORMAL] * 400, ues)
    opened, closed = (event for event in events_of(rows, period_ms=period_ms) if event.ue is None)
    assert opened.since == T0 + 10 * period_ms
    assert 0 < closed.ts - (T0 + 210 * period_ms) <= max(3000, 3 * period_ms)
    assert closed.reason == "recovered"


def test_one_severe_hourly_record_pages_and_one_moderate_does_not():
    def pages(level):
        return events_of(series(3_600_000, [NORMAL, level, NORMAL]), period_ms=3_600_000)

    assert (pages(2.5)[0].ts, pages(1.5)) == (T0 + 3_600_000, [])


@pytest.mark.parametrize("ues", [[None], "123"])
@pytest.mark.parametrize("period_ms", [1000, 60_000, 3_600_000])
def test_a_feed_far_slower_than_the_model_opens_and_closes_incidents(period_ms, ues):
    rows = series(period_ms, [NORMAL] * 10 + [BAD] * 20 + [NORMAL] * 10, ues)
    opened, closed = (event for event in events_of(rows) if event.ue is None)
    assert opened.since == T0 + 10 * period_ms
    assert (closed.reason, closed.ts <= T0 + 33 * period_ms) == ("recovered", True)


@pytest.mark.parametrize(
    ("ues", "level", "seconds", "severity"),
    [
        ("1", 1.1, 9, "minor"),
        ("123", 1.1, 9, "major"),
        ("123", 2, 9, "critical"),
        ("123", 1.1, 1000, "critical"),
    ],
)
def test_a_cells_severity_follows_the_depth_the_duration_and_the_ues(ues, level, seconds, severity):
    rows = series(500, [level] * 2 * seconds + [NORMAL] * 10, ues)
    closed = [event for event in events_of(rows, period_ms=500) if event.ue is None][-1]
    assert (closed.event, closed.severity) == ("close", severity)


def test_a_fault_that_comes_and_goes_pages_three_times_and_no_more():
    rows = series(100, ([BAD] * 30 + [NORMAL] * 100) * 10 + [NORMAL] * 400, "1")
    assert told(events_of(rows, period_ms=100)).count(("close", None)) == 3


def silence(ues, gaps_s, heartbeats=False):
    rows, start = [], 0
    for gap in [*gaps_s, 0]:
        rows += [(start + ts, *rest) for ts, *rest in series(1000, [NORMAL] * 10, ues)]
        rows += [(start + 9000, "c", HEARTBEAT, 0)] * heartbeats
        start += 9000 + 1000 * gap
    return rows


def test_a_cell_that_stops_reporting_has_an_outage_until_it_returns():
    opened, closed = events_of(silence("12", [100]), period_ms=1000)
    assert (opened.since, opened.ts, closed.ts) == (T0 + 10_000, T0 + 69_000, T0 + 109_000)
    assert (opened.severity, opened.ues, closed.reason) == ("critical", 2, "recovered")
    assert opened.kpis == [Blame("reports", None, 2)]
    assert events_of(silence("12", [50]), period_ms=1000) == []


def test_the_wall_clock_gives_the_outage_and_the_results_that_a_file_gives():
    rows = silence("12", [100])
    in_file = level_engine(1000).process(records(rows))
    engine = level_engine(1000)
    engine.process(records(rows[:20]))
    events = [
        e for ms in (61_000, 90_000) for e in engine.handle_silence(np.array([0]), ms).incidents
    ]
    after = engine.process(records(rows[20:]))
    assert events + after.incidents == in_file.incidents != []
    assert after.scores.score.tolist() == in_file.scores.score[20:].tolist()


def test_a_cell_whose_last_ue_has_left_has_no_outage_unless_it_sends_heartbeats():
    assert events_of(silence("1", [100]), period_ms=1000) == []
    assert len(events_of(silence("1", [100], heartbeats=True), period_ms=1000)) == 2


def test_a_cell_that_is_often_silent_pages_only_for_a_far_longer_silence():
    events = events_of(silence("12", [100] * 8 + [1000]), period_ms=1000)
    lengths = [(e.ts - e.since) // 1000 for e in events if e.event == "close"]
    assert lengths == [99, 99, 99, 999]


@pytest.mark.parametrize("wild_ms", [600_000, 10**12])
def test_one_ue_with_a_wrong_clock_causes_no_outage(wild_ms):
    rows = series(1000, [NORMAL] * 100, "123")
    rows = [(ts + wild_ms * (ue == "2" and ts > 50_000), c, ue, v) for ts, c, ue, v in rows]
    assert events_of(rows, period_ms=1000) == []


def test_a_cell_that_stops_long_before_the_capture_ends_has_an_outage():
    rows = [(ts, name, None, NORMAL) for ts in range(0, 200_000, 1000) for name in "ab"]
    engine = level_engine(1000)
    engine.process(records([row for row in rows if row[1] == "a" or row[0] < 100_000]))
    assert [(e.event, e.cell, e.since - T0) for e in engine.finish()] == [
        ("open", "b", 100_000),
        ("close", "b", 100_000),
    ]


def test_a_second_replay_of_a_capture_gets_ids_of_its_own():
    once = cell(70, {"1": (60, 62)})
    opened = [event for event in events_of(once + once) if event.event == "open"]
    assert len({event.id for event in opened}) == len(opened) == 2


def test_a_collector_that_sends_20_s_again_opens_no_second_incident():
    rows = cell(60, {"1": (30, 45)})
    resent = [row for row in rows if row[0] < 40_000] + [row for row in rows if row[0] >= 20_000]
    assert events_of(resent) == events_of(rows) != []


def test_a_short_replay_after_a_silence_gets_ids_of_its_own():
    engine, rows = level_engine(), records(cell(8, {"1": (1, 3)}))
    first = engine.process(rows).incidents
    engine.handle_silence(np.array([0]), 61_000)
    second = [event for event in engine.process(rows).incidents if event.ue]
    assert told(first) == told(second) == [("open", "1"), ("close", "1")]
    assert first[0].id != second[0].id
