"""Learns for how long each KPI may stay unchanged, or missing."""

import math

import torch
from torch import Tensor

from ranwatch_training.models.signals import LONGEST_STILL, Vitals

_OFTEN_MISSING = 0.05  # of the records: such a KPI is optional, and never missed
_FEWEST_AWAY = 500  # records away from a KPI's rests; fewer say too little of how it moves


def fit_vitals(
    records: Tensor, still: Tensor, missing: Tensor, window: int, false_alarms: float
) -> Vitals:
    """The three are (n, D), from full windows."""
    rare, reach = 1 - false_alarms / 10, min(window - 1, LONGEST_STILL)
    rests, stuck_after = [], []
    for values, runs in zip(records.T, still.T, strict=True):
        # Where it saturates, and where it most often stays, as at zero in an idle UE.
        stays = values[runs >= reach]
        rest = torch.stack([values.max(), stays.mode().values if len(stays) else values.max()])
        runs = runs[(values[:, None] != rest).all(1)]
        longest = math.inf
        if len(runs) >= _FEWEST_AWAY:
            longest = 2 + max(3 * runs.quantile(0.99).item(), 1.4 * runs.quantile(rare).item())
        rests.append(rest)
        # A KPI that can rest at one value may now and then linger at another.
        soonest = reach * (0.8 if len(stays) else 0.5)
        stuck_after.append(max(longest, soonest) if longest <= reach else math.inf)
    missing_after = (2 * missing.quantile(rare, 0)).clamp(min=max(window / 2, 4))
    missing_after[(missing > 0).float().mean(0) > _OFTEN_MISSING] = math.inf
    return Vitals(torch.stack(rests, 1), torch.tensor(stuck_after), missing_after)
