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


def recent(window: Tensor) -> Tensor:
    """The mean of the newest records, (B, D)."""
    count = min(RECENT, int(window.shape[1]))
    return torch.full([count], 1 / count) @ window[:, -count:]  # ONNX Runtime's mean is slower


def movement(window: Tensor, filled: Tensor) -> tuple[Tensor, Tensor]:
    """How many of the window's steps changed each KPI, and how many since it last did: (B, D)."""
    step = torch.arange(int(window.shape[1]))
    changed = (window != window.index_select(1, (step - 1).clamp(min=0))).float()
    # Weighing a change by 4^−age lets a product find the newest: it outweighs the rest.
    age = step.flip(0).float()
    lately = (4**-age * (age < LONGEST_STILL)) @ changed
    still = ((lately + 4.0**-LONGEST_STILL).log() / -math.log(4)).round()
    return torch.ones_like(age) @ changed, torch.minimum(still, filled[:, None] - 1)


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
        self.rests, self.per_still, self.per_missing = rests, 1 / stuck_after, 1 / missing_after

    def forward(self, record: Tensor, still: Tensor, missing: Tensor) -> Tensor:
        away = torch.minimum(*((record - rest).abs() for rest in self.rests)) > 1e-4
        stuck = still * self.per_still * away
        # Squared, since short runs are common and long ones soon become very rare.
        return torch.maximum(stuck * stuck, missing * self.per_missing)
