"""Each experiment gives the tables, figures and pictures that the pages have a place for."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import incidents, week
from benchmarks.quality import causes, forests, measures, tasks
from ranwatch.engine.series.scaling import Scaling
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation import classification, clustering, plots
from ranwatch_training.evaluation.detection import LabelledScores
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.fitting.scaling import fit_scaling
from ranwatch_training.sampling import Windowing, draw_any

log = logging.getLogger("quality")

DEFAULTS = TrainingSettings()
WEEK_SEEDS = {"10s": range(50, 52), "1min": range(50, 54)}  # lower ones were used in development
Findings = dict[str, Any]


def public_tasks(root: Path, skip: Sequence[str] = ()) -> Findings:
    measured = {}
    for name in [name for name in tasks.DETECTION if name not in skip]:
        log.info("The task %s", name)
        measured[name] = measures.measure(*tasks.DETECTION[name](root))
    shown = measures.OURS, *forests.PEERS
    curves = {
        name: {it: LabelledScores(task.label, task.scores[it], np.nan) for it in shown}
        for name, task in measured.items()
        if task.scores
    }
    return measures.tables(measured) | {
        "detection-roc.png": plots.roc(curves),
        "recovery": measures.RECOVERY,
        "rcf": forests.RCF,
        "shingle": forests.SHINGLE,
    }


def quick_simulator(root: Path) -> Findings:
    return incidents.tables()


def simulated_week(root: Path) -> Findings:
    weeks = {}
    for period, seeds in WEEK_SEEDS.items():
        log.info("The week at %s", period)
        weeks[period] = seeds, week.table(week.run(period, seeds))
    return {"weeks": weeks}


def esn_dagmm_paper(root: Path) -> Findings:
    source, unseen = tasks.tractor_blocks(root)
    gap_ms = DEFAULTS.gap_periods * source.period_ms
    ours = Windowing(DEFAULTS.window, gap_ms, fit_scaling(source.rows.values))
    rows = np.vstack([source.rows.values, unseen.rows.values])
    # So wide that asinh is a straight line: plain standardisation, as in the paper.
    standard = Scaling(
        median=rows.mean(0).tolist(),
        width=(1e4 * rows.std(0)).tolist(),
        offset=[0] * rows.shape[1],
        spread=[1e-4] * rows.shape[1],
    )
    findings: Findings = {}
    for name, windowing in (("scaled", ours), ("standardised", replace(ours, scaling=standard))):
        log.info("The ESN-DAGMM paper: %s", name)
        samples = [draw_any(part, windowing) for part in (source, unseen)]
        parts = [sample.window[sample.full] for sample in samples]
        outcomes = clustering.compare(*parts, DEFAULTS, range(5 if windowing is not ours else 3))
        findings[name] = clustering.table(outcomes, *parts)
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
        data = classification.LabelledRecords.of(tasks.in_memory(tasks.valid_csv(root, kpis), 60))
        for split, folds in data.splits(0).items():
            tables[len(kpis), split] = classification.compare(data, split, folds, DEFAULTS)
    picture = plots.tsne(data.spaces(DEFAULTS.epochs), data.label)
    return {"classified": tables, "detection-tsne.png": picture}


PARTS = {
    "tasks": public_tasks,
    "simulator": quick_simulator,
    "week": simulated_week,
    "causes": lambda _: causes.tables(),
    "esn-dagmm": esn_dagmm_paper,
    "autoencoder": autoencoder_paper,
}
