import pytest

from ranwatch.engine.incidents import CALM_MS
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
    return level_engine(**lines).process(records(rows)).incidents


def told(events):
    return [(event.event, event.ue) for event in events]


def test_a_run_of_anomalies_opens_one_incident_and_closes_it_after_a_calm():
    opened, closed = events_of(cell(10, {"1": (1, 3)}))
    assert told([opened, closed]) == [("open", "1"), ("close", "1")]
    assert opened.id == closed.id
    assert opened.since == T0 + 1000 < opened.ts < T0 + 2000
    assert (closed.ts, closed.reason) == (T0 + 2980 + CALM_MS, "recovered")
    assert opened.kpis[0] == Blame("level", observed=BAD, expected=0)


def test_a_blip_opens_nothing_however_large():
    assert events_of(cell(5, {"1": (1, 1.06)}, level=1000)) == []


def test_a_short_lull_does_not_split_an_incident():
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
    assert told(events_of(rows)[2:]) == [("close", "1"), ("close", None)]


def test_ues_that_suffer_together_point_to_one_cell_incident():
    events = events_of(cell(10, dict.fromkeys("123", (1, 3))))
    opened, closed = (event for event in events if event.ue is None)
    assert (events[0], events[-1]) == (opened, closed)
    assert (opened.severity, opened.ues) == ("critical", 3)
    assert [event.parent for event in events if event.ue] == [opened.id] * 6


def test_one_of_one_is_a_cell_incident_but_one_of_two_is_not():
    assert told(events_of(cell(3, {"1": (1, 3)}, ues="1"))) == [("open", None), ("open", "1")]
    assert told(events_of(cell(3, {"1": (1, 3)}, ues="12"))) == [("open", "1")]


def test_ues_that_have_left_do_not_count_as_active():
    rows = [row for row in cell(6, {"1": (4, 6)}) if row[2] == "1" or row[0] < 1000]
    assert told(events_of(rows)) == [("open", None), ("open", "1")]


def test_a_straggler_does_not_hold_the_cell_incident_open():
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
    closed = engine.drop_cells(["c"])
    assert {event.id for event in closed} == {event.id for event in opened}
    assert {event.reason for event in closed} == {"silent"}
    assert engine.incidents.open() == []


def test_an_operator_moves_the_line_overall_or_for_one_cell():
    rows = cell(3, {"1": (1, 3)}, name="a") + cell(3, {"1": (1, 3)}, name="b")
    assert events_of(rows, line=3) == []
    assert [event.cell for event in events_of(rows, cell_lines={"a": 3})] == ["b"]
    assert [event.cell for event in events_of(rows, line=3, cell_lines={"a": 1})] == ["a"]


def test_a_missing_kpi_is_blamed_as_missing():
    rows = [(*row, float("nan")) for row in cell(3, {"1": (1, 3)})]
    assert str(events_of(rows)[0].kpis[1]) == "other missing, expected 7"


def test_a_stuck_kpi_is_blamed_as_stuck():
    assert str(events_of(cell(3, {"1": (1, 3)}, level=99))[0].kpis[0]) == "level stuck at 99"
