"""Turns numbers into SVG paths, on a canvas of 1000 by 100 that the page stretches."""

from typing import NamedTuple

import numpy as np

from ranwatch.report.cases import EXPECTED, LOW, OBSERVED, Case

WIDTH, HEIGHT = 1000, 100


def line(x: np.ndarray, y: np.ndarray) -> str:
    """Through points from 0 to 1, with y upward. A NaN breaks it, and a lone point is a dot."""
    known = ~np.isnan(y)
    joined = np.append(False, known[:-1])[known]
    words = " ".join(np.where(joined, "%d,%.1f", "M%d,%.1fh0L").tolist())
    points = np.column_stack([np.rint(x * WIDTH), (1 - y) * HEIGHT])[known]
    return words.replace("L M", "M").removesuffix("L") % tuple(points.ravel().tolist())


def columns(edges: np.ndarray, heights: np.ndarray) -> str:
    """A filled column from the floor to each height, between its (left, right) edges."""
    outline = np.column_stack([(1 - heights) * HEIGHT, edges * WIDTH]).tolist()
    words, end = [], None
    for top, left, right in outline:
        if left != end:  # across a pause, along the floor
            words.append(f"V{HEIGHT}H{left:.1f}")
        words.append(f"V{top:.1f}H{right:.1f}")
        end = right
    return f"M0,{HEIGHT}{''.join(words)}V{HEIGHT}Z"


def band(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> str:
    """The area between two curves, where both are known."""
    known = np.flatnonzero(~np.isnan(low + high))
    runs = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    outlines = (
        line(np.append(x[run], x[run[::-1]]), np.append(low[run], high[run[::-1]]))
        for run in runs
        if len(run) > 1
    )
    return "".join(f"{outline}Z" for outline in outlines)


class Chart(NamedTuple):
    observed: str
    expected: str
    expected_range: str
    low: float
    high: float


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
    x = np.insert((ts - ts[0]) / np.ptp(ts), pauses, 0)
    values = np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan)
    by_kpi = [_chart(x, curves) for curves in np.insert(values, pauses, np.nan, axis=0).T]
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


def _chart(x: np.ndarray, curves: np.ndarray) -> Chart:
    """`curves` is (4, points). A range that is far wider than the values is cut off."""
    pair = curves[:LOW][~np.isnan(curves[:LOW])]
    low, high = (pair.min(), pair.max()) if len(pair) else (0.0, 0.0)
    margin = (high - low) / 2
    curves = curves.clip(low - margin if low < 0 else max(low - margin, 0), high + margin)
    if len(pair):
        low, high = np.nanmin(curves), np.nanmax(curves)
    y = 0.05 + 0.9 * (curves - low) / (high - low) if high > low else curves - low + 0.5
    return Chart(line(x, y[OBSERVED]), line(x, y[EXPECTED]), band(x, *y[LOW:]), low, high)
