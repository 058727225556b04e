"""Measures the models' outputs on held-out windows."""

import math

import numpy as np
import torch
from torch import Tensor

from ranwatch.bundle.manifest import ScoreSettings, Thresholds
from ranwatch.engine.models import model_outputs
from ranwatch_training.fitting.descent import apply
from ranwatch_training.models.fused import FusedModel
from ranwatch_training.sampling import TrainingSamples, WindowSample

_FEWEST_OVER = 50  # values over a quantile, for it to be trusted: they come in runs
_LEAST_USUAL = (1.0, 0.1, 1.0, 0.1)


def passed_by(values: Tensor, share: float) -> float:
    """The value that `share` of such values exceed.

    A sample that is too small for `share` has not seen the tail, so it gets a margin: half of
    the rise over its own top values, and at most 15% for each fourfold shortfall.
    """
    trusted = min(max(share, _FEWEST_OVER / len(values)), 0.5)
    least, lower, line = np.quantile(values.numpy(), [0, 1 - trusted, 1 - share]).tolist()
    most = (line - min(least, 0)) * (1.15 ** math.log(trusted / share, 4) - 1)
    return line + min((line - lower) / 2, most)


def calibrate(
    detector: FusedModel, samples: TrainingSamples, false_alarms: float
) -> tuple[Thresholds, ScoreSettings]:
    """The thresholds of the flag `unusual`, and each of the models' distances in training."""
    held = samples.held_out
    full = held[held.full] if held.full.any() else held
    on_held, on_full = (_outputs(detector, part) for part in (held, full))
    thresholds = Thresholds(
        false_alarms=false_alarms,
        energy=passed_by(on_full["energy"], false_alarms),
        reconstruction_error=passed_by(on_full["reconstruction_error"], false_alarms),
        ae_error=passed_by(on_held["ae_error"], false_alarms),
    )
    least_energy = -detector.dagmm.mixture.log_peaks.logsumexp(0).item()
    distances = model_outputs.distances(
        {name: it.numpy() for name, it in on_held.items()}, least_energy
    )
    # A distance that never moved in training must not outweigh the rest when it does.
    usual = np.maximum(np.quantile(distances, 0.9, axis=1), _LEAST_USUAL)
    return thresholds, ScoreSettings(
        least_energy=least_energy, usual_distances=tuple(usual.tolist())
    )


def _outputs(detector: FusedModel, sample: WindowSample) -> dict[str, Tensor]:
    columns = apply(lambda window: torch.column_stack(detector(window)), sample.window)
    return dict(zip(detector.outputs, columns.T, strict=True))
