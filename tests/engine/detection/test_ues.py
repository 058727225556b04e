import numpy as np
import pytest

from ranwatch.engine.pipeline import Engine
from ranwatch.records import Records
from tests.engine.networks import events, fitted, of_ues, pages


@pytest.fixture(scope="module")
def bundle():
    return fitted(of_ues(1800))


@pytest.fixture
def feed():
    return of_ues(600, first_second=1800, seed=1)


def lower(feed, db, rows, ues=slice(None), kpis=("rsrp", "sinr")):
    for kpi in kpis:
        feed.kpis[kpi][rows, ues] -= db


def test_idle_ues_are_healthy_and_their_zeros_are_in_no_baseline(bundle, feed):
    outcome = Engine(bundle).process(feed.records())
    assert outcome.incidents == []
    assert outcome.summaries.values[-1, 2, 1] == pytest.approx(16 * 0.8, abs=1)


def test_a_speed_test_is_no_anomaly(bundle, feed):
    feed.kpis["prbs"][100:200, 3], feed.kpis["throughput"][100:200, 3] = 270, 270
    feed.kpis["mcs"][100:200, 3] = 12
    assert Engine(bundle).process(feed.records()).scores.score.max() < 1


def test_throughput_that_is_low_for_the_prbs_is_worse(bundle, feed):
    feed.kpis["throughput"][100:200, 3] /= 20
    opened = events(bundle, feed)[0]
    assert (opened.ue, opened.kpis[0].name) == ("1-3", "throughput")


def test_a_ue_that_arrives_at_the_edge_is_no_incident_but_one_that_falls_there_is(bundle, feed):
    lower(feed, 24, slice(100, None), 7)
    opened = events(bundle, feed)[0]
    assert (opened.ue, opened.kpis[0].name) == ("1-7", "rsrp")
    assert opened.kpis[0].expected == pytest.approx(-80, abs=1)
    for values in feed.kpis.values():
        values[:100, 7] = np.nan
    assert events(bundle, feed) == []


def test_a_fall_too_small_for_one_ue_pages_when_all_share_it(bundle):
    alone, together = of_ues(600, 1800, 1), of_ues(600, 1800, 1)
    lower(alone, 7, slice(100, 200), 0)
    lower(together, 7, slice(100, 200))
    assert pages(bundle, alone) == []
    opened, closed = (event for event in events(bundle, together) if event.ue is None)
    assert (opened.kpis[0].name, opened.ts <= together.ts[110]) == ("rsrp", True)
    assert together.ts[200] < closed.ts <= together.ts[203]


def test_interference_shows_as_a_sinr_that_is_low_for_the_rsrp(bundle, feed):
    lower(feed, 7, slice(100, 200), 5, ["sinr"])
    opened = events(bundle, feed)[0]
    assert (opened.ue, opened.kpis[0].name) == ("1-5", "sinr")


def test_a_sleeping_cell_pages(bundle, feed):
    for kpi in ("prbs", "throughput", "mcs"):
        feed.kpis[kpi][100:200] = 0
    (page,) = pages(bundle, feed)
    assert (page.kpis[0].observed, page.ts <= feed.ts[110]) == (0, True)


def test_an_emptying_cell_pages(bundle, feed):
    engine, beats = Engine(bundle), 30
    engine.process(feed.records())
    ts = feed.ts[-1] + 1000 * np.arange(1, beats + 1)
    nothing = np.full((beats, len(feed.kpis)), np.nan)
    outcome = engine.process(Records(ts, ["c"] * beats, [None] * beats, nothing, ts > 0))
    assert [str(event.kpis[0]) for event in outcome.incidents] == ["active_ues 0, expected 8"]
    assert outcome.summaries.headers["ues"].tolist() == [8] + [0] * (beats - 1)


def test_a_lone_ue_that_stops_its_traffic_is_no_incident():
    busy, feed = of_ues(1800, ues=1), of_ues(600, 1800, 1, ues=1)
    busy.kpis["prbs"][:] = busy.kpis["throughput"][:] = 50
    feed.kpis["prbs"][:] = feed.kpis["throughput"][:] = 50 * (np.arange(600) < 300)[:, None]
    assert events(fitted(busy), feed) == []


def test_a_small_cell_that_is_often_idle_pages_when_it_stays_idle():
    bundle, feed = fitted(of_ues(1800, ues=3)), of_ues(600, 1800, 1, ues=3)
    assert pages(bundle, feed) == []
    feed.kpis["prbs"][100:400] = feed.kpis["throughput"][100:400] = 0
    opened, closed = events(bundle, feed)
    assert opened.ts <= feed.ts[180] and feed.ts[400] < closed.ts <= feed.ts[403]


def test_an_improvement_that_ends_is_no_fall(bundle, feed):
    lower(feed, -12, slice(100, 400))
    assert events(bundle, feed) == []


def test_jitter_around_the_whole_second_miscounts_no_ues(bundle, feed):
    rows = feed.records()
    rows.ts[:] += np.random.default_rng(0).integers(-50, 50, len(rows))
    headers = Engine(bundle).process(rows[np.argsort(rows.ts)]).summaries.headers
    assert (set(headers["ues"]), headers["ts"].tolist()) == ({8}, feed.ts[:-1].tolist())


def test_a_cells_own_rows_are_scored_at_their_own_period_among_its_ues():
    def mixed(seconds, first_second):
        feed = of_ues(seconds, first_second, ues=5)
        feed.ues[0] = None
        for values in feed.kpis.values():
            values[:, 0] = np.nan
        feed.kpis["availability"] = np.full((seconds, 5), np.nan)
        feed.kpis["availability"][::60, 0] = 100
        return feed

    feed = mixed(3000, 3600)
    feed.kpis["availability"][600:1800:60, 0] = 0
    opened, closed = events(fitted(mixed(3600, 0)), feed)
    assert (opened.since, closed.ts) == (feed.ts[600], feed.ts[1920])
