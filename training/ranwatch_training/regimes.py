"""Describes each of the mixture's components by the KPIs that set it apart."""

import numpy as np
from torch import Tensor

from ranwatch.engine.scaling import Scaler
from ranwatch.manifest import Regime

_APART = 0.35  # standard deviations from the mean of all windows


def describe(
    windows: Tensor, cluster: Tensor, components: int, kpis: list[str], scaler: Scaler
) -> list[Regime]:
    level = windows.mean(1).numpy()  # (n, D)
    regimes = []
    for component in range(components):
        inside = (cluster == component).numpy()
        description = "unused"
        if inside.any():
            apart = (level[inside].mean(0) - level.mean(0)) / (level.std(0) + 0.1)
            typical = scaler.unscale(np.median(level[inside], 0))
            traits = [
                f"{'high' if apart[kpi] > 0 else 'low'} {kpis[kpi]} ({_round(typical[kpi])})"
                for kpi in np.argsort(-np.abs(apart))[:3]
                if abs(apart[kpi]) >= _APART
            ]
            description = ", ".join(traits) or "near the average in every KPI"
        regimes.append(Regime(description=description, share=round(float(inside.mean()), 4)))
    return regimes


def _round(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0.0:.3g}"
