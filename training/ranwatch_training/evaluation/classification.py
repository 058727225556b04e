"""The autoencoder paper's experiments: classifiers of single records, by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import GroupKFold, StratifiedKFold

from ranwatch.engine.series.scaling import Scaler
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.fitting.autoencoder import fit_autoencoder, fit_classifier
from ranwatch_training.fitting.scaling import fit_scaling
from ranwatch_training.models.autoencoder import Autoencoder
from ranwatch_training.sampling import Source, placed

FOLDS = 4
OURS = "deep autoencoder + classifier"
_MOST = 20_000  # records
_TREES, _CONTAMINATIONS = (200, 400, 600), (0.05, 0.10, 0.15, 0.20, 0.25, 0.28, 0.30)

Folds = list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and to test on


@dataclass(frozen=True)
class LabelledRecords:
    values: np.ndarray  # (n, D) in the user's units
    label: np.ndarray  # (n,) bool
    ue: np.ndarray  # (n,) text; the cell where a record has no UE

    @classmethod
    def of(cls, source: Source) -> "LabelledRecords":
        """A uniform draw of the capture's labelled records."""
        share = _MOST / max(sum((label >= 0).sum() for _, label, _ in placed(source)), 1)
        random, parts = np.random.default_rng(0), []
        for batch, label, _ in placed(source):
            rows = np.flatnonzero((label >= 0) & (random.random(len(label)) < share))
            names = np.array([batch.ue[row] or batch.cell[row] for row in rows], str)
            parts.append((batch.values[rows], label[rows] == 1, names))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def splits(self, seed: int) -> dict[str, Folds]:
        """The ways to split the records in which every fold has both classes to learn from."""
        splits = {}
        if min(self.label.sum(), (~self.label).sum()) >= FOLDS:
            at_random = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
            splits["at random"] = list(at_random.split(self.values, self.label))
        if len(np.unique(self.ue)) >= FOLDS:
            splits["by UE"] = list(GroupKFold(FOLDS).split(self.values, groups=self.ue))
        return {
            name: folds
            for name, folds in splits.items()
            if all(0 < self.label[train].mean() < 1 for train, _ in folds)
        }

    def scaled(self, train: np.ndarray) -> np.ndarray:
        """Every record, scaled by the normal ones among the rows `train`."""
        return Scaler(fit_scaling(self.values[train][~self.label[train]])).scale(self.values)

    def spaces(self, epochs: int) -> dict[str, np.ndarray]:
        """The records as they are, and as the deep autoencoder has them, for a t-SNE picture."""
        records = torch.from_numpy(self.scaled(np.arange(len(self.label))))
        model = fit_autoencoder(Autoencoder.deep(records.shape[1]), records[~self.label], epochs)
        latent, rebuilt = (part.detach() for part in model(records))
        inside = torch.cat([latent, (records - rebuilt).abs()], 1)
        return {"scaled KPIs": records.numpy(), "latent code and residual": inside.numpy()}


def _verdicts(
    data: LabelledRecords, train: np.ndarray, test: np.ndarray, settings: TrainingSettings
) -> Iterator[tuple[str, np.ndarray]]:
    scaled, label = data.scaled(train), data.label[train]
    known, unknown = torch.from_numpy(scaled[train]), torch.from_numpy(scaled[test])
    kinds = {OURS: Autoencoder.deep, "shallow autoencoder + classifier": Autoencoder.shallow}
    for name, kind in kinds.items():
        model = fit_autoencoder(kind(known.shape[1]), known[~label], settings.epochs)
        classifier = fit_classifier(
            model, known, torch.from_numpy(label).float(), label.mean(), settings.epochs
        )
        yield name, (classifier(unknown, *model(unknown)) >= 0).numpy()
    forest = RandomForestClassifier(random_state=settings.seed).fit(scaled[train], label)
    yield "Random Forest", forest.predict(scaled[test])
    isolation = IsolationForest(warm_start=True, random_state=settings.seed)
    for trees in _TREES:
        isolation.set_params(n_estimators=trees).fit(scaled[train])
        usual = isolation.score_samples(scaled[train])
        normality = isolation.score_samples(scaled[test])
        for contamination in _CONTAMINATIONS:
            yield _swept(trees, contamination), normality < np.quantile(usual, contamination)


def _swept(trees: int, contamination: float) -> str:
    return f"Isolation Forest ({trees} trees, {contamination:.2f})"


def compare(
    data: LabelledRecords, split: str, folds: Folds, settings: TrainingSettings
) -> list[Table]:
    """Each class's precision, recall and F1 over all folds; then the paper's table II."""
    verdicts: dict[str, np.ndarray] = {}
    for train, test in folds:
        for name, verdict in _verdicts(data, train, test, settings):
            verdicts.setdefault(name, np.zeros_like(data.label))[test] = verdict
    accuracy = {name: np.mean(verdict == data.label) for name, verdict in verdicts.items()}
    swept = [_swept(trees, share) for trees in _TREES for share in _CONTAMINATIONS]
    rows = []
    for name in [*(n for n in verdicts if n not in swept), max(swept, key=accuracy.__getitem__)]:
        by_class = precision_recall_fscore_support(data.label, verdicts[name], zero_division=0)[:3]
        classes = [" / ".join(f"{value:.3f}" for value in one) for one in np.transpose(by_class)]
        rows.append([name, f"{accuracy[name]:.3f}", *classes])
    return [
        Table(
            f"Classifying records with labels, split {split}",
            f"{len(data.label):,} records, {data.label.mean():.1%} of them anomalies, in {FOLDS} "
            "folds. Isolation Forest is shown at its best, chosen on the test labels.",
            ["model", "accuracy", "normal: P / R / F1", "anomaly: P / R / F1"],
            rows,
        ),
        Table(
            f"Isolation Forest's accuracy, split {split}",
            "By the share of records that it is told to flag.",
            ["trees", *(f"{share:.2f}" for share in _CONTAMINATIONS)],
            [
                [str(trees), *(f"{accuracy[_swept(trees, c)]:.3f}" for c in _CONTAMINATIONS)]
                for trees in _TREES
            ],
        ),
    ]
