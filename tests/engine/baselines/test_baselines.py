import numpy as np
import pytest

from ranwatch.engine.pipeline import Engine
from tests.engine.networks import DAY, HOUR, MONDAY, events, fitted, hourly, pages


@pytest.fixture(scope="module")
def bundle():
    return fitted(hourly(14, weekend=0.2))


def later(days=14, **options):
    return hourly(days, first_day=14, seed=1, **{"weekend": 0.2} | options)


def test_healthy_days_nights_and_weekends_open_nothing(bundle):
    assert events(bundle, later(28)) == []


def test_a_weekends_load_on_a_working_day_pages(bundle):
    feed = later()
    feed.kpis["users"][33:40] *= 0.3
    (page,) = pages(bundle, feed)
    assert (page.kpis[0].name, page.since) == ("users", feed.ts[33])


def test_a_kind_of_day_that_was_never_seen_may_be_as_quiet_as_a_night():
    bundle, feed = fitted(hourly(5)), hourly(16, first_day=5, seed=1, weekend=0.0)
    assert events(bundle, feed) == []
    feed.kpis["users"][12:15] = 0
    assert len(pages(bundle, feed)) == 1


@pytest.mark.parametrize(("kpi", "factor"), [("users", 3), ("sinr", 1.5), ("drop_rate", 0.05)])
def test_a_change_for_the_better_opens_nothing(bundle, kpi, factor):
    feed = later()
    feed.kpis[kpi][100:] *= factor
    assert events(bundle, feed) == []


def test_a_kpi_that_was_constant_has_a_narrow_range(bundle):
    feed = later()
    feed.kpis["availability"][50] = 90
    (page,) = pages(bundle, feed)
    assert (str(page.kpis[0]), page.ts) == ("availability 90, expected 100", feed.ts[50])


@pytest.mark.parametrize("change", [-20, 20])
def test_an_unknown_kpi_pages_in_either_direction_and_is_learned_again_in_time(bundle, change):
    feed = later()
    feed.kpis["k7"][50:] += change
    opened, closed = events(bundle, feed)
    assert opened.kpis[0].name == "k7"
    assert 2 * DAY <= closed.ts - opened.since <= 3 * DAY


def test_the_baseline_does_not_follow_a_fault_that_lasts_for_weeks(bundle):
    feed, engine = later(28), Engine(bundle)
    feed.kpis["sinr"][24:-24] -= 10
    outcome = engine.process(feed.records())
    opened, closed = outcome.incidents
    assert (opened.since, closed.ts) == (feed.ts[24], feed.ts[-22])
    value, expected, low, high = outcome.summaries.values[-25, 1]
    assert value < low < expected < high
    assert expected == pytest.approx(18, abs=0.5)


def test_slow_drift_is_followed_but_a_slow_decline_is_not_without_limit(bundle):
    feed = later(120)
    feed.kpis["sinr"] -= np.arange(len(feed.ts))[:, None] / 24 / 8  # a dB in eight days
    (page,) = pages(bundle, feed)
    assert 6 < 18 - page.kpis[0].observed < 9


def test_time_that_has_gone_back_is_not_learned_again(bundle):
    engine, again = Engine(bundle), later()
    engine.process(later().records())
    engine.drop_cells()
    again.kpis["sinr"] += 4
    expected = engine.process(again.records()).summaries.values[-1, 1, 1]
    assert expected == pytest.approx(18, abs=0.5)


def new_cell(days=21):
    feed = later(days, weekend=1.0, hours_later=9)
    feed.cell, feed.kpis["users"], feed.kpis["sinr"] = (
        "new",
        feed.kpis["users"] / 8,
        feed.kpis["sinr"] - 6,
    )
    return feed


def test_an_unlike_new_cell_is_quiet_and_says_that_it_is_learning(bundle):
    outcome = Engine(bundle).process(new_cell().records())
    assert outcome.incidents == []
    learning = outcome.summaries.headers["learning"]
    assert learning[:48].all() and not learning[52:].any()


def test_a_learning_cell_pages_for_a_sudden_fall_and_for_a_value_far_worse_than_any(bundle):
    sudden, dead = new_cell(2), new_cell(2)
    sudden.kpis["sinr"][20:] -= 8
    dead.kpis["availability"][:] = 40
    assert [page.since for page in pages(bundle, sudden)] == [sudden.ts[20]]
    assert [page.since for page in pages(bundle, dead)] == [dead.ts[0]]


def test_what_was_learned_outlives_a_silence_a_fresh_start_and_another_model(bundle):
    first, rest = new_cell(), new_cell(23)
    rest.ts, rest.kpis = rest.ts[-48:], {name: it[-48:] for name, it in rest.kpis.items()}
    rest.kpis["sinr"] -= 6.5  # from the first record, so only a baseline can know
    engine, fresh = Engine(bundle), Engine(bundle)
    assert pages(Engine(bundle), rest) == []
    engine.process(first.records())
    fresh.detection.saved = engine.detection.learned(np.array([0]))
    other = hourly(14, seed=7)
    other.cell = "new"
    retrained = Engine(fitted(other))
    retrained.restore(engine.snapshot())
    engine.drop_cells()
    for resumed in (engine, fresh, retrained):
        (page,) = pages(resumed, rest)
        assert page.kpis[0].expected == pytest.approx(12, abs=0.5)


def test_profiles_follow_the_bundles_time_zone_through_a_clock_change():
    def load_over_expected(timezone):
        bundle = fitted(hourly(14, first_day=68), timezone)  # until Berlin's clocks go forward
        feed = hourly(1, first_day=84, seed=1, hours_later=-1)
        summaries = Engine(bundle).process(feed.records()).summaries
        assert summaries.headers["ts"][7] == MONDAY + 84 * DAY + 7 * HOUR
        value, expected = summaries.values[7, 0, :2]
        return value / expected

    assert load_over_expected("Europe/Berlin") == pytest.approx(1, abs=0.15)
    assert load_over_expected(None) > 1.2


def test_a_call_or_two_in_a_small_cell_is_no_fall_of_its_success_rate():
    def small(days, first_day):
        feed = hourly(days, first_day)
        feed.kpis["setup_attempts"] = np.round(feed.kpis["users"])
        feed.kpis["setup_success_rate"] = np.full_like(feed.kpis["users"], 100)
        return feed

    bundle, feed = fitted(small(14, 0)), small(2, 14)
    feed.kpis["setup_success_rate"][[1, 36]] = 80  # one of five at night, and ten of fifty at noon
    assert [page.ts for page in pages(bundle, feed)] == [feed.ts[36]]


def test_a_daily_export_east_of_utc_knows_its_weekends():
    def daily(days, first_day):
        feed = hourly(days, first_day, weekend=0.1)
        feed.ts, feed.kpis = feed.ts[::24] - HOUR, {k: it[12::24] for k, it in feed.kpis.items()}
        return feed

    summaries = (
        Engine(fitted(daily(70, 0), "Europe/Berlin")).process(daily(7, 70).records()).summaries
    )
    assert (summaries.values[:, 0, 1] > 30).tolist() == [True] * 5 + [False] * 2
    assert summaries.headers["ts"].tolist() == daily(7, 70).ts.tolist()
