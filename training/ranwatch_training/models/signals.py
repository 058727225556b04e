"""The cheap signals that stand beside the papers' models."""

import torch
from torch import Tensor, nn

from ranwatch_training.models.mixture import Mixture

RECENT = 6  # records: enough to average noise away, and few enough to follow a fault at once


class Gaussian(nn.Module):
    """The Mahalanobis distance, (B,), from the points (n, D) that it was made of."""

    def __init__(self, points: Tensor, floor: float) -> None:
        super().__init__()
        self.mixture = Mixture.estimate(points, torch.ones(len(points), 1), floor)

    def forward(self, points: Tensor) -> Tensor:
        return torch.linalg.vector_norm(self.mixture.whitened(points), dim=1)


def recent(window: Tensor) -> Tensor:
    return window[:, -RECENT:].mean(1)


def movement(window: Tensor, filled: Tensor) -> tuple[Tensor, Tensor]:
    """How many of the window's steps changed each KPI, and how many since it last did: (B, D)."""
    steps, kpis = int(window.shape[1]) - 1, int(window.shape[2])
    flat = window.flatten(1)
    held = (flat[:, kpis:] == flat[:, :-kpis]).float().reshape(-1, steps, kpis)
    # A step that changed gives its age, and one that held gives more than any age.
    age = torch.arange(steps - 1, -1, -1.0)[:, None].repeat(1, kpis)
    still = torch.maximum(held * steps, age).amin(1)
    return steps - held.sum(1), torch.minimum(still, filled[:, None] - 1)


class Liveliness(nn.Module):
    """How unusual the KPIs' rates of change are, whatever their sizes."""

    def __init__(self, changes: Tensor, steps: int) -> None:
        """`changes` (n, D) is from full windows of `steps` steps."""
        super().__init__()
        self.steps, self.usual = steps, changes.mean(0) / steps
        self.gaussian = Gaussian(changes, floor=(steps / 24) ** 2)

    def forward(self, changes: Tensor, filled: Tensor) -> Tensor:
        # Steps that a window does not have yet count as usual ones.
        return self.gaussian(changes + (self.steps + 1 - filled)[:, None] * self.usual)


class Vitals(nn.Module):
    """Whether each KPI is still being measured: (B, D), 1 or more where it is stuck or missing."""

    def __init__(self, rests: Tensor, stuck_after: Tensor, missing_after: Tensor) -> None:
        """A KPI may stay at its two `rests`, (2, D). The others are (D,), in records."""
        super().__init__()
        self.rests = rests
        self.per_still, self.per_missing = 1 / stuck_after, 1 / missing_after

    def forward(self, record: Tensor, still: Tensor, missing: Tensor) -> Tensor:
        away = ((record - self.rests[0]) * (record - self.rests[1])).abs() > 1e-4
        stuck = still * self.per_still * away
        # Squared, since short runs are common and long ones soon become very rare.
        return torch.maximum(stuck * stuck, missing * self.per_missing)
