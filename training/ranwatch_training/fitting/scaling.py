"""Chooses each KPI's scaling from a sample of records."""

import numpy as np

from ranwatch.engine.scaling import Scaling

_WIDTHS = 4.0 ** np.arange(1, -4, -1)  # in standard deviations, from nearly linear downwards
_HEAVY = 6  # a kurtosis above this is a heavy tail; a Gaussian has 3
_FARTHEST_USUAL = 5  # scaled: a rare but usual value must not look like an outlier


def fit_scaling(rows: np.ndarray) -> Scaling:
    """`rows` is (n, D), with NaN where missing."""
    median, width, offset, spread = np.array([_fit(column) for column in rows.T]).T.tolist()
    return Scaling(median=median, width=width, offset=offset, spread=spread)


def usual_range(rows: np.ndarray) -> list[tuple[float, float]]:
    points = (np.quantile(_present(column), [0.005, 0.995]) for column in rows.T)
    return [(float(low), float(high)) for low, high in points]


def _present(column: np.ndarray) -> np.ndarray:
    values = column[~np.isnan(column)]
    return values if len(values) else np.zeros(1)


def _fit(column: np.ndarray) -> tuple[float, float, float, float]:
    values = np.sort(_present(column))
    median = float(values[len(values) // 2])
    wild = min(max(len(values) // 2000, 2), len(values) // 2)
    deviations = values.clip(values[wild], values[-1 - wild]) - median
    if deviations.std() <= 1e-6 * abs(median) + 1e-30:
        # Nothing says how much a constant may vary, so its own size stands in.
        return median, max(abs(median), 1), 0, 1
    for width in _WIDTHS * deviations.std():
        bent = np.arcsinh(deviations / width)
        centred = bent - bent.mean()
        if np.mean(centred**4) < _HEAVY * bent.var() ** 2:
            break
    farthest = np.quantile(np.abs(centred), 0.999)
    return median, width, bent.mean(), max(bent.std(), farthest / _FARTHEST_USUAL)
