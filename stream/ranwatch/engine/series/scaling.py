"""From the user's units to the models' inputs, and back. Each record is scaled once."""

import msgspec
import numpy as np

_FARTHEST = 1e12  # in widths: keeps every finite input finite through float32


class Scaling(msgspec.Struct, frozen=True, kw_only=True):
    """scaled = (asinh((x − median) / width) − offset) / spread, with one value for each KPI.

    A KPI is linear within `width` of its median and logarithmic beyond it, so a small width tames
    a heavy tail and a large one gives plain standardisation.
    """

    median: list[float]
    width: list[float]
    offset: list[float]
    spread: list[float]


class Scaler:
    def __init__(self, scaling: Scaling) -> None:
        self._median = np.array(scaling.median)
        self._per_width = 1 / np.array(scaling.width)
        self._offset = np.array(scaling.offset, np.float32)
        self._spread = np.array(scaling.spread, np.float32)

    def scale(self, values: np.ndarray) -> np.ndarray:
        """(…, KPIs) in the user's units → float32. NaN takes the training median."""
        widths = (values - self._median) * self._per_width
        widths = widths.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        widths[np.isnan(widths)] = 0
        return (np.arcsinh(widths) - self._offset) / self._spread

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """(…, KPIs) scaled → float64 in the user's units."""
        bound = np.arcsinh(_FARTHEST)
        bent = (scaled.astype(np.float64) * self._spread + self._offset).clip(-bound, bound)
        return np.sinh(bent) / self._per_width + self._median
