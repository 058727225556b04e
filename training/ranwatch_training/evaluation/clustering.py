"""The ESN-DAGMM paper's experiments: how well each model rebuilds windows, and groups them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.fitting.clusters import SMALLEST_SHARE, silhouette
from ranwatch_training.fitting.dagmm import DagmmTrainer, principal_axes
from ranwatch_training.fitting.descent import apply, steps_for
from ranwatch_training.models.dagmm import ERROR_FEATURES, Dagmm
from ranwatch_training.models.encoders import EchoState, Encoder, Perceptron, Recurrent

# Windows (n, W, D) → their latent codes (n, d), squared errors (n,) and clusters (n,).
Fitted = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]
Sweep = dict[str, dict[int, float]]  # by model, then by the value of a setting
OURS = "ESN-DAGMM, our recipe"
AS_TRAINED = "the same, at a third of the epochs, as in `train`"


class ClusteringQuality(NamedTuple):
    mse: float
    silhouette: float  # over the clusters that count; 0 where fewer than two do
    shares: list[float]
    seconds: float  # of processor time, to train


class Pca:
    """Windows (n, W, D) → their latent codes and squared errors."""

    def __init__(self, windows: Tensor, latent: int) -> None:
        self._mean, self._axes = principal_axes(windows.flatten(1), latent)

    def __call__(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        centred = windows.flatten(1) - self._mean
        code = centred @ self._axes.T
        return code, ((code @ self._axes - centred) ** 2).mean(1)


def _embed(model: Dagmm, windows: Tensor) -> Tensor:
    return apply(lambda part: model.embed(part, model.encoder.fixed(part)), windows)


def _then_gmm(
    encode: Callable[[Tensor], tuple[Tensor, Tensor]], train: Tensor, settings: TrainingSettings
) -> Fitted:
    mixture = GaussianMixture(settings.regimes or 2, random_state=settings.seed)
    mixture.fit(encode(train)[0].double().numpy())

    def fitted(windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        code, error = encode(windows)
        return code, error, torch.from_numpy(mixture.predict(code.double().numpy()))

    return fitted


def _pca_gmm(train: Tensor, settings: TrainingSettings) -> Fitted:
    return _then_gmm(Pca(train, settings.latent), train, settings)


def _esn_gmm(train: Tensor, settings: TrainingSettings) -> Fitted:
    trainer = DagmmTrainer(EchoState(train.shape[2], settings), train, settings)
    trainer.learn_to_rebuild(steps_for(len(train), settings.epochs))

    def encode(windows: Tensor) -> tuple[Tensor, Tensor]:
        z = _embed(trainer.model, windows)
        return z[:, :-ERROR_FEATURES], z[:, -ERROR_FEATURES]

    return _then_gmm(encode, train, settings)


def _dagmm(
    encoder: Callable[[int, TrainingSettings], Encoder],
    recipe: Callable[[DagmmTrainer], Dagmm],
    train: Tensor,
    settings: TrainingSettings,
) -> Fitted:
    model = recipe(DagmmTrainer(encoder(train.shape[2], settings), train, settings))

    def fitted(windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        z = _embed(model, windows)
        return z[:, :-ERROR_FEATURES], z[:, -ERROR_FEATURES], apply(model.estimator, z).argmax(1)

    return fitted


MODELS: dict[str, Callable[[Tensor, TrainingSettings], Fitted]] = {
    "PCA + GMM": _pca_gmm,
    "ESN autoencoder + GMM": _esn_gmm,
    "MLP-DAGMM": partial(_dagmm, Perceptron, DagmmTrainer.as_published),
    "LSTM-DAGMM": partial(_dagmm, partial(Recurrent, nn.LSTM), DagmmTrainer.as_published),
    "RNN-DAGMM": partial(_dagmm, partial(Recurrent, nn.RNN), DagmmTrainer.as_published),
    "ESN-DAGMM, as published": partial(_dagmm, EchoState, DagmmTrainer.as_published),
    OURS: partial(_dagmm, EchoState, DagmmTrainer.ours),
}


def measure(
    model: str, train: Tensor, test: Tensor, settings: TrainingSettings
) -> ClusteringQuality:
    """`train` and `test` are full windows. K is 2 unless the settings give it."""
    settings = replace(settings, regimes=settings.regimes or 2)
    torch.manual_seed(settings.seed)
    start = time.process_time()
    fitted = MODELS[model](train, settings)
    seconds = time.process_time() - start
    code, error, cluster = fitted(test)
    shares = cluster.bincount(minlength=settings.regimes or 0) / len(cluster)
    counts = shares[cluster] >= SMALLEST_SHARE
    quality = silhouette(code[counts], cluster[counts])
    return ClusteringQuality(
        error.mean().item(), quality, sorted(shares.tolist(), reverse=True), seconds
    )


def compare(
    train: Tensor, test: Tensor, settings: TrainingSettings, seeds: Sequence[int]
) -> dict[str, ClusteringQuality]:
    """From random weights the baselines need more steps, so all get three times the epochs.

    Our recipe is also shown as `train` runs it.
    """
    patient = replace(settings, epochs=3 * settings.epochs)
    outcomes = {model: _median(model, train, test, patient, seeds) for model in MODELS}
    return outcomes | {AS_TRAINED: _median(OURS, train, test, settings, seeds)}


def _median(
    model: str, train: Tensor, test: Tensor, settings: TrainingSettings, seeds: Sequence[int]
) -> ClusteringQuality:
    """The shares go with the median silhouette."""
    runs = [measure(model, train, test, replace(settings, seed=seed)) for seed in seeds]
    middle = sorted(runs, key=lambda run: run.silhouette)[len(runs) // 2]
    return middle._replace(
        mse=median(run.mse for run in runs), seconds=median(run.seconds for run in runs)
    )


def table(outcomes: dict[str, ClusteringQuality], train: Tensor, test: Tensor) -> Table:
    """Table I of the paper."""
    rows = [
        [
            model,
            f"{mse:.3f}",
            f"{quality:.3f}",
            " / ".join(f"{s:.0%}" for s in shares),
            f"{cpu:.1f}",
        ]
        for model, (mse, quality, shares, cpu) in outcomes.items()
    ]
    note = (
        f"Trained on {len(train):,} windows and tested on {len(test):,} others. A lower MSE and a "
        f"higher silhouette are better; a cluster under {SMALLEST_SHARE:.0%} does not count."
    )
    header = ["model", "MSE", "silhouette", "cluster shares", "training, s"]
    return Table("Rebuilding and grouping windows", note, header, rows)


def sweep(
    train: Tensor,
    test: Tensor,
    settings: TrainingSettings,
    latents: Sequence[int],
    ks: Sequence[int],
) -> tuple[Sweep, Sweep]:
    """The paper's figures 2 and 3: MSE by latent size, and silhouette by K."""
    by_latent, by_k = {}, {}
    for model in MODELS:
        run = partial(measure, model, train, test)
        by_latent[model] = {size: run(replace(settings, latent=size)).mse for size in latents}
        by_k[model] = {k: run(replace(settings, regimes=k)).silhouette for k in ks}
    return by_latent, by_k
