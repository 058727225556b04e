"""Each experiment gives the tables, figures and pictures that the page has a place for."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.quality import tasks
from ranwatch.bundle.store import load_bundle
from ranwatch.engine.scaling import Scaling
from ranwatch.engine.tracker import Tracker
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.training_settings import TrainingSettings
from ranwatch_training import train
from ranwatch_training.evaluation import classification, clustering, detection, plots
from ranwatch_training.evaluation.sources import Unlabelled
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.pipeline import prepare
from ranwatch_training.sampling import draw_any

log = logging.getLogger("quality")

DEFAULTS = TrainingSettings()
JUDGED = ["daisy1", "daisy2", "oran"]
Findings = dict[str, Any]


def without_labels(root: Path) -> Findings:
    medians, curves, sizes = {}, {}, {}
    for name, task in tasks.DETECTION.items():
        log.info("Detection: %s", name)
        (source, unseen), runs = task(root), []
        for seed in range(3):
            torch.manual_seed(seed)
            settings = replace(DEFAULTS, seed=seed)
            prepared = prepare(source, settings)
            test = draw_any(unseen, prepared.framing)
            runs.append(detection.score_all(prepared, test, settings))
        medians[name] = {
            detector: detection.Quality(
                *np.median([run[detector].quality(DEFAULTS.false_alarms) for run in runs], 0)
            )
            for detector in runs[0]
        }
        curves[name] = runs[0]
        sizes[name] = f"{source.records:,} records to train on, and {len(test):,} to test on"
    auroc = {
        detector: {name: medians[name][detector].auroc for name in medians}
        for detector in medians["box"]
    }
    mean = {detector: np.mean([row[name] for name in JUDGED]) for detector, row in auroc.items()}
    rows = [
        [detector, *(f"{x:.3f}" for x in (*map(row.get, JUDGED), mean[detector], row["box"]))]
        for detector, row in auroc.items()
    ]
    ours, forest = auroc[detection.OURS], auroc["Isolation Forest"]
    return {
        "auroc": Table("", "", ["AUROC", *JUDGED, "mean of the three", "box"], rows),
        "mean_auroc": mean[detection.OURS],
        "ahead_on": sum(ours[name] > forest[name] for name in JUDGED),
        "by_task": {name: detection.table(medians[name], sizes[name]) for name in medians},
        "detection-roc.png": plots.roc(curves),
    }


def _scores(training: Simulation, *tests: Simulation) -> list[dict[str, np.ndarray]]:
    """Through a bundle on disk, and the engine's own windows."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = train(Unlabelled(training), Path(folder), DEFAULTS)
        scorer = load_bundle(folder).scorer
    results = []
    for test in tests:
        tracker, parts = Tracker(manifest.window, manifest.gap_ms, manifest.scaling), []
        for chunk in test.chunks():
            scores = scorer.score(tracker.push(chunk.records).frames)
            parts.append((scores.score, scores.cluster, chunk.regime, chunk.fault != ""))
        columns = map(np.concatenate, zip(*parts, strict=True))
        results.append(dict(zip(("score", "cluster", "regime", "faulty"), columns, strict=True)))
    return results


def on_the_simulator(root: Path) -> Findings:
    log.info("The line, on the simulator")
    fresh = Simulation(SimulationSettings(20, cells=80, seed=100, faults=False))
    filling = Simulation(SimulationSettings(0.54, cells=1000, seed=101, faults=False))
    faulty = Simulation(SimulationSettings(80, cells=25, ues=4, seed=102))
    trainings = [SimulationSettings(120, 3, 8, seed, faults=False) for seed in (103, 104, 105)]
    trainings += [SimulationSettings(120, 25, 3, 106, faults) for faults in (False, True)]
    rows = []
    for training in map(Simulation, trainings):
        clean, young, tested = _scores(training, fresh, filling, faulty)
        share = np.mean(np.concatenate([chunk.fault != "" for chunk in training.chunks()]))
        rows.append(
            [
                f"{training.records:,} records, {training.series} UEs, {share:.1%} faulty",
                *(f"{np.mean(part['score'] >= 1):.3%}" for part in (clean, young)),
                f"{roc_auc_score(tested['faulty'], tested['score']):.3f}",
                f"{np.mean(tested['score'][tested['faulty']] >= 1):.3f}",
                str(len(np.unique(clean["cluster"]))),
                f"{adjusted_rand_score(clean['regime'], clean['cluster']):.2f}",
            ]
        )
    header = ["trained on", "false alarms", "while filling", "AUROC", "recall at line", "K", "ARI"]
    return {"simulated": Table("", "", header, rows)}


def esn_dagmm_paper(root: Path) -> Findings:
    source, unseen = tasks.tractor(root)
    ours = prepare(source, DEFAULTS).framing
    rows = np.vstack([source.rows.values, unseen.rows.values])
    # So wide that asinh is a straight line: plain standardisation, as in the paper.
    standard = Scaling(
        median=rows.mean(0).tolist(),
        width=(1e4 * rows.std(0)).tolist(),
        offset=[0] * rows.shape[1],
        spread=[1e-4] * rows.shape[1],
    )
    findings: Findings = {}
    for name, framing in (("scaled", ours), ("standardised", replace(ours, scaling=standard))):
        log.info("The ESN-DAGMM paper: %s", name)
        samples = [draw_any(part, framing) for part in (source, unseen)]
        parts = [sample.window[sample.full] for sample in samples]
        outcomes = clustering.compare(*parts, DEFAULTS, range(5 if framing is not ours else 3))
        findings[name] = clustering.table(outcomes, *parts)
        findings[f"{name}_outcomes"] = outcomes
    log.info("The ESN-DAGMM paper: sweeps")
    sweeps = clustering.sweep(*parts, replace(DEFAULTS, epochs=15), (2, 5, 10, 20), range(2, 11))
    reservoirs = []
    for units, leak in ((8, 1), (8, 0.3), (32, 0.3), (256, 0.3)):
        settings = replace(DEFAULTS, epochs=30, reservoir=units, leak=leak)
        outcome = clustering.measure(clustering.OURS, parts[0], parts[1], settings)
        reservoirs.append([str(units), str(leak), *(f"{x:.3f}" for x in outcome[:2])])
    return findings | {
        "reservoirs": Table("", "", ["units", "leak", "MSE", "silhouette"], reservoirs),
        "detection-sweeps.png": plots.sweeps(*sweeps),
    }


def autoencoder_paper(root: Path) -> Findings:
    inputs, tables = tasks.ORAN_KPIS + tasks.NEIGHBOURS, {}
    for kpis in ([*inputs, "targetTput"], inputs):
        log.info("The autoencoder paper: %d inputs", len(kpis))
        data = classification.Labelled.of(tasks.valid_csv(root, kpis))
        for split, folds in data.splits(0).items():
            tables[len(kpis), split] = classification.compare(data, split, folds, DEFAULTS)
    picture = plots.tsne(data.spaces(DEFAULTS.epochs), data.label)
    return {"classified": tables, "detection-tsne.png": picture}


EXPERIMENTS = [without_labels, on_the_simulator, esn_dagmm_paper, autoencoder_paper]
