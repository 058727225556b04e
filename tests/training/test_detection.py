"""What a trained bundle does on fresh simulations."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.incidents import compare
from benchmarks.week import openings
from ranwatch.bundle.store import load_bundle
from ranwatch.simulator import KINDS, KPIS
from ranwatch.training_settings import TrainingSettings
from ranwatch_training import train
from ranwatch_training.evaluation.sources import InMemory
from tests.training.captures import Unlabelled, outcomes, output, simulation, truth

FAULTY = simulation(seconds=40, cells=40, ues=4, seed=1)
CLEAN = simulation(seconds=20, cells=50, seed=2, faults=False)


def one_ue(change):
    """Two clean seconds of one UE, after `change` has had its way with the values."""
    records = next(simulation(seconds=2, cells=1, ues=1, seed=3, faults=False).batches())
    change(records.values)
    return InMemory(records, KPIS, 20)


def opening(bundle, source):
    """That of the UE's first incident."""
    events = (event for outcome in outcomes(bundle, source) for event in outcome.incidents)
    return next(event for event in events if event.ue is not None)


def test_the_false_alarm_budget_is_not_passed_on_fresh_data_and_while_windows_fill(bundle):
    anomalous = output(bundle, CLEAN) >= 1
    assert anomalous.mean() <= 0.001
    newcomers = simulation(seconds=0.54, cells=500, seed=4, faults=False)
    assert (output(bundle, newcomers) >= 1).mean() <= 0.001


def test_each_kind_of_fault_stays_over_the_threshold_and_congestion_opens_incidents(bundle):
    score, fault = output(bundle, FAULTY), truth(FAULTY, "fault")
    for kind in set(KINDS) - {"congestion"}:
        assert (score[fault == kind] >= 1).mean() > 0.8, kind
    # One UE's load is no evidence, and a UE with little traffic hardly feels congestion.
    opened = openings(bundle, FAULTY)
    congested = [
        (len(it.ues), *compare(it, opened)) for it in FAULTY.faults if it.kind == "congestion"
    ]
    assert len(congested) > 5
    assert all(np.isfinite(delay) and (of_cell or ues < 3) for ues, delay, _, of_cell in congested)
    assert np.median(score[fault == ""]) < 0.65


def test_unlabelled_faults_in_training_harm_neither_the_ranking_nor_the_threshold(bundle, tmp_path):
    tainted = simulation(seconds=160, cells=3)
    assert (truth(tainted, "fault") != "").mean() > 0.04
    train(Unlabelled(tainted), tmp_path, TrainingSettings(epochs=2))
    label = truth(FAULTY, "fault") != ""
    clean, after = output(bundle, FAULTY), output(load_bundle(tmp_path), FAULTY)
    assert roc_auc_score(label, after) + 0.03 > roc_auc_score(label, clean) > 0.98
    assert (after[label & (truth(FAULTY, "fault") != "congestion")] >= 1).mean() > 0.8


def test_the_regimes_follow_the_traffic_and_are_told_apart(bundle):
    regimes = bundle.manifest.regimes
    assert len({regime.description for regime in regimes}) == len(regimes) > 2
    assert sum(regime.share for regime in regimes) == pytest.approx(1, abs=1e-3)
    assert adjusted_rand_score(truth(CLEAN, "regime"), output(bundle, CLEAN, "cluster")) > 0.55


def test_a_kpi_that_stays_missing_raises_the_score_and_is_blamed(bundle):
    pmi = KPIS.index("pmi")

    def lose(values):
        values[10:13, pmi] = values[50:, pmi] = np.nan

    score = output(bundle, source := one_ue(lose))
    assert score[:55].max() < 1 <= score[70:].min()
    assert (opening(bundle, source).kpis[0].name, opening(bundle, source).kpis[0].observed) == (
        "pmi",
        None,
    )


def test_a_fall_is_explained_by_its_kpi_and_the_value_before(bundle):
    sinr = KPIS.index("sinr")

    def fall(values):
        values[60:, sinr] -= 15

    source = one_ue(fall)
    blame = opening(bundle, source).kpis[0]
    assert blame.name == "sinr"
    assert blame.observed == pytest.approx(source.rows.values[60:80, sinr].mean(), abs=3)
    assert blame.expected == pytest.approx(source.rows.values[:60, sinr].mean(), abs=3)


def test_the_score_keeps_growing_and_every_output_stays_finite(bundle):
    base, peaks = one_ue(lambda values: None), []
    for size in (1e2, 1e4, 1e8, 3e38):
        values = base.rows.values.copy()
        values[50:] = size * np.random.default_rng(0).choice([-1, 1], (50, len(KPIS)))
        [outcome] = outcomes(bundle, replace(base, rows=replace(base.rows, values=values)))
        scores = outcome.scores
        assert all(np.isfinite(part[28:]).all() for part in asdict(scores).values())
        peaks.append(scores.score[-1])
    assert 1 < peaks[0] < peaks[1] < peaks[2] < peaks[3]
