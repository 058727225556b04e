"""Sets the anomaly line from the false-alarm budget."""

import math

import numpy as np
import torch
from torch import Tensor

from ranwatch.bundle.manifest import Thresholds
from ranwatch_training.fitting.descent import apply
from ranwatch_training.models.detector import CONTEXT, Detector
from ranwatch_training.sampling import Sample, Samples

_FEWEST_OVER = 50  # values over a quantile, for it to be trusted: they come in runs
_FOR_EACH_FILL = 20_000  # windows


def passed_by(values: Tensor, share: float) -> float:
    """The value that `share` of such values pass.

    A sample that is too small for `share` has not seen the tail, so it gets a margin: half of
    the rise over its own top values, and at most 15% for each fourfold shortfall.
    """
    trusted = min(max(share, _FEWEST_OVER / len(values)), 0.5)
    least, lower, line = np.quantile(values.numpy(), [0, 1 - trusted, 1 - share]).tolist()
    most = (line - min(least, 0)) * (1.15 ** math.log(trusted / share, 4) - 1)
    return line + min((line - lower) / 2, most)


def cut_short(sample: Sample, filled: int) -> tuple[Tensor, Tensor, Tensor]:
    """The inputs of windows, had their series begun only `filled` records before their end."""
    length = sample.window.shape[1]
    window = sample.window[:, torch.arange(length).clamp(min=length - filled)]
    return window, sample.filled.clamp(max=filled), sample.missing


def calibrate(detector: Detector, samples: Samples, false_alarms: float) -> Thresholds:
    def measure(*inputs: Tensor) -> Tensor:
        reading = detector.read(*inputs)
        return torch.column_stack([*reading[1:4], reading.oddness, reading.context])

    def combined(measured: Tensor) -> Tensor:
        return detector.combine(measured[:, 3], measured[:, 4:])

    held, fit = samples.held_out, samples.fit
    on_held, on_fit = apply(measure, *held.inputs), apply(measure, *fit.inputs)
    usual = torch.maximum(on_held[:, 4:].quantile(0.9, 0), on_fit[:, 4:].quantile(0.9, 0))
    # A signal that never stirred in training must not outweigh the rest when it does.
    weight, least = torch.tensor(list(CONTEXT.values())).T
    detector.weights = weight / usual.maximum(least)

    # Few windows are caught filling, so full ones are cut short to learn what that does.
    length = fit.window.shape[1]
    long = Sample.join([part[part.full].thinned(_FOR_EACH_FILL // 2) for part in (held, fit)])
    fills = sorted({min(2**power, length) for power in range(10)})
    cut = [combined(apply(measure, *cut_short(long, filled))) for filled in fills]
    heights = [passed_by(scores, false_alarms) for scores in cut]
    shape = torch.from_numpy(np.interp(range(length + 1), fills, heights)).float()
    shape = shape.clamp(min=heights[-1])  # less evidence is never a reason for a lower line

    # The held-out stretches set the line. The fitted ones can only raise it, which they do when
    # a rare but usual state, such as waking, fell wholly among them.
    detector.lines = shape * max(
        passed_by(combined(measured) / shape[part.filled.long()], false_alarms)
        for measured, part in ((on_held, held), (on_fit, fit))
    )
    on_full = on_held[held.full] if held.full.any() else on_held
    return Thresholds(
        false_alarms=false_alarms,
        energy=passed_by(on_full[:, 0], false_alarms),
        reconstruction_error=passed_by(on_full[:, 1], false_alarms),
        ae_error=passed_by(on_held[:, 2], false_alarms),
    )
