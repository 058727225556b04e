"""Measures ranwatch and its peers on a task: a table to train on, and one with `label` to test."""

import tempfile
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from msgspec import structs
from sklearn.metrics import roc_auc_score

import ranwatch
from benchmarks.quality import forests
from ranwatch.bundle.contents import Bundle
from ranwatch.events import Incident
from ranwatch_training.evaluation.tables import Table

OURS, MODELS_ALONE, BASELINES_ALONE = "ranwatch", "papers' models alone", "baselines alone"
HARD = ("daisy1", "box")  # no detector finds much in these, so the error is also summed without
RECOVERY = 10  # rows after a fault, which count as neither faulty nor clean


@dataclass(frozen=True)
class Measured:
    scores: dict[str, np.ndarray]  # by detector; empty if the task has no fault
    auroc: dict[str, float]
    label: np.ndarray
    covered: float  # NaN if the task has no fault
    disturbed: float
    cell_incidents: int
    ue_incidents: int


def trained(training: pd.DataFrame) -> Bundle:
    with tempfile.TemporaryDirectory() as folder:
        return ranwatch.train(training, folder)


def scores(bundle: Bundle, test: pd.DataFrame) -> np.ndarray:
    """A row that was refused counts as normal."""
    return np.nan_to_num(ranwatch.score(test.drop(columns="label"), bundle).columns["score"])


def auroc(test: pd.DataFrame, score: np.ndarray) -> float:
    return roc_auc_score(test["label"] == 1, score)


def models_alone(bundle: Bundle) -> Bundle:
    signals = [
        structs.replace(signal, stuck_after=None, missing_after=None)
        for signal in bundle.manifest.signals
    ]
    return _changed(bundle, signals, signals_weight=0, threshold=1e9)


def baselines_alone(bundle: Bundle) -> Bundle:
    *others, of_models = bundle.manifest.signals
    return _changed(bundle, [*others, structs.replace(of_models, pages=False)], models_weight=0)


def _changed(bundle: Bundle, signals: list, **scoring: float) -> Bundle:
    changed = structs.replace(bundle.manifest.scoring, **scoring)
    return replace(
        bundle, manifest=structs.replace(bundle.manifest, signals=signals, scoring=changed)
    )


def coverage(test: pd.DataFrame, events: list[Incident]) -> tuple[float, float]:
    """The shares of the faulty and of the clean rows in an incident of their UE or cell."""
    inside = np.zeros(len(test), bool)
    for event in events:
        if event.event == "close":
            rows = (test["cell"] == event.cell) & test["ts"].between(event.since, event.ts)
            inside |= (rows if event.ue is None else rows & (test["ue"] == event.ue)).to_numpy()
    by_time = test.reset_index(drop=True).sort_values("ts", kind="stable")
    series = by_time.groupby([name for name in ("cell", "ue") if name in test], dropna=False)
    recent = series["label"].transform(lambda label: label.rolling(RECOVERY + 1, 1).max())
    faulty, clean = (test["label"] == 1).to_numpy(), ~(recent.sort_index() > 0).to_numpy()
    return inside[faulty].mean() if faulty.any() else np.nan, inside[clean].mean()


def measure(training: pd.DataFrame, test: pd.DataFrame) -> Measured:
    bundle, label = trained(training), (test["label"] == 1).to_numpy()
    scored, found = ranwatch.score(test.drop(columns="label"), bundle), {}
    if label.any():
        found = {OURS: np.nan_to_num(scored.columns["score"])}
        found |= {name: forests.cached(name, training, test) for name in forests.PEERS}
        found[MODELS_ALONE] = scores(models_alone(bundle), test)
        found[BASELINES_ALONE] = scores(baselines_alone(bundle), test)
    of_cells = [event.ue is None for event in scored.incidents if event.event == "open"]
    return Measured(
        found,
        {name: auroc(test, score) for name, score in found.items()},
        label,
        *coverage(test, scored.incidents),
        sum(of_cells),
        len(of_cells) - sum(of_cells),
    )


def auroc_table(tasks: dict[str, Measured], detectors: list[str]) -> Table:
    """The error is 1 − AUROC. Each sum is followed by its ratio to Isolation Forest's."""
    aurocs = {name: task.auroc for name, task in tasks.items() if task.auroc}
    rows = [[name, *(f"{row[it]:.3f}" for it in detectors)] for name, row in aurocs.items()]
    sums = {"summed error": list(aurocs)}
    if hard := [name for name in HARD if name in aurocs]:
        sums[f"without {' and '.join(hard)}"] = [name for name in aurocs if name not in hard]
    for title, names in sums.items():
        if names:
            *errors, forest = (
                sum(1 - aurocs[name][it] for name in names)
                for it in [*detectors, forests.ISOLATION]
            )
            rows.append([title, *(f"{it:.3f} ({it / max(forest, 1e-9):.2f})" for it in errors)])
    return Table("", "", ["AUROC", *detectors], rows)


def tables(tasks: dict[str, Measured]) -> dict[str, Table]:
    rows = [
        [
            name,
            "no faults" if np.isnan(task.covered) else f"{task.covered:.0%}",
            f"{task.disturbed:.2%}",
            str(task.cell_incidents),
            str(task.ue_incidents),
        ]
        for name, task in tasks.items()
    ]
    header = ["task", "covered", "disturbed", "cell incidents", "UE incidents"]
    return {
        "peers": auroc_table(tasks, [OURS, *forests.PEERS]),
        "ablation": auroc_table(tasks, [MODELS_ALONE, BASELINES_ALONE, OURS]),
        "incidents": Table("", "", header, rows),
    }
