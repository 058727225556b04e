import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.capture import open_capture
from ranwatch.errors import RanwatchError
from ranwatch.simulator import ALL_KINDS, KPIS, Simulation, SimulationSettings
from ranwatch.simulator.population import START_TS
from tests.commands import RANWATCH
from tests.simulator.runs import rows_of, table

DAY = 86_400
HOUR_MS = 3_600_000


def run_of(**options):
    return table(Simulation(SimulationSettings(**{"faults": False} | options)))


def ues_by_hour(run, cell):
    rows = (run["cell"] == cell) & ~run["heartbeat"]
    hours = (run["ts"] - run["ts"][0]) // HOUR_MS
    periods = len(np.unique(run["ts"][hours == 0]))
    return np.bincount(hours[rows], minlength=hours[-1] + 1) / periods


def people(run, rows=slice(None)):
    return [run[name][rows].tolist() for name in ("ts", "cell", "ue", "regime")]


@st.composite
def any_settings(draw):
    period = draw(st.sampled_from([10, 20, 70, 100, 1001, 7000, 60_000, HOUR_MS, 24 * HOUR_MS]))
    periods = st.none() | st.integers(8, 400).map(lambda n: f"{n * period / 1000}s")
    return SimulationSettings(
        seconds=draw(st.integers(2, 700)) * period / 1000,
        cells=draw(st.integers(1, 4)),
        ues=draw(st.integers(1, 5)),
        seed=draw(st.integers(0, 2**70)),
        period=f"{period}ms",
        fault_kinds=draw(st.sampled_from([None, "all", *ALL_KINDS])),
        start=draw(st.sampled_from([None, "2019-10-27T01:59:58", "2031-03-09"])),
        timezone=draw(st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu"])),
        drift_db=draw(st.sampled_from([0, 6])),
        **{name: draw(st.booleans()) for name in ("unlike_cells", "daily", "weekends")},
        **{f"{name}_every": draw(periods) for name in ("fault", "speed_test", "crowd")},
        **{f"{name}_after": draw(periods) for name in ("new_cell", "traffic_shift")},
    )


@settings(max_examples=60)
@given(any_settings())
def test_any_options_give_what_the_simulation_says_and_the_same_ues_with_no_faults(options):
    simulation = Simulation(options)
    run = table(simulation)
    reports = ~run["heartbeat"]
    assert (len(reports), len(set(run["ue"][reports]))) == (simulation.records, simulation.series)
    assert set(np.diff(run["ts"])) <= {0, simulation.period_ms}
    assert len(set(zip(run["ts"], run["cell"], run["ue"], strict=True))) == len(reports)
    assert np.isfinite(run["values"][reports]).all()
    labelled = [rows_of(fault, run) for fault in simulation.faults]
    assert sum(rows.sum() for rows in labelled) == np.nansum(run["label"])
    for fault, rows in zip(simulation.faults, labelled, strict=True):
        assert set(run["ue"][rows]) == set(fault.ues)
        assert set(run["fault"][rows]) == {fault.kind}
    assert people(run) == people(table(Simulation(replace(options, faults=False))))


@pytest.mark.parametrize("period", ["100ms", "2s"])
def test_a_slow_report_is_like_the_average_of_fast_ones(period):
    fast, slow = run_of(seconds=200, cells=6), run_of(seconds=600, cells=6, period=period)
    # Compare at one level of signal, since the two runs have other UEs.
    for regime in ("voice", "video", "download"):
        a, b = (
            run["values"][(run["regime"] == regime) & (abs(run["rsrp"] + 87) < 4.5)].mean(axis=0)
            for run in (fast, slow)
        )
        assert b == pytest.approx(a, rel=0.15)


def test_a_ue_varies_less_from_one_average_to_the_next_but_does_not_stick():
    def change(run):
        ue = max(set(run["ue"]), key=run["ue"].tolist().count)
        return np.diff(run["sinr"][run["ue"] == ue])

    samples = change(run_of(seconds=20, cells=1, ues=2, period="99ms"))
    averages = change(run_of(seconds=7200, cells=1, ues=2, period="1min"))
    assert 0.1 < averages.std() < samples.std() / 2


def test_unlike_cells_differ_by_type_and_are_the_same_at_a_later_start():
    def levels(**options):
        run = run_of(seconds=DAY, period="1min", ues=60, unlike_cells=True, **options)
        active = run["prbs"] > 0
        return np.array([
            [np.median(run[kpi][active & (run["cell"] == cell)]) for kpi in ("rsrp", "delay")]
            for cell in ("c1", "c2", "c3")
        ])  # fmt: skip

    macro, indoor, iot = first = levels()
    assert indoor[0] - 10 > macro[0] > iot[0] + 8
    assert indoor[1] * 1.3 < macro[1] < iot[1] / 1.3
    assert levels(start="2026-06-10", cells=5) == pytest.approx(first, abs=2.5)
    assert levels(seed=1) != pytest.approx(first, abs=2.5)


def test_a_later_start_continues_the_ues_with_other_noise():
    options = {"period": "1min", "daily": True, "crowd_every": "1d", "speed_test_every": "1h"}
    whole = run_of(seconds=2 * DAY, **options)
    later = run_of(seconds=DAY, start="2026-01-02", **options)
    rows = whole["ts"] >= START_TS + 24 * HOUR_MS
    assert people(whole, rows) == people(later)
    assert 0 < np.nanmax(abs(whole["rsrp"][rows] - later["rsrp"])) < 1.5


def test_each_type_of_cell_has_its_own_day_and_weekend():
    options = {"seconds": 4 * DAY, "period": "5min", "ues": 40, "unlike_cells": True, "daily": True}
    run = run_of(weekends=True, **options)  # from Thursday
    macro, office, iot = (ues_by_hour(run, cell).reshape(4, 24) for cell in ("c1", "c2", "c3"))
    assert macro[0, 20] > 3 * macro[0, 3]
    assert office[0, 10] > 3 * office[0, 21]
    assert iot[0, 2] > iot[0, 12]
    assert office[1, 10] > 4 * office[2, 10]
    assert ues_by_hour(run_of(**options), "c2")[2 * 24 + 10] > 4 * office[2, 10]
    hour, busy = run["ts"] // HOUR_MS % 24, (run["cell"] == "c1") & (run["regime"] == "video")
    share = [busy[(run["cell"] == "c1") & (hour == at)].mean() for at in (3, 21)]
    assert share[1] > 1.4 * share[0]


def test_the_day_moves_by_an_hour_when_the_clocks_change():
    def middle_of_day(start):
        options = {"period": "15min", "ues": 200, "unlike_cells": True, "daily": True}
        run = run_of(seconds=DAY, start=f"{start}T00:00Z", timezone="Europe/Berlin", **options)
        return np.average(np.arange(24), weights=ues_by_hour(run, "c2"))

    assert middle_of_day("2026-03-27") - middle_of_day("2026-03-30") == pytest.approx(1, abs=0.2)
    assert middle_of_day("2026-03-26") - middle_of_day("2026-03-27") == pytest.approx(0, abs=0.2)


def test_a_start_with_no_offset_is_local_time():
    run = run_of(seconds=1, start="2026-01-01T09:00", timezone="Asia/Tokyo")
    assert run["ts"][0] == START_TS


def test_a_new_cell_is_healthy_and_leaves_the_others_ues_alone():
    options = {"seconds": DAY, "period": "1min", "faults": True}
    run = run_of(new_cell_after="6h", **options)
    new = run["cell"] == "c4"
    assert run["ts"][new][0] == START_TS + 6 * HOUR_MS
    assert run["label"][~new].any() and not run["label"][new].any()
    assert people(run, ~new) == people(run_of(**options))


@pytest.mark.parametrize("period", ["20ms", "1s"])
def test_a_speed_test_takes_more_than_any_other_traffic_and_is_no_fault(period):
    run = run_of(seconds=100, period=period, speed_test_every="3min")
    testing = run["regime"] == "speed_test"
    assert 0.05 < testing.mean() < 0.2
    assert np.median(run["prbs"][testing]) > 4 * run["prbs"][~testing].max()
    assert not np.nansum(run["label"])


def test_a_crowd_comes_and_goes():
    ues = ues_by_hour(run_of(seconds=DAY, period="1min", crowd_every="1d"), "c1")
    assert ues.max() > 16 and np.median(ues) <= 8


def test_a_shift_of_traffic_lasts():
    options = {"seconds": DAY, "period": "1min"}
    plain, shifted = run_of(**options), run_of(traffic_shift_after="8h", **options)
    third = (plain["ts"] - START_TS) // (8 * HOUR_MS)
    growth = [shifted["prbs"][third == n].sum() / plain["prbs"][third == n].sum() for n in range(3)]
    assert growth[0] == 1 and min(growth[1:]) > 1.3


def test_drift_is_slow_and_as_large_as_asked():
    options = {"seconds": 20 * DAY, "period": "1h", "cells": 1}
    drift = run_of(drift_db=4, **options)["rsrp"] - run_of(**options)["rsrp"]
    assert np.ptp(drift) == pytest.approx(4, abs=0.05)
    assert abs(np.diff(drift)).max() < 0.1


@pytest.mark.parametrize("period", [20, 10_000])
@pytest.mark.parametrize("kind", ["power_loss", "transport_delay", "sleeping_cell"])
def test_a_cell_fault_changes_what_it_should_and_no_more(kind, period):
    options = SimulationSettings(3 * period, period=f"{period}ms", fault_kinds=kind)
    faulty, clean = table(Simulation(options)), table(Simulation(replace(options, faults=False)))
    assert {(fault.kind, fault.whole_cell) for fault in Simulation(options).faults} == {
        (kind, True)
    }
    rows = faulty["label"] == 1
    change = {kpi: (faulty[kpi] - clean[kpi])[rows] for kpi in KPIS}
    changed = {kpi for kpi in KPIS if change[kpi].any()}
    if kind == "power_loss":
        assert -26 <= change["rsrp"].min() <= change["rsrp"].max() <= -5
        assert faulty["prbs"][rows & (clean["prbs"] > 0)].all()
    elif kind == "transport_delay":
        assert changed == {"delay"} and change["delay"].min() >= 9.9
    else:
        assert changed == {"mcs", "buffer", "prbs", "spectral_efficiency", "bler", "delay"}
        assert not any(faulty[kpi][rows].any() for kpi in changed)


def test_rare_faults_last_minutes_to_hours_and_say_whether_they_affect_the_whole_cell():
    options = SimulationSettings(14 * DAY, 6, period="1min", fault_kinds="all", fault_every="1d")
    run, faults = table(Simulation(options)), Simulation(options).faults
    assert 80 <= len(faults) <= 84
    assert {fault.kind for fault in faults} == set(ALL_KINDS)
    minutes = [(fault.end_ts - fault.start_ts) / 60_000 for fault in faults if fault.whole_cell]
    assert 10 <= min(minutes) < 20 and 90 < max(minutes) <= 120
    assert {fault.whole_cell for fault in faults if fault.kind == "interference"} == {True, False}
    for fault in faults:
        during = (run["ts"] >= fault.start_ts) & (run["ts"] < fault.end_ts)
        active = during & (run["cell"] == fault.cell) & ~np.isin(run["regime"], ["idle", ""])
        assert run["label"][active].all() == fault.whole_cell


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_empty_cell_sends_heartbeats_that_are_read_back(tmp_path, name):
    flags = ["--seconds", "86400", "--period", "5min", "--unlike-cells", "--daily", "--no-faults"]
    subprocess.run([*RANWATCH, "simulate", "--out", tmp_path / name, *flags], check=True)
    run = run_of(seconds=DAY, period="5min", unlike_cells=True, daily=True)
    beats = run["heartbeat"]
    places = list(zip(run["ts"], run["cell"], strict=True))
    assert len(set(places)) == 3 * 288
    assert beats.any() and all(places.count(places[row]) == 1 for row in np.flatnonzero(beats))

    capture = open_capture([tmp_path / name])
    [read] = capture.batches(10**6)
    assert (capture.kpis, capture.period_ms) == (KPIS, 300_000)
    assert np.array_equal(read.heartbeat, beats)
    assert np.array_equal(read.values, run["values"], equal_nan=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "5ms"}, "--period .* from 10ms to 1d"),
        ({"period": "2d"}, "--period .* from 10ms to 1d"),
        ({"period": "20.5ms"}, "--period .* whole number"),
        ({"period": "1h"}, "Raise --seconds"),
        ({"start": "tomorrow"}, '--start "tomorrow"'),
        ({"start": "0001-01-01"}, "--start .* years"),
        ({"timezone": "Europe"}, '--timezone "Europe"'),
        ({"fault_kinds": "outage,rain"}, '"rain" is not a kind of fault'),
        ({"fault_every": "100ms"}, "--fault-every .* at least 8 periods"),
        ({"crowd_every": "often"}, '--crowd-every "often"'),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(RanwatchError, match=message):
        Simulation(SimulationSettings(**options))
