"""Learns for how long each KPI may stay unchanged, or missing."""

import math

import torch
from torch import Tensor

from ranwatch_training.models.signals import Vitals

_OFTEN_MISSING = 0.05  # of the records: such a KPI is optional, and never missed
_FEWEST_AWAY = 500  # records away from a KPI's rests; fewer say too little of how it moves


def fit_vitals(
    records: Tensor, still: Tensor, missing: Tensor, window: int, false_alarms: float
) -> Vitals:
    """The three are (n, D), from full windows."""
    rare = 1 - false_alarms / 2
    rests, stuck_after = [], []
    for values, runs in zip(records.T, still.T, strict=True):
        # Where it stays longest, as at zero in an idle UE, and where it saturates.
        rest = torch.stack([values[runs >= runs.max() / 2].mode().values, values.max()])
        runs = runs[(values[:, None] != rest).all(1)]
        longest = math.inf
        if len(runs) >= _FEWEST_AWAY:
            longest = max(3 * runs.quantile(0.99).item(), 1.3 * runs.quantile(rare).item())
        rests.append(rest)
        stuck_after.append(max(longest + 2, window / 2) if longest + 2 < window else math.inf)
    missing_after = (2 * missing.quantile(rare, 0)).clamp(min=max(window / 2, 4))
    missing_after[(missing > 0).float().mean(0) > _OFTEN_MISSING] = math.inf
    return Vitals(torch.stack(rests, 1), torch.tensor(stuck_after), missing_after)
