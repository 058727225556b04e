"""Unpacks an incident's excerpt, for drawing."""

from typing import NamedTuple

import numpy as np

from ranwatch.events import Incident

LEADING_COLUMNS = 3  # of a point, before its KPIs: the time, the cluster and the energy


class Trace(NamedTuple):
    """One KPI, in the units of the input. NaN stands for a value or an end that is not known."""

    values: np.ndarray  # (points,)
    expected: float
    low: float
    high: float


class Traces(NamedTuple):
    """An `open` event has the time before the incident, and a `close` adds the rest."""

    ts: np.ndarray  # (points,) int64 epoch milliseconds, in order but not evenly spaced
    cluster: np.ndarray  # (points,) int64, -1 where not known; for a cell, the most common one
    energy: np.ndarray  # (points,) NaN where not known; for a cell, the mean
    kpis: dict[str, Trace]  # in the order of the incident's `kpis`
    ues: tuple[str, ...]


def read(incident: Incident) -> Traces | None:
    """None if it has no excerpt, or a damaged one. An outage and an older event have none."""
    excerpt, kpis = incident.excerpt, len(incident.kpis)
    width = LEADING_COLUMNS + kpis
    if excerpt is None or len(excerpt.points) % (4 * width) or len(excerpt.ranges) != 8 * kpis:
        return None
    points = np.frombuffer(excerpt.points, "<f4").reshape(-1, width).astype(np.float64)
    points = points[np.isfinite(points[:, 0])]
    points = points[np.argsort(points[:, 0], kind="stable")]
    seconds, cluster, energy, *values = points.T
    ranges = np.frombuffer(excerpt.ranges, "<f4").reshape(kpis, 2).tolist()
    return Traces(
        ts=incident.since + np.rint(1000 * seconds).astype(np.int64),
        cluster=np.where(np.isfinite(cluster), cluster, -1).astype(np.int64),
        energy=energy,
        kpis={
            kpi.name: Trace(column, kpi.expected, *ends)
            for kpi, column, ends in zip(incident.kpis, values, ranges, strict=True)
        },
        ues=tuple(excerpt.ues),
    )
