import csv
import hashlib
import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.errors import RanwatchError
from ranwatch.simulator import KINDS, KPIS, Simulation, SimulationSettings
from ranwatch.simulator.population import START_TS
from ranwatch.simulator.writing import write_capture
from tests.commands import RANWATCH
from tests.simulator.runs import rows_of, table

LONG = SimulationSettings(seconds=400, seed=7)


@pytest.fixture(scope="module")
def faulty():
    return table(Simulation(LONG))


@pytest.fixture(scope="module")
def clean():
    """The same UEs, fading and noise as `faulty`."""
    return table(Simulation(replace(LONG, faults=False)))


@settings(max_examples=15)
@given(st.integers(1, 100), st.integers(1, 3), st.integers(1, 5), st.integers(0, 2**70))
def test_any_simulation_is_as_large_as_it_says_in_time_order(seconds, cells, ues, seed):
    simulation = Simulation(SimulationSettings(seconds, cells, ues, seed))
    run = table(simulation)
    assert (len(run["ts"]), len(set(run["ue"]))) == (simulation.records, simulation.series)
    assert (np.diff(run["ts"]) >= 0).all()
    assert np.isfinite(run["values"]).all()
    assert sum(rows_of(fault, run).sum() for fault in simulation.faults) == run["label"].sum()


def test_a_seed_repeats_in_batches_of_any_size_and_another_differs():
    simulation = Simulation(SimulationSettings(seconds=20))
    values = table(simulation)["values"]
    assert max(map(len, simulation.batches(1000))) == 1000
    assert np.array_equal(np.vstack([b.values for b in simulation.batches(1000)]), values)
    other = table(Simulation(SimulationSettings(seconds=20, seed=1)))["values"]
    assert not np.array_equal(other[:1000], values[:1000])


def test_a_year_of_many_ues_is_made_only_as_it_is_read():
    simulation = Simulation(SimulationSettings(seconds=3e7, cells=200, ues=200))
    assert set(next(simulation.batches()).ts) == {START_TS}


def test_too_many_ues_are_refused():
    with pytest.raises(RanwatchError, match="Lower --cells or --ues"):
        Simulation(SimulationSettings(cells=1000, ues=1000))


def test_the_kpis_follow_each_other_as_in_a_link(clean):
    def correlation(a, b, rows):
        return np.corrcoef(clean[a][rows], clean[b][rows])[0, 1]

    sending, video = clean["prbs"] > 0, clean["regime"] == "video"
    assert correlation("rsrp", "sinr", sending) > 0.95
    assert correlation("sinr", "cqi", sending) > 0.9
    assert correlation("cqi", "mcs", sending) > 0.99
    assert correlation("spectral_efficiency", "prbs", video) < -0.5
    assert correlation("buffer", "delay", video) > 0.3
    assert 0.02 < clean["bler"][sending].mean() < 0.12  # link adaptation aims under 10%


def test_regimes_differ_and_an_idle_ue_reports_no_traffic(clean):
    for kpi in ("mcs", "buffer", "prbs", "spectral_efficiency", "bler", "delay"):
        assert not clean[kpi][clean["regime"] == "idle"].any()
    voice, video, download = (
        np.median(clean["buffer"][clean["regime"] == name])
        for name in ("voice", "video", "download")
    )
    assert 0 < 25 * voice < 5 * video < download


def test_ues_come_and_go(clean):
    first, last = (set(clean["ue"][clean["ts"] == ts]) for ts in clean["ts"][[0, -1]])
    assert len(first) == 24
    assert last and first.isdisjoint(last)


@pytest.mark.parametrize("ues", [1, 8])
def test_every_seed_opens_with_a_strong_fault(ues):
    for seed in range(50):
        fault = Simulation(SimulationSettings(seconds=20, ues=ues, seed=seed)).faults[0]
        assert 5000 <= fault.start_ts - START_TS <= 10_000
        assert fault.strength == 1


def test_the_list_of_faults_matches_the_labels(faulty, clean):
    faults = Simulation(LONG).faults
    assert {fault.kind for fault in faults} == set(KINDS)
    assert min(fault.strength for fault in faults) < 0.15
    assert not clean["label"].any()
    for fault in faults:
        rows = rows_of(fault, faulty)
        assert set(faulty["fault"][rows]) == {fault.kind}
        assert set(faulty["ue"][rows]) == set(fault.ues)
        assert faulty["ts"][rows][[0, -1]].tolist() == [fault.start_ts, fault.end_ts - 20]


@pytest.mark.parametrize(
    ("kind", "kpi", "least"),
    [
        ("interference", "sinr", -2.5),  # a UE near the mast is bounded by distortion, not noise
        ("coverage_hole", "rsrp", -9),
        ("outage", "rsrp", -14),
        ("congestion", "delay", 10),
    ],
)
def test_a_fault_is_in_every_row_that_it_labels(faulty, clean, kind, kpi, least):
    rows = faulty["fault"] == kind
    assert ((faulty[kpi][rows] - clean[kpi][rows]) / least).min() >= 1


def test_a_stuck_counter_holds_a_kpi_that_would_have_moved(faulty, clean):
    stuck = [fault for fault in Simulation(LONG).faults if fault.kind == "stuck_counter"]
    assert stuck
    for fault in stuck:
        rows, [kpi] = rows_of(fault, faulty), fault.kpis
        assert np.ptp(faulty[kpi][rows]) == 0
        assert np.ptp(clean[kpi][rows]) >= 3


def test_a_fault_leaves_the_radio_of_other_rows_alone(faulty, clean):
    rows = faulty["label"] == 0
    for kpi in ("rsrp", "rsrq", "rssi", "sinr"):
        assert np.array_equal(faulty[kpi][rows], clean[kpi][rows])


def simulate(out):
    command = [*RANWATCH, "simulate", "--out", out, "--seconds", "10"]
    return subprocess.run(command, capture_output=True, text=True)


def test_both_formats_hold_the_simulated_values(tmp_path):
    run = table(Simulation(SimulationSettings(seconds=10)))
    assert f"{len(run['ts']):,} records" in simulate(tmp_path / "a.csv").stdout
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert list(rows[0]) == ["ts", "cell", "ue", "label", "fault", "regime", *KPIS]
    assert [[float(row[kpi]) for kpi in KPIS] for row in rows] == run["values"].tolist()
    assert {(row["label"], row["fault"]) for row in rows} == {("0", ""), ("1", "interference")}

    simulate(tmp_path / "a.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [[line["kpis"][kpi] for kpi in KPIS] for line in lines] == run["values"].tolist()
    assert [line["ue"] for line in lines] == run["ue"].tolist()


def test_an_unknown_format_is_refused_and_writes_nothing(tmp_path):
    assert "End it in .csv or .jsonl" in simulate(tmp_path / "a.xlsx").stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "name", "digest"),
    [
        ((120, 3, 8, 0), "a.csv", "27cf67ddcf951d1f"),
        ((400, 1, 1, 3), "a.jsonl", "23220f43ed71a66e"),
        ((210, 5, 3, 2**65), "a.csv", "18dab5d49a77d6d6"),
        ((30, 2, 8, 1, False), "a.jsonl", "1e3bf575139dff9f"),
    ],
)
def test_the_default_network_gives_the_bytes_of_release_0_1_0(tmp_path, arguments, name, digest):
    list(write_capture(Simulation(SimulationSettings(*arguments)), tmp_path / name))
    assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()[:16] == digest
