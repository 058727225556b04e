"""Chooses each KPI's scaling from a sample of records."""

import numpy as np

from ranwatch.engine.series.scaling import Scaler, Scaling

_HEAVY = 6  # a kurtosis above this is a heavy tail; a Gaussian has 3
_FARTHEST_USUAL = 5  # scaled: a rare but usual value must not look like an outlier
_IMPLAUSIBLE = 1000  # times the range of all but the few most extreme values


def fit_scaling(rows: np.ndarray) -> Scaling:
    """`rows` is (n, D), with NaN where missing."""
    median, width, offset, spread = np.array([_fit(column) for column in rows.T]).T.tolist()
    return Scaling(median=median, width=width, offset=offset, spread=spread)


def usual_range(rows: np.ndarray) -> list[tuple[float, float]]:
    points = (np.quantile(_winsorised(_present(column)), [0.005, 0.995]) for column in rows.T)
    return [(float(low), float(high)) for low, high in points]


def _present(column: np.ndarray) -> np.ndarray:
    values = column[~np.isnan(column)]
    return values if len(values) else np.zeros(1)


def _fit(column: np.ndarray) -> tuple[float, float, float, float]:
    values = _winsorised(_present(column))
    median = float(np.quantile(values, 0.5, method="higher"))
    deviations = values - median
    if deviations.std() <= 1e-6 * abs(median) + 1e-30:
        # Nothing says how much a constant may vary, so its own size stands in.
        return median, 4 * max(abs(median), 1), 0, 1
    width = 4 * deviations.std()  # nearly linear
    if np.mean((values - values.mean()) ** 4) > _HEAVY * values.var() ** 2:
        width = min(values.std() / 4, 2 * np.quantile(np.abs(deviations[deviations != 0]), 0.25))
    bent = np.arcsinh(deviations / width)
    farthest = np.quantile(np.abs(bent - bent.mean()), 0.999)
    return median, width, bent.mean(), max(bent.std(), farthest / _FARTHEST_USUAL)


def _winsorised(values: np.ndarray) -> np.ndarray:
    """Sorted, with the few most extreme values pulled in to the next."""
    values = np.sort(values)
    few = min(max(len(values) // 2000, 2), len(values) // 2)
    return values.clip(values[few], values[-1 - few])


def plausible_range(rows: np.ndarray) -> np.ndarray:
    """(2, D) in the user's units. A value outside it is no measurement, as 2³² − 1 is no delay."""
    low, high = np.array([_winsorised(_present(column))[[0, -1]] for column in rows.T]).T
    margin = np.where(high > low, _IMPLAUSIBLE * (high - low), np.inf)
    return np.array([low - margin, high + margin])


def outlier_limits(rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """(D,) scaled: a value past this is an outlier, which must not affect any model."""
    extremes = np.array([_winsorised(_present(column))[[0, -1]] for column in rows.T]).T
    return 2 * np.abs(Scaler(scaling).scale(extremes)).max(0) + 1
