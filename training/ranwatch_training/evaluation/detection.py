"""Detection with no labels in training: the engine's score beside other detectors'."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from msgspec import structs
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import Manifest
from ranwatch.comparison.planting import LARGEST, SMALLEST
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.series.scaling import Scaler
from ranwatch.errors import TrainingError
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation.clustering import Pca
from ranwatch_training.evaluation.planting import Planted
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.fitting.dagmm import DagmmTrainer
from ranwatch_training.fitting.descent import apply
from ranwatch_training.fitting.fused import fit_detector
from ranwatch_training.fitting.thresholds import passed_by
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.models.fused import FusedModel
from ranwatch_training.pipeline import Prepared, build
from ranwatch_training.sampling import Among, Source, placed

OURS = "ranwatch"
_MOST_TESTED = 60_000  # records


class Quality(NamedTuple):
    auroc: float
    average_precision: float
    recall_at_budget: float  # had the threshold been set on the test's own normal records
    recall: float  # at the threshold that training set, like the next
    false_alarms: float


@dataclass(frozen=True)
class LabelledScores:
    label: np.ndarray  # (n,) bool
    score: np.ndarray  # (n,)
    threshold: float

    def quality(self, budget: float) -> Quality:
        normal, anomalous = self.score[~self.label], self.score[self.label]
        return Quality(
            roc_auc_score(self.label, self.score),
            average_precision_score(self.label, self.score),
            np.mean(anomalous > np.quantile(normal, 1 - budget)),
            np.mean(anomalous >= self.threshold),
            np.mean(normal >= self.threshold),
        )


def score_all(
    prepared: Prepared, settings: TrainingSettings
) -> tuple[dict[str, LabelledScores], str]:
    """Returns each detector's scores of the same records, and a note on how those were chosen.

    Each is fitted to the records `prepared.among`, and gets its threshold from a part of them that
    it was not fitted to. The forests are given that part too: they hardly overfit, and gain by it.
    """
    samples = replace(prepared.samples, labelled=prepared.samples.labelled[:0], anomalous_share=0)
    detector = fit_detector(samples, settings)
    bundle = build(prepared, detector, settings)[0]
    stream, note = _test_stream(prepared, bundle.manifest, settings.seed)
    most = min(prepared.windowing.room(), _MOST_TESTED)
    label, ours, tested = _run(bundle, stream, prepared.among, most)
    scored = {OURS: LabelledScores(label, ours, 1)}
    for name, score in _others(prepared, detector, settings).items():
        threshold = passed_by(score(samples.held_out.window), settings.false_alarms)
        scored[name] = LabelledScores(label, score(tested).numpy(), threshold)
    return scored, note


def _test_stream(prepared: Prepared, manifest: Manifest, seed: int) -> tuple[Source, str]:
    if any((label == 1).any() for _, label, _ in placed(prepared.inputs)):
        return prepared.inputs, (
            "Fitted to the normal records of half of the capture; tested on the other half's, and "
            "on every anomaly. A record with no label counts as normal."
        )
    planted = Planted(prepared.inputs, manifest, lambda at: ~prepared.among(at), seed)
    return planted, (
        "No record is labelled as an anomaly, so faults were planted in stretches that no detector "
        f"was fitted to: one or two KPIs of a series get worse by {SMALLEST} to {LARGEST} spreads, "
        f"for {planted.length} records. Real faults differ."
    )


def _run(
    bundle: Bundle, stream: Source, trained: Among, most: int
) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Runs the engine over all of the stream. Returns a draw of labels, scores and windows."""
    manifest = structs.replace(bundle.manifest, counters=[])  # the stream gives their rates
    engine, random, parts = Engine(replace(bundle, manifest=manifest)), np.random.default_rng(0), []
    for records, label, position in placed(stream):
        outcome = engine.process(records)
        # No anomaly is ever fitted, so each may be tested wherever it lies.
        tested = (label == 1) | ~trained(position)
        if isinstance(stream, Planted):
            tested &= ~np.isnan(label)
        tested &= random.random(len(records)) < most / stream.records
        accepted = outcome.tracked.accepted
        rows = np.flatnonzero(tested[accepted])
        window = outcome.tracked.windows.inputs(rows)["window"]
        parts.append((label[accepted][rows] == 1, outcome.scores.score[rows], window))
    label, score, window = map(np.concatenate, zip(*parts, strict=True))
    if label.all() or not label.any():
        raise TrainingError(
            f"{stream.sources[0]}: the test has no {'normal' if label.all() else 'faulty'} record. "
            "It uses the second, fourth, sixth and last eighths of the capture. Give a capture "
            "with longer series, or with more records of that kind."
        )
    return label, score, torch.from_numpy(window)


def _others(
    prepared: Prepared, detector: FusedModel, settings: TrainingSettings
) -> dict[str, Callable[[Tensor], Tensor]]:
    """The detectors that ours is compared with. Each scores windows."""
    samples, fit = prepared.samples, prepared.samples.fit
    windows = fit.window[fit.full]
    pca = Pca(windows, settings.latent)
    untrained = DagmmTrainer(EchoState(windows.shape[2], settings), windows, settings).finish()

    def forest(rows: Callable[[Tensor], np.ndarray]) -> Callable[[Tensor], Tensor]:
        trees = IsolationForest(n_estimators=200, random_state=settings.seed)
        trees.fit(np.vstack([rows(fit.window), rows(samples.held_out.window)]))
        return lambda window: torch.from_numpy(-trees.score_samples(rows(window)))

    def autoencoder_error(window: Tensor) -> Tensor:
        return ((detector.autoencoder(window[:, -1])[1] - window[:, -1]) ** 2).mean(1)

    unscale = Scaler(prepared.windowing.scaling).unscale
    return {
        "ESN-DAGMM energy alone": lambda w: apply(lambda part: detector.dagmm(part)[1], w),
        "autoencoder error alone": lambda w: apply(autoencoder_error, w),
        "Isolation Forest": forest(lambda w: unscale(w[:, -1].numpy())),
        "Isolation Forest, our scaling": forest(lambda w: w[:, -1].numpy()),
        "PCA": lambda w: apply(lambda part: pca(part)[1], w),
        "untrained DAGMM": lambda w: apply(lambda part: untrained(part)[1], w),
    }


def table(qualities: dict[str, Quality], note: str) -> Table:
    header = ["detector", "AUROC", "average precision", "recall at budget", "recall at threshold"]
    rows = [
        [name, *(f"{value:.3f}" for value in quality[:-1]), f"{quality.false_alarms:.2%}"]
        for name, quality in qualities.items()
    ]
    return Table("Detection with no labels in training", note, [*header, "false alarms"], rows)
