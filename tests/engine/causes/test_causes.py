import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ranwatch import excerpts
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.causes.diagnosis import round_figures
from ranwatch.engine.incidents.stage import LISTED_UES
from ranwatch.engine.pipeline import Engine
from ranwatch.simulator import Simulation, SimulationSettings
from tests.engine.networks import SECOND, events, fitted, hourly, of_ues

FAULT = slice(60, 100)
# What each cause does: dB that are added, or a factor.
ADDED = {
    "interference": {"sinr": -15, "mcs": -10},
    "coverage": {"rsrp": -20, "sinr": -20, "mcs": -14},
}
FACTORS = {
    "congestion": {"delay": 8, "buffer": 10, "prbs": 0.4, "throughput": 0.4},
    "transport": {"delay": 8},
    "no_traffic": dict.fromkeys(("mcs", "prbs", "throughput", "buffer", "delay"), 0),
    "measurement": {"rsrp": np.nan},
}


def cell(seconds, first_second=0, without=(), ues=8):
    feed, rng = of_ues(seconds, first_second, ues=ues), np.random.default_rng(first_second)
    is_busy = feed.kpis["prbs"] > 0
    feed.kpis["delay"] = rng.gamma(20, 0.5, is_busy.shape) * is_busy
    feed.kpis["buffer"] = rng.gamma(8, 500, is_busy.shape) * is_busy
    for kpi in without:
        del feed.kpis[kpi]
    return feed


def with_fault(cause, without=(), ues=8):
    """The bundle, and a feed in which the fault strikes every UE."""
    bundle, feed = fitted(cell(900, 0, without, ues)), cell(130, 900, without, ues)
    signals = [replace(it, missing_after=4) for it in bundle.manifest.signals]
    bundle = type(bundle)(
        replace(bundle.manifest, signals=signals), bundle.scorer, bundle.baselines
    )
    for kpi, values in feed.kpis.items():
        changed = values[FAULT] + ADDED.get(cause, {}).get(kpi, 0) * (values[FAULT] != 0)
        values[FAULT] = changed * FACTORS.get(cause, {}).get(kpi, 1)
    return bundle, feed


def of_cell(found):
    return [event for event in found if event.ue is None]


@pytest.mark.parametrize("cause", [*ADDED, *FACTORS])
def test_each_fault_gets_its_cause_from_the_opening_to_the_close(cause):
    opened, closed = of_cell(events(*with_fault(cause)))
    assert (opened.cause, closed.cause) == (cause, cause)


@pytest.mark.parametrize(
    ("fault", "without", "cause"),
    [
        ("interference", ["sinr"], "interference"),
        ("coverage", ["sinr", "mcs"], "coverage"),
        ("congestion", ["buffer"], "congestion"),
        ("transport", ["buffer"], "transport"),
        ("interference", ["rsrp"], "unknown"),
        ("coverage", ["rsrp"], "unknown"),
        ("congestion", ["buffer", "prbs", "throughput"], "unknown"),
    ],
)
def test_with_fewer_kpis_the_cause_is_right_or_unknown(fault, without, cause):
    closed = of_cell(events(*with_fault(fault, without)))[-1]
    assert closed.cause == cause
    assert "expected" in closed.summary


@pytest.mark.parametrize(
    ("factors", "cause"),
    [({"availability": 0.4, "users": 0.4}, "outage"), ({"k7": 3}, "unknown")],
)
def test_a_feed_of_hourly_counters_gets_causes_too(factors, cause):
    feed = hourly(2, first_day=14, seed=1)
    for kpi, factor in factors.items():
        feed.kpis[kpi][12:16] *= factor
    opened, closed = events(fitted(hourly(14)), feed)
    assert (opened.cause, closed.cause) == (cause, cause)
    assert next(iter(factors)) in closed.summary


def test_the_close_has_the_final_view():
    bundle, feed = with_fault("interference")
    feed.kpis["rsrp"][70:100] -= 25
    opened, closed = of_cell(events(bundle, feed))
    assert (opened.cause, closed.cause) == ("interference", "coverage")


