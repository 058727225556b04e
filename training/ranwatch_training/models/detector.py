"""The fused scorer: both papers' models, the cheap signals, and the line."""

import math

import torch
from torch import Tensor, nn

from ranwatch_training.models.autoencoder import Autoencoder, Classifier
from ranwatch_training.models.dagmm import Dagmm
from ranwatch_training.models.mixture import Mixture


class Detector(nn.Module):
    def __init__(
        self, dagmm: Dagmm, autoencoder: Autoencoder, rows: Mixture, means: Mixture
    ) -> None:
        super().__init__()
        self.dagmm, self.autoencoder, self.rows, self.means = dagmm, autoencoder, rows, means
        self.classifier: Classifier | None = None
        self.unit = torch.ones(5)
        self.line = torch.ones(1)
        self.patience = torch.ones(1)

    def signals(self, window: Tensor) -> tuple[Tensor, ...]:
        membership, energy, error = self.dagmm(window)
        record = window[:, -1]
        latent, rebuilt = self.autoencoder(record)
        ae_error = ((record - rebuilt) ** 2).mean(1)
        signals = [
            self.dagmm.mixture.distance(energy),
            error.sqrt(),
            ae_error.sqrt(),
            self.rows.distance(self.rows(record)),
            self.means.distance(self.means(window.mean(1))),
        ]
        return torch.stack(signals, 1), membership, energy, error, ae_error, latent, rebuilt

    def forward(self, window: Tensor, filled: Tensor, missing: Tensor) -> tuple[Tensor, ...]:
        signals, membership, energy, error, ae_error, latent, rebuilt = self.signals(window)
        confidence, cluster = membership.max(1)
        score = ((signals / self.unit) ** 2).sum(1).sqrt() / self.line
        if self.classifier:
            score = nn.functional.softplus(
                self.classifier(window[:, -1], latent, rebuilt)
            ) / math.log(2)
        score = torch.maximum(score, (missing / self.patience).amax(1))
        return cluster, confidence, energy, error, ae_error, score
