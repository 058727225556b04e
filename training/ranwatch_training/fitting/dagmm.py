"""Trains a DAGMM: by our recipe, or as the paper has it."""

import torch
from torch import Tensor, nn

from ranwatch.training_settings import TrainingSettings
from ranwatch_training.fitting.clusters import k_means, natural_groups
from ranwatch_training.fitting.descent import apply, descend, steps_for
from ranwatch_training.models.dagmm import ERROR_FEATURES, Dagmm, Estimator, WindowDecoder
from ranwatch_training.models.encoders import EchoState, Encoder
from ranwatch_training.models.mixture import Mixture

FLOOR = 1e-3  # on the variances of z: constant and duplicated inputs leave some at zero


def mixture_loss(z: Tensor, model: Dagmm, settings: TrainingSettings) -> Tensor:
    """The second and third terms of equation 7."""
    mixture = Mixture.estimate(z, model.estimator(z), FLOOR)
    energy, penalty = mixture(z).mean(), mixture.penalty()
    return settings.lambda_energy * energy + settings.lambda_covariance * penalty


def principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean (n,) and the leading axes (count, n) of `rows`; zeros past their rank."""
    rows = rows[:: len(rows) // 10_000 + 1]
    mean = rows.mean(0)
    axes = torch.svd_lowrank(rows - mean, q=min(count + 10, *rows.shape), niter=4)[2].T[:count]
    return mean, nn.functional.pad(axes, (0, 0, 0, count - len(axes)))


class DagmmTrainer:
    """The stages that the recipes are made of, on full windows (n, W, D)."""

    def __init__(self, encoder: Encoder, windows: Tensor, settings: TrainingSettings) -> None:
        self._windows, self._settings = windows, settings
        self._fixed = apply(encoder.fixed, windows)
        self._steps = steps_for(len(windows), settings.epochs)
        decoder = WindowDecoder(settings.latent, *windows.shape[1:])
        self.model = Dagmm(encoder, decoder, Estimator(settings.latent, settings.regimes or 2))

    def as_published(self) -> Dagmm:
        """Trains as the paper does: from random weights, on equation 7 alone."""
        self._descend_jointly(self._steps, 3e-3, shield=False)
        return self.finish()

    def ours(self) -> Dagmm:
        """Reconstruction first, then k-means for the estimator to start from, then equation 7."""
        self.learn_to_rebuild(self._steps * 3 // 4)
        self._start_estimator()
        self._descend_jointly(self._steps // 4, 3e-4, shield=True)
        return self.finish()

    def learn_to_rebuild(self, steps: int) -> None:
        encoder, decoder = self.model.encoder, self.model.decoder
        if isinstance(encoder, EchoState):
            self._start_at_pca(encoder)

        def loss(rows: Tensor) -> Tensor:
            window = self._windows[rows]
            rebuilt = decoder(encoder.learned(window, self._fixed[rows]))
            return nn.functional.huber_loss(rebuilt, window, delta=5)

        descend(self.model, loss, len(self._windows), steps, 1e-3)

    def embedded(self) -> Tensor:
        return apply(self.model.embed, self._windows, self._fixed)

    def finish(self) -> Dagmm:
        """The mixture comes from every window, and not from the last batch."""
        z = self.embedded()
        self.model.mixture = Mixture.estimate(z, apply(self.model.eval().estimator, z), FLOOR)
        self.model.decoder.fold()
        return self.model

    @torch.no_grad()
    def _start_at_pca(self, encoder: EchoState) -> None:
        """Makes encoder and decoder PCA exactly, by way of z = ReLU(z) − ReLU(−z)."""
        latent = self._settings.latent
        mean, axes = principal_axes(self._windows.flatten(1), latent)
        shrink = self._settings.window**-0.5  # brings the code to the size of one scaled record
        encoder.read_state.weight.zero_()
        encoder.read_window.weight.copy_(axes * shrink)
        both = torch.cat([torch.eye(latent), -torch.eye(latent)])
        first, *middle, last = (m for m in self.model.decoder.layers if isinstance(m, nn.Linear))
        first.weight[: 2 * latent], first.bias[: 2 * latent] = both, 0
        for layer in middle:
            layer.weight[: 2 * latent] = torch.eye(2 * latent, layer.in_features)
            layer.bias[: 2 * latent] = 0
        last.weight.zero_()
        last.weight[:, : 2 * latent] = (both @ axes).T / shrink
        last.bias.copy_(mean - mean @ axes.T @ axes)

    def _start_estimator(self) -> None:
        z, regimes = self.embedded(), self._settings.regimes
        code = z[:, :-ERROR_FEATURES]
        group = k_means(code, regimes) if regimes else natural_groups(code)
        estimator = Estimator(self._settings.latent, regimes or int(group.max()) + 1)
        logits = nn.Sequential(*list(estimator)[:-1])
        descend(
            estimator,
            lambda rows: nn.functional.cross_entropy(logits(z[rows]), group[rows]),
            len(z),
            200,
            1e-2,
        )
        self.model.estimator = estimator

    def _descend_jointly(self, steps: int, rate: float, shield: bool) -> None:
        """Equation 7. `shield` keeps its last two terms from reaching the error features."""

        def loss(rows: Tensor) -> Tensor:
            z = self.model.embed(self._windows[rows], self._fixed[rows])
            code, errors = z[:, :-ERROR_FEATURES], z[:, -ERROR_FEATURES:]
            if shield:  # or the penalty on small variances would pay the model to rebuild badly
                z = torch.cat([code, errors.detach()], 1)
            rebuilding = errors[:, 0].mean() * self._windows.shape[2]  # equation 8 sums over KPIs
            return rebuilding + mixture_loss(z, self.model, self._settings)

        descend(self.model, loss, len(self._windows), steps, rate)
