"""The cheap signals that stand beside the papers' models."""

import math

import torch
from torch import Tensor, nn

from ranwatch_training.models.mixture import Mixture

RECENT = 6  # records: enough to average noise away, and few enough to follow a fault at once
LONGEST_STILL = 60  # records that `movement` can count in float32


class Gaussian(nn.Module):
    """The Mahalanobis distance, (B,), from the points (n, D) that it was made of."""

    def __init__(self, points: Tensor, floor: float = 0.003) -> None:
        """The default `floor` suits scaled records: no direction is tighter than 0.05."""
        super().__init__()
        self.mixture = Mixture.estimate(points, torch.ones(len(points), 1), floor)

    def forward(self, points: Tensor) -> Tensor:
        return squared_length(self.mixture.whitened(points)).sqrt()


def squared_length(rows: Tensor) -> Tensor:
    return (rows * rows).sum(1)  # ONNX Runtime's own norms take twice as long


def by_step(window: Tensor) -> Tensor:
    """(W, D·B). With the batch innermost, ONNX Runtime's loops are long and run as vectors."""
    return window.flatten(1).T.reshape(int(window.shape[1]), -1)


def recent(window: Tensor) -> Tensor:
    """The mean of the newest records, (B, D)."""
    newest = (torch.arange(int(window.shape[1])) < RECENT).flip(0).float()
    return (newest[None] / newest.sum() @ by_step(window)).reshape(int(window.shape[2]), -1).T


def movement(window: Tensor, filled: Tensor) -> tuple[Tensor, Tensor]:
    """How many of the window's steps changed each KPI, and how many since it last did: (B, D)."""
    steps, kpis = by_step(window), int(window.shape[2])
    # Weighing a change by 4^−age lets the same product find the newest: it outweighs the rest.
    age = torch.arange(int(window.shape[1]) - 2, -1, -1.0)
    weights = torch.stack([torch.ones(len(age)), 4**-age * (age < LONGEST_STILL)])
    changes, lately = (weights @ (steps[1:] != steps[:-1]).float()).reshape(2, kpis, -1)
    still = ((lately + 4.0**-LONGEST_STILL).log() / -math.log(4)).round()
    return changes.T, torch.minimum(still, filled - 1).T


class Liveliness(nn.Module):
    """How unusual the KPIs' rates of change are, whatever their sizes."""

    def __init__(self, changes: Tensor, steps: int) -> None:
        """`changes` (n, D) is from full windows of `steps` steps."""
        super().__init__()
        self.steps, self.usual = steps, changes.mean(0) / steps
        self.gaussian = Gaussian(changes, floor=(steps / 24) ** 2)

    def forward(self, changes: Tensor, filled: Tensor) -> Tensor:
        # Steps that a window does not have yet count as usual ones.
        return self.gaussian(changes.addmm((self.steps + 1 - filled)[:, None], self.usual[None]))


class Vitals(nn.Module):
    """Whether each KPI is still being measured: (B, D), 1 or more where it is stuck or missing."""

    def __init__(self, rests: Tensor, stuck_after: Tensor, missing_after: Tensor) -> None:
        """A KPI may stay at its two `rests`, (2, D). The others are (D,), in records."""
        super().__init__()
        self.rests = rests[..., None]
        self.per_still, self.per_missing = 1 / stuck_after[:, None], 1 / missing_after[:, None]

    def forward(self, record: Tensor, still: Tensor, missing: Tensor) -> Tensor:
        away = (record.T - self.rests).abs().amin(0) > 1e-4
        stuck = still.T * self.per_still * away
        # Squared, since short runs are common and long ones soon become very rare.
        return torch.maximum(stuck * stuck, missing.T * self.per_missing).T
