"""The charts of one incident in the report."""

from typing import NamedTuple

import numpy as np

from ranwatch.report.cases import Case
from ranwatch.web.drawing import EXPECTED, OBSERVED, Chart, chart


class Charts(NamedTuple):
    first: int  # the times at the left and right edges
    last: int
    by_kpi: list[Chart]  # one for each KPI to blame


def charts(case: Case, gap_ms: float, capture_end: int) -> Charts | None:
    """None if there are too few points to draw."""
    ts, values = case.ts + case.offset_ms, case.values
    if case.is_outage:
        ts, values = _with_silence(case, case.lasts_until(capture_end))
    if len(ts) < 2 or not np.ptp(ts):
        return None
    steps = np.diff(ts)
    pauses = 1 + np.flatnonzero((steps > max(gap_ms, 3 * np.median(steps))) & (not case.is_outage))
    x = (ts - ts[0]) / np.ptp(ts)
    by_kpi = [chart(x, curves.T, pauses) for curves in values.T]
    return Charts(int(ts[0]), int(ts[-1]), by_kpi)


def _with_silence(case: Case, end: int) -> tuple[np.ndarray, np.ndarray]:
    """A silent cell has no summaries. Its reports are drawn as zero until the outage ends."""
    since = case.incident.since
    before, after = case.ts <= since, (case.ts >= end) & (case.ts > since)
    silence = np.full((2, *case.values.shape[1:]), np.nan)
    silence[:, OBSERVED], silence[:, EXPECTED] = 0, case.incident.kpis[0].expected
    return (
        np.concatenate([case.ts[before], [since, end], case.ts[after]]),
        np.vstack([case.values[before], silence, case.values[after]]),
    )
