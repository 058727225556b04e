"""Learns for how long each KPI may stay unchanged, or missing."""

import math

import numpy as np
from msgspec.structs import replace

from ranwatch.engine.series.scaling import Scaler
from ranwatch.kpis.catalogue import CatalogueEntry
from ranwatch.kpis.signals import Signal
from ranwatch_training.sampling import WindowSample

_OFTEN_MISSING = 0.05  # of the records: such a KPI is optional, and never missed
_MOST_EPISODES, _RARE = 3, 0.01  # so few and so rare stays are faults in the capture
_FEWEST_AWAY = 500  # records away from a KPI's rests; fewer say too little of how it moves


def with_limits(
    signals: list[Signal],
    entries: list[CatalogueEntry],
    full: WindowSample,
    rows: np.ndarray,
    scaler: Scaler,
    false_alarms: float,
) -> list[Signal]:
    """`full` holds full windows, and `rows` records in the user's units."""
    window, missing = full.window.numpy(), full.missing.numpy()
    length, rare, scaled = window.shape[1], 1 - false_alarms / 10, scaler.scale(rows)
    signals = list(signals)
    for kpi in range(window.shape[2]):
        values = window[:, -1, kpi]
        unchanged = (window[:, :-1, kpi] == values[:, None])[:, ::-1].cumprod(axis=1).sum(axis=1)
        # Its rests: the values at which it may saturate, and its most common one, such as an idle
        # zero.
        stays, counts = np.unique(values[unchanged == length - 1], return_counts=True)
        rests = [values.min(), values.max(), *stays[np.argsort(-counts)[:1]]]
        rare_stays = stays[(counts < _RARE * len(values)) & (len(stays) <= _MOST_EPISODES)]
        away = unchanged[~np.isin(values, [*rests, *rare_stays])]
        is_steady = entries[kpi].steady or not entries[kpi].pages
        is_steady |= signals[kpi].kind in ("load", "errors", "success")
        if len(away) >= _FEWEST_AWAY and not is_steady:
            longest = 2 + max(3 * np.quantile(away, 0.99), 1.4 * np.quantile(away, rare))
            if longest < length:
                # A KPI that can rest at one value may now and then linger at another.
                soonest = (length - 1) * (0.8 if len(stays) else 0.5)
                nearest = [np.abs(scaled[:, kpi] - rest) + np.isnan(rows[:, kpi]) for rest in rests]
                signals[kpi] = replace(
                    signals[kpi],
                    stuck_after=math.ceil(max(longest, soonest)),
                    rests=tuple(float(np.nan_to_num(rows[gap.argmin(), kpi])) for gap in nearest),
                )
        if np.isnan(rows[:, kpi]).mean() <= _OFTEN_MISSING:
            longest = max(2 * np.quantile(missing[:, kpi], rare), length / 2, 4)
            signals[kpi] = replace(signals[kpi], missing_after=math.ceil(longest))
    return signals
