"""The fused scorer: both papers' models, and the distance of the newest record."""

import torch
from torch import Tensor, nn

from ranwatch_training.models.autoencoder import Autoencoder, Classifier
from ranwatch_training.models.dagmm import Dagmm
from ranwatch_training.models.mixture import Mixture, squared_length

_LEAST_VARIANCE = 0.003  # suits scaled records: no direction is tighter than 0.05


class FusedModel(nn.Module):
    def __init__(
        self, dagmm: Dagmm, autoencoder: Autoencoder, records: Tensor, classifier: Classifier | None
    ) -> None:
        """`records` (n, D) gives the Gaussian from which a record's distance is measured."""
        super().__init__()
        self.dagmm, self.autoencoder, self.classifier = dagmm, autoencoder, classifier
        self.gaussian = Mixture.estimate(records, torch.ones(len(records), 1), _LEAST_VARIANCE)
        self.outputs = [
            "cluster",
            "cluster_confidence",
            "energy",
            "reconstruction_error",
            "ae_error",
            "record_distance",
        ]
        if classifier:
            self.outputs.append("log_odds")

    def forward(self, window: Tensor) -> tuple[Tensor, ...]:
        """(B, W, D) → `outputs`, each (B,)."""
        membership, energy, error = self.dagmm(window)
        record = window[:, -1]
        latent, rebuilt = self.autoencoder(record)
        ae_error = squared_length(record - rebuilt) / int(window.shape[2])
        distance = squared_length(self.gaussian.whitened(record)).sqrt()
        confidence, cluster = membership.max(1)
        odds = [self.classifier(record, latent, rebuilt)] if self.classifier else []
        return cluster, confidence, energy, error, ae_error, distance, *odds
