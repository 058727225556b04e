import shutil
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from msgspec import structs

from ranwatch.bundle.store import MANIFEST, demo_bundle, load_bundle, read_files, write_bundle
from ranwatch.cli import build
from ranwatch.comparison.episodes import Episode, KnownFault, Matching, delays, unexplained
from ranwatch.comparison.labels import labelled_faults
from ranwatch.comparison.planting import Planting
from ranwatch.comparison.trial import Conditions, against_planted
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import RanwatchError
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.simulator.writing import write_capture
from ranwatch.tools.retrain import gate
from ranwatch.worker.baselines import encode
from tests.tools.retrain.feeds import Sampler, steady
from tests.worker.rig import flags


def simulation(**settings):
    return Simulation(SimulationSettings(**{"seconds": 45, "cells": 2, "ues": 3} | settings))


def run(capsys, *arguments):
    capsys.readouterr()
    build()(list(map(str, arguments)), standalone_mode=False)
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def deaf(tmp_path):
    manifest, files = read_files(demo_bundle())
    del files[MANIFEST]
    scoring = structs.replace(manifest.scoring, threshold=1e6)
    signals = [structs.replace(it, stuck_after=None, pages=False) for it in manifest.signals]
    folder = tmp_path / "<b>deaf"
    write_bundle(folder, structs.replace(manifest, scoring=scoring, signals=signals), files)
    return folder


def episode(since, opened, closed, ue=None, cell="c"):
    return Episode(cell, ue, since, opened, closed, None)


def test_a_fault_is_found_by_an_incident_that_opens_while_it_lasts():
    faults = [KnownFault("c", frozenset("u"), start, start + 10) for start in (100, 200, 300, 400)]
    found = [
        episode(103, 105, 120, "u"),
        episode(101, 107, 120),
        always_open := episode(150, 151, 250),
        another_ue := episode(301, 302, 320, "v"),
        another_cell := episode(301, 302, 320, cell="d"),
        episode(409, 415, 420),  # too late, but not false
    ]
    np.testing.assert_equal(delays(faults, found), [5, np.nan, np.nan, np.nan])
    assert unexplained(found, faults) == [always_open, another_ue, another_cell]


def test_incidents_match_if_they_overlap_in_the_same_cell_and_ue():
    first = [episode(0, 1, 10), episode(20, 21, 30), episode(40, 41, 50, "u")]
    second = [episode(2, 3, 4), episode(6, 7, 12), episode(40, 41, 50)]
    assert Matching.of(first, second) == Matching([(first[0], second[0])], first[1:], second[2:])


def test_labels_give_the_simulators_own_faults():
    source = simulation()
    found = labelled_faults(source.batches(500), source.period_ms)
    assert (
        [(it.cell, it.start, it.ues) for it in found]
        == [(it.cell, it.start_ts, set(it.ues)) for it in source.faults]
        != []
    )


def test_planted_faults_are_for_the_worse_and_do_not_depend_on_the_batches():
    source, manifest = simulation(seconds=130, faults=False), load_bundle(demo_bundle()).manifest
    clean = np.concatenate([it.values for it in source.batches()])
    ts = np.concatenate([it.ts for it in source.batches()])
    runs = []
    for size in (333, 16_384):
        planting = Planting(manifest, 20, seed=1)
        values = np.concatenate([it.values for it in planting.planted(source.batches(size))])
        runs.append((sorted(planting.faults(), key=lambda it: it.start), values.tolist()))
    assert runs[0] == runs[1] and len(runs[0][0]) >= 5
    change = dict(zip(KPIS, (values - clean).T, strict=True))
    assert (
        all(change[kpi].max() == 0 for kpi in ("sinr", "rsrp", "cqi")) and not change["prbs"].any()
    )
    assert change["bler"].min() == change["delay"].min() == 0
    for fault in runs[0][0]:
        assert (values != clean)[ts == fault.start].any()


@pytest.mark.parametrize("period", [10, 1000, 60_000, 900_000, 86_400_000])
def test_a_planted_fault_lasts_long_enough_for_a_score_of_1_to_open_an_incident(period):
    records = steady(range(10_000 if period == 10 else 300), period, ["a"], [None])
    records = replace(records, values=np.tile(records.values[:, :1] + 1, len(KPIS)))
    planting = Planting(load_bundle(demo_bundle()).manifest, period, seed=0)
    [planted] = planting.planted([records])
    changed = (planted.values != records.values).any(axis=1)
    longest = max(len(list(run)) for is_changed, run in groupby(changed) if is_changed)
    assert longest >= max(2, 2 + 1.2 * np.log(3_600_000 / period))


