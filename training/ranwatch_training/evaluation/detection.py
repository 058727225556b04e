"""Detection with no labels in training: our score beside the baselines'."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from ranwatch.engine.scaling import Scaler
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation.clustering import Pca
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.fitting.dagmm import DagmmTrainer
from ranwatch_training.fitting.descent import apply
from ranwatch_training.fitting.detector import fit_detector
from ranwatch_training.fitting.thresholds import passed_by
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.pipeline import Prepared
from ranwatch_training.sampling import Sample

OURS = "ranwatch"


class Quality(NamedTuple):
    auroc: float
    average_precision: float
    recall_at_budget: float  # had the line been set on the test's own normal records
    recall: float  # at the line that training set, like the next
    false_alarms: float


@dataclass(frozen=True)
class Scored:
    label: np.ndarray  # (n,) bool
    score: np.ndarray  # (n,)
    line: float

    def quality(self, budget: float) -> Quality:
        normal, anomalous = self.score[~self.label], self.score[self.label]
        return Quality(
            roc_auc_score(self.label, self.score),
            average_precision_score(self.label, self.score),
            np.mean(anomalous > np.quantile(normal, 1 - budget)),
            np.mean(anomalous >= self.line),
            np.mean(normal >= self.line),
        )


def score_all(prepared: Prepared, test: Sample, settings: TrainingSettings) -> dict[str, Scored]:
    """Each detector is fitted to the same records, and gets its line from the same others.

    The forests are given those others too: they hardly overfit, and gain by it.
    """
    samples = replace(prepared.samples, labelled=test[:0], anomalous_share=0)
    fit, label = samples.fit, test.label.numpy() == 1
    detector = fit_detector(samples, settings)[0]
    windows = fit.window[fit.full]
    pca = Pca(windows, settings.latent)
    untrained = DagmmTrainer(EchoState(windows.shape[2], settings), windows, settings).finish()

    def forest(rows: Callable[[Tensor], np.ndarray]) -> Callable[[Tensor], Tensor]:
        trees = IsolationForest(n_estimators=200, random_state=settings.seed)
        trees.fit(np.vstack([rows(fit.window), rows(samples.held_out.window)]))
        return lambda window: torch.from_numpy(-trees.score_samples(rows(window)))

    def autoencoder_error(window: Tensor) -> Tensor:
        return ((detector.autoencoder(window[:, -1])[1] - window[:, -1]) ** 2).mean(1)

    unscale = Scaler(prepared.framing.scaling).unscale
    baselines: dict[str, Callable[[Tensor], Tensor]] = {
        "ESN-DAGMM energy alone": lambda w: apply(lambda part: detector.dagmm(part)[1], w),
        "autoencoder error alone": lambda w: apply(autoencoder_error, w),
        "Isolation Forest": forest(lambda w: unscale(w[:, -1].numpy())),
        "Isolation Forest, our scaling": forest(lambda w: w[:, -1].numpy()),
        "PCA": lambda w: apply(lambda part: pca(part)[1], w),
        "untrained DAGMM": lambda w: apply(lambda part: untrained(part)[1], w),
    }
    ours = apply(lambda *inputs: detector(*inputs)[-1], *test.inputs)
    scored = {OURS: Scored(label, ours.numpy(), 1)}
    for name, score in baselines.items():
        line = passed_by(score(samples.held_out.window), settings.false_alarms)
        scored[name] = Scored(label, score(test.window).numpy(), line)
    return scored


def plant_faults(test: Sample) -> Sample:
    """Labels of our own making: in a tenth of the windows, a KPI or two move by 2 to 6 spreads."""
    count, length, kpis = test.window.shape
    faulty = torch.arange(count) % 10 == 0
    size = (2 + 4 * torch.rand(count, kpis)) * torch.randn(count, kpis).sign()
    chosen = torch.zeros(count, kpis).scatter(1, torch.randint(kpis, (count, 2)), 1)
    since = torch.arange(length) >= torch.randint(length, (count, 1))
    shift = (size * chosen * faulty[:, None])[:, None] * since[..., None]
    return replace(test, window=test.window + shift, label=faulty.float())


def table(qualities: dict[str, Quality], note: str) -> Table:
    header = ["detector", "AUROC", "average precision", "recall at budget", "recall at line"]
    rows = [
        [name, *(f"{value:.3f}" for value in quality[:-1]), f"{quality.false_alarms:.2%}"]
        for name, quality in qualities.items()
    ]
    return Table("Detection with no labels in training", note, [*header, "false alarms"], rows)
