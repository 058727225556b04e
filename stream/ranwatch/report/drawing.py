"""Turns numbers into SVG paths, on a canvas of 1000 by 100 that the page stretches."""

from typing import NamedTuple

import numpy as np

from ranwatch.report.cases import Case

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


class Chart(NamedTuple):
    observed: str
    expected: str
    low: float
    high: float


def charts(case: Case, gap_ms: float) -> list[Chart]:
    """One for each KPI to blame, from the case's first record to its last."""
    steps = np.diff(case.ts)
    pauses = 1 + np.flatnonzero(steps > max(gap_ms, 3 * np.median(steps)))
    x = np.insert((case.ts - case.ts[0]) / np.ptp(case.ts), pauses, 0)
    drawn = []
    for pair in case.values.T:  # (2, points)
        pair = np.where(np.abs(pair) <= np.finfo(np.float32).max, pair, np.nan)
        pair[np.abs(pair) < 1e-6 * np.nanmax(np.abs(pair))] = 0  # dust left by unscaling
        low, high = np.nanmin(pair), np.nanmax(pair)
        y = 0.05 + 0.9 * (pair - low) / (high - low) if high > low else pair - low + 0.5
        observed, expected = np.insert(y, pauses, np.nan, axis=1)
        drawn.append(Chart(line(x, observed), line(x, expected), low, high))
    return drawn
