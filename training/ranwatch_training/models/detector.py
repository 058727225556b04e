"""The fused scorer: both papers' models, the cheap signals, and the line."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ranwatch_training.models.autoencoder import Autoencoder, Classifier
from ranwatch_training.models.dagmm import Dagmm
from ranwatch_training.models.signals import (
    Gaussian,
    Liveliness,
    Vitals,
    movement,
    recent,
    squared_length,
)

# Each signal's weight in the context of a record, and the least that is taken as its usual size.
CONTEXT = {
    "recent": (16, 1.0),
    "liveliness": (32, 2.0),
    "energy": (8, 1.0),
    "reconstruction": (2, 0.1),
    "autoencoder": (1, 0.1),
}


class Reading(NamedTuple):
    membership: Tensor  # (B, K)
    energy: Tensor  # (B,), like the next two
    reconstruction_error: Tensor
    ae_error: Tensor
    oddness: Tensor  # (B,) of the newest record
    context: Tensor  # (B, 5) in the order of CONTEXT, each linear in the deviation
    vitals: Tensor  # (B, D)
    log_odds: Tensor | None  # (B,) of the classifier


class Detector(nn.Module):
    """score = √(oddness of the record × oddness of its context) / line.

    A product wants both: it is quiet on a noisy record in a calm window, and falls as soon as
    a fault ends, though the window still holds it.
    """

    weights: Tensor  # (5,) CONTEXT, over each signal's usual size
    lines: Tensor  # (W + 1,) by the number of records in the window

    def __init__(
        self,
        dagmm: Dagmm,
        autoencoder: Autoencoder,
        records: Gaussian,
        recents: Gaussian,
        liveliness: Liveliness,
        vitals: Vitals,
        classifier: Classifier | None,
    ) -> None:
        super().__init__()
        self.dagmm, self.autoencoder, self.classifier = dagmm, autoencoder, classifier
        self.records, self.recents = records, recents
        self.liveliness, self.vitals = liveliness, vitals

    def read(self, window: Tensor, filled: Tensor, missing: Tensor) -> Reading:
        membership, energy, error = self.dagmm(window)
        record = window[:, -1]
        latent, rebuilt = self.autoencoder(record)
        ae_error = squared_length(record - rebuilt) / int(window.shape[2])
        changes, still = movement(window, filled)
        context = [
            self.recents(recent(window)),
            self.liveliness(changes, filled),
            self.dagmm.mixture.distance(energy),
            error.sqrt(),
            ae_error.sqrt(),
        ]
        return Reading(
            membership,
            energy,
            error,
            ae_error,
            self.records(record),
            torch.stack(context, 1),
            self.vitals(record, still, missing),
            self.classifier(record, latent, rebuilt) if self.classifier else None,
        )

    def combine(self, oddness: Tensor, context: Tensor) -> Tensor:
        # A record at the very mean is no proof that its window is well, hence the half.
        return ((oddness + 0.5) * (context @ self.weights)).sqrt()

    def forward(self, window: Tensor, filled: Tensor, missing: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Scores`."""
        reading = self.read(window, filled, missing)
        if reading.log_odds is None:
            score = self.combine(reading.oddness, reading.context) / self.lines[filled.long()]
        else:
            score = nn.functional.softplus(reading.log_odds) / math.log(2)
        confidence, cluster = reading.membership.max(1)
        return cluster, confidence, *reading[1:4], torch.maximum(score, reading.vitals.amax(1))