def test_a_loss_of_power_names_the_rsrp():
    settings = SimulationSettings(seconds=40, cells=4, seed=5, fault_kinds="power_loss")
    engine = Engine(load_bundle(demo_bundle()))
    found = [e for batch in Simulation(settings).batches() for e in engine.process(batch).incidents]
    assert len(of_cell(found)) >= 4
    for event in of_cell(found):
        assert "rsrp" in [kpi.name for kpi in event.kpis]
        assert event.summary.startswith("Probable coverage loss: rsrp is -")


def test_an_excerpt_shows_the_time_before_during_and_after():
    bundle, feed = with_fault("coverage")
    start, end = feed.ts[FAULT.start], feed.ts[FAULT.stop]
    closes = [event for event in events(bundle, feed) if event.event == "close"]
    assert len(closes) == 9
    for event in closes:
        traces = excerpts.read(event)
        rsrp, during = traces.kpis["rsrp"], (traces.ts >= start) & (traces.ts < end)
        assert traces.ts[0] < start - 2 * SECOND and traces.ts[-1] >= end and during.sum() >= 4
        assert len(traces.ts) <= 17
        if event.ue is None:
            assert sorted(traces.ues) == feed.ues
        else:
            column = feed.kpis["rsrp"][:, feed.ues.index(event.ue)]
            np.testing.assert_allclose(rsrp.values, column[feed.ts.searchsorted(traces.ts)], 1e-6)
            assert rsrp.values[during].mean() < rsrp.low < rsrp.values[~during].mean() < rsrp.high


def test_a_large_cell_lists_some_of_its_ues_and_counts_them_all():
    closed = of_cell(events(*with_fault("coverage", ues=50)))[-1]
    assert (len(set(closed.excerpt.ues)), closed.ues) == (LISTED_UES, 50)


def test_a_checkpoint_without_tallies_loads_and_its_incidents_still_close():
    bundle, feed = with_fault("coverage")
    records, before, after = feed.records(), Engine(bundle), Engine(bundle)
    opened = before.process(records[: 8 * 80]).incidents
    state = before.snapshot()
    after.restore({name: it for name, it in state.items() if not name.startswith("notes.")})
    assert {event.cause for event in after.incidents.open()} == {"coverage"}
    closed = after.process(records[8 * 80 :]).incidents
    assert {(event.id, event.cause) for event in closed} == {(it.id, "coverage") for it in opened}


@given(st.floats(-1e18, 1e18).filter(lambda value: abs(value) > 1e-18))
def test_a_figure_has_no_more_digits_than_are_shown(value):
    [short] = round_figures(np.array([value])).tolist()
    assert short == float(f"{short:.5g}") == pytest.approx(value, rel=0.0051)


def counters(days, first_day=0, seed=0):
    feed = hourly(days, first_day, seed)
    rng, users = np.random.default_rng(seed), feed.kpis["users"]
    feed.kpis["prb_utilization"] = users * rng.lognormal(0, 0.05, users.shape)
    feed.kpis["delay"] = rng.gamma(100, 0.1, users.shape)
    return feed


@pytest.mark.parametrize(("resources", "cause"), [(0.6, "transport"), (1.9, "congestion")])
def test_a_cell_that_uses_less_of_its_resources_is_not_congested(resources, cause):
    feed = counters(2, first_day=14, seed=1)
    feed.kpis["delay"][10:14] *= 6
    feed.kpis["prb_utilization"][10:14] *= resources
    opened, closed = events(fitted(counters(14)), feed)
    assert (opened.cause, closed.cause) == (cause, cause)


def test_packet_loss_in_a_cell_with_few_calls_is_a_fault():
    def with_loss(feed):
        feed.kpis["packet_loss_rate"] = np.random.default_rng(0).gamma(9, 0.0001, (len(feed.ts), 1))
        return feed

    feed = with_loss(counters(2, first_day=14, seed=1))
    feed.kpis["packet_loss_rate"][23:27] = 0.04  # at night, with five users
    _, closed = events(fitted(with_loss(counters(14))), feed)
    assert closed.cause == "transport"
    assert "packet_loss_rate is 0.04 (expected 0.000" in closed.summary


def test_a_summary_writes_large_figures_in_full():
    bundle, feed = with_fault("congestion")
    feed.kpis["buffer"][FAULT] *= 100
    closed = of_cell(events(bundle, feed))[-1]
    assert re.search(r"buffer is \d{7,} ", closed.summary)
    assert "e+" not in closed.summary + "".join(map(str, closed.kpis))
