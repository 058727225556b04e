"""Leaves out of training the faults that nobody labelled, where they can be told from traffic."""

from dataclasses import replace

import torch
from torch import Tensor

from ranwatch_training.fitting.descent import apply
from ranwatch_training.models.signals import RECENT, Gaussian, movement, recent
from ranwatch_training.sampling import Samples

_ENOUGH = 2000  # windows, to tell a fault from a tail
_FAR = 4  # times the median distance, from a Gaussian of the nearest nine tenths
_FEWEST, _MOST = 0.005, 0.2  # of the windows: fewer are a tail, and more a way of life


def screen(samples: Samples) -> Samples:
    """Faults in training would use up the false-alarm budget, and lift the line over their like.

    Distance alone cannot find them: where UEs mostly idle, their waking is as rare and as far.
    But waking sets more KPIs moving, and a fault does not. So far windows are left out only where
    the usual window is a lively one, and they are no livelier.
    """
    parts = samples.fit, samples.held_out
    if sum(map(len, parts)) < _ENOUGH:
        return samples
    newest = torch.cat([apply(recent, part.window) for part in parts])
    moving = torch.cat([apply(_moving, part.window, part.filled) for part in parts])
    kept = torch.ones(len(newest), dtype=torch.bool)
    for _ in range(5):
        distance = Gaussian(newest[kept])(newest)
        kept = distance <= distance.quantile(0.9)
    far = distance > _FAR * distance.median().clamp(min=1)
    usual = moving[kept].median()
    if far.float().mean() < _FEWEST or usual < moving.max() / 2 or moving[far].median() > usual:
        return samples

    # Without the blatant faults, the subtle ones stand out from a tail that is now the true one.
    kept = ~far
    for _ in range(4):
        gaussian = Gaussian(newest[kept])
        distance = gaussian(newest)
        middle, upper = distance[kept].quantile(torch.tensor([0.5, 0.9]))
        fence = middle * (upper / middle) ** 3.5
        kept = (distance <= fence) & ~far
    oldest = torch.cat([part.window[:, :RECENT].mean(1) for part in parts])
    records = torch.cat([part.window[:, -1] for part in parts])
    # So go the windows in which a fault has just ended, or has only just begun.
    kept &= (gaussian(oldest) <= fence) & (Gaussian(records[kept])(records) <= fence)
    fit, held_out = kept.split([len(part) for part in parts])
    if min(fit.float().mean(), 2 * held_out.float().mean()) < 1 - _MOST:
        return samples
    return replace(samples, fit=samples.fit[fit], held_out=samples.held_out[held_out])


def _moving(window: Tensor, filled: Tensor) -> Tensor:
    """How many KPIs change within each window."""
    return (movement(window, filled)[0] > 0).sum(1)
