"""Describes each of the mixture's components by the KPIs that set it apart."""

import numpy as np
from torch import Tensor

from ranwatch.bundle.manifest import Regime
from ranwatch.engine.series.scaling import Scaler

_APART = 0.35  # standard deviations from the mean of all windows


def describe(
    windows: Tensor, cluster: Tensor, components: int, kpis: list[str], scaler: Scaler
) -> list[Regime]:
    """Two KPIs set a regime apart from the whole, and a third from the regime most like it."""
    level = windows.mean(1).numpy()  # (n, D)
    standard = (level - level.mean(0)) / (level.std(0) + 0.1)
    members = {k: (cluster == k).numpy() for k in cluster.unique().tolist()}
    centres = {k: standard[inside].mean(0) for k, inside in members.items()}
    regimes = [Regime(description="unused", share=0)] * components
    for k, centre in centres.items():
        named = [kpi for kpi in np.argsort(-np.abs(centre))[:2] if abs(centre[kpi]) >= _APART]
        words = {kpi: "high" if centre[kpi] > 0 else "low" for kpi in named}
        gaps = [centre - other for j, other in centres.items() if j != k]
        if gaps:
            gap = min(gaps, key=lambda gap: gap @ gap)
            gap[named] = 0
            if gap[kpi := np.abs(gap).argmax()]:
                words[kpi] = "higher" if gap[kpi] > 0 else "lower"
        typical = scaler.unscale(np.median(level[members[k]], 0))
        traits = [f"{word} {kpis[kpi]} ({_round(typical[kpi])})" for kpi, word in words.items()]
        description = ", ".join(traits) or "near the average in every KPI"
        regimes[k] = Regime(description=description, share=round(float(members[k].mean()), 4))
    return regimes


def _round(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0.0:.3g}"
