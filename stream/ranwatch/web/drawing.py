"""Turns numbers into SVG paths, on a canvas of 1000 by 100 that the page stretches."""

from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 1000, 100
OBSERVED, EXPECTED, LOW, HIGH = range(4)  # the columns of a KPI, as in a cell summary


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


def chart(x: np.ndarray, values: np.ndarray, pauses: np.ndarray, reach: float = 0.5) -> Chart:
    """`values` is (points, 4), as in a summary. The lines break before the points in `pauses`.

    An expected range is cut off where it passes the values by `reach` times their own spread.
    """
    values = np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan)
    x, curves = np.insert(x, pauses, 0), np.insert(values, pauses, np.nan, axis=0).T
    pair = curves[:LOW][~np.isnan(curves[:LOW])]
    low, high = (pair.min(), pair.max()) if len(pair) else (0.0, 0.0)
    margin = (high - low) * reach
    curves = curves.clip(low - margin if low < 0 else max(low - margin, 0), high + margin)
    if len(pair):
        low, high = np.nanmin(curves), np.nanmax(curves)
    y = 0.05 + 0.9 * (curves - low) / (high - low) if high > low else curves - low + 0.5
    return Chart(line(x, y[OBSERVED]), line(x, y[EXPECTED]), band(x, *y[LOW:]), low, high)