def test_faults_are_planted_in_the_rate_of_a_counter():
    source, bundle = simulation(cells=1, faults=False), load_bundle(demo_bundle())
    counting = replace(bundle, manifest=structs.replace(bundle.manifest, counters=["delay"]))
    [records] = source.batches()
    totals, column = replace(records, values=records.values.copy()), KPIS.index("delay")
    for ue in set(records.ue):
        rows = np.flatnonzero(np.array(records.ue) == ue)
        totals.values[rows, column] = records.values[rows, column].cumsum()
    [of_rates] = against_planted([bundle], lambda: [records], 20, Conditions())
    [of_totals] = against_planted([counting], lambda: [totals], 20, Conditions())
    assert of_totals.found == of_rates.found > 0 and of_totals.false_pages == of_rates.false_pages


def test_compare_shows_what_only_one_model_finds_with_labels_or_without(tmp_path, deaf, capsys):
    source, capture, report = simulation(), tmp_path / "capture.csv", tmp_path / "report.html"
    list(write_capture(source, capture))
    capture.write_text(capture.read_text().replace(",c1,", ",<i>c1\x1b,"))
    models = "--model", demo_bundle(), "--model", deaf
    said = run(capsys, "compare", capture, *models, "--label", "label", "--report", report)
    count = len(source.faults)
    assert f"labelled faults found {count} of {count} 0 of {count}" in said
    assert "false pages 0 0" in said and "Found only by A, pages (UTC):" in said
    assert said[-1] == f"B is worse than A: it finds fewer faults (0 against {count})."
    page = report.read_text()
    assert "&lt;i&gt;c1" in page and "<b>deaf" not in page and "\x1b" not in page + "".join(said)
    assert page.count("<td>missed</td>") == count

    same = run(capsys, "compare", capture, *models[:2], *models[:2])
    [found] = [line.split()[3:] for line in same if line.startswith("planted faults found")]
    assert found[:3] == found[3:] and int(found[0]) > 0
    assert same[-1].startswith("B is no worse") and same[-4].endswith(" 0 0")
    with pytest.raises(RanwatchError, match="--model twice"):
        run(capsys, "compare", capture, *models[:2])


def test_score_and_compare_start_from_what_a_worker_has_learned(rig, capsys):
    source, capture = simulation(seconds=20, cells=1, faults=False), rig.folder / "capture.csv"
    list(write_capture(source, capture))
    place = [*flags(**rig.place), "--learned-baselines"]
    score = "score", capture, "--model", rig.model, "--incidents", rig.folder / "incidents"
    with pytest.raises(RanwatchError, match="holds no baselines"):
        run(capsys, *score, *place)

    engine = Engine(load_bundle(rig.model))  # of a cell whose SINR used to be far better
    for records in source.batches():
        engine.process(records)
    engine.detection.learn_all(np.arange(1))
    engine.detection.memory.baselines["established"] = True
    sinr = engine.detection.memory.baselines[0, :, KPIS.index("sinr")]
    sinr["centre"] -= 100  # a higher level is worse
    sinr["anchor"] = sinr["centre"]
    [cell] = engine.detection.learned(np.arange(1)).values()
    rig.sender.send(rig.kafka.baselines_topic, [f"{rig.name}/{rig.kafka.topic}/c1"], [encode(cell)])
    rig.sender.flush()
    for learned in ([], place):
        run(capsys, *score, "--out", rig.folder / "out", *learned)
        assert ('"sinr"' in (rig.folder / "incidents").read_text()) == bool(learned)
    other = shutil.copytree(rig.model, rig.folder / "other")
    said = run(capsys, "compare", capture, "--model", rig.model, "--model", other, *place)
    assert "false pages 1 1" in said


def test_the_gate_sees_bad_baselines_in_a_bundle_although_the_workers_have_their_own():
    live, sampler = load_bundle(demo_bundle()), Sampler()
    sampler.sample.use_kpis(KPIS)
    engine = Engine(live)
    for records in simulation(seconds=30, cells=4, ues=2, faults=False).batches():
        sampler.take(records)
        engine.process(records)
    cells = engine.tracker.cells_in(0)
    engine.detection.learn_all(cells)
    baselines = engine.detection.memory.baselines
    baselines["established"] = True
    learned = engine.detection.learned(cells)
    live = replace(live, baselines=structs.replace(live.baselines, cells=learned))
    baselines["tail"] = baselines["anchor_tail"] = 1e6
    wide = structs.replace(live.baselines, cells=engine.detection.learned(cells))
    arguments = sampler.dataset(), Conditions(learned=learned)
    assert gate.compare(live, live, *arguments).objections == {}
    verdict = gate.compare(live, replace(live, baselines=wide), *arguments)
    assert len(set(verdict.figures["faults_found"])) == 1
    assert "own baselines" in verdict.objections["fewer_faults"]
