"""Chooses what the charts show. `web.drawing` draws them."""

from typing import NamedTuple

import numpy as np

from ranwatch import excerpts, limits
from ranwatch.console.history import CellHistory
from ranwatch.events import REPORTS, Incident
from ranwatch.kpis.signals import UES, WITH_TRAFFIC
from ranwatch.web import drawing
from ranwatch.web.drawing import EXPECTED, HIGH, LOW, OBSERVED

_REACH = 2.0  # so that ordinary noise does not fill a chart's height
_MOST_CELL_CHARTS = 40
_LABELS = {UES: "Active UEs", WITH_TRAFFIC: "Share of UEs with traffic"}


class Axis(NamedTuple):
    """The times at the left and right edges."""

    first: int
    last: int

    def x(self, ts: np.ndarray) -> np.ndarray:
        return np.clip((ts - self.first) / max(self.last - self.first, 1), 0, 1)

    def stretch(self, start: int, end: int) -> tuple[float, float]:
        """The left edge and the width on the canvas, wide enough to be seen."""
        left, right = (self.x(np.array([start, end])) * drawing.WIDTH).round(1).tolist()
        return min(left, drawing.WIDTH - 3), round(max(right - left, 3), 1)


class Curves(NamedTuple):
    ts: np.ndarray  # (points,)
    values: np.ndarray  # (points, 4)
    pauses: np.ndarray = np.zeros(0, int)  # the points that follow a gap


class Figure(NamedTuple):
    title: str
    chart: drawing.Chart
    readings: dict[str, float | None]  # such as before, during and after
    expected: float | None
    low: float | None
    high: float | None


class Lane(NamedTuple):
    """When the records were in one regime."""

    regime: int
    path: str
    before: float | None  # the share of points
    during: float | None


class IncidentFigures(NamedTuple):
    axis: Axis
    kpis: list[Figure]
    excerpt_axis: Axis  # of the next two, which end with the latest event
    energy: Figure | None
    regimes: list[Lane]


class CellFigures(NamedTuple):
    axis: Axis
    kpis: list[Figure]
    left_out: int


def _median(values: np.ndarray) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


def _extreme(values: np.ndarray, is_low: bool) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.min() if is_low else known.max()) if len(known) else None


def _only_observed(values: np.ndarray, *rest: float) -> np.ndarray:
    """(points, 4), with `rest` as the expected value and its range at every point."""
    others = np.full((len(values), 3), rest or np.nan)
    return np.column_stack([values, others])


def _curves(history: CellHistory, values: np.ndarray) -> Curves:
    steps = np.maximum(history.step_ms[1:], history.step_ms[:-1])
    return Curves(history.ts, values, 1 + np.flatnonzero(np.diff(history.ts) > 2.5 * steps))


def _figure(
    name: str, curves: Curves, axis: Axis, readings: dict[str, float | None], usual: slice
) -> Figure:
    """`usual` picks the points that say what is expected."""
    return Figure(
        _LABELS.get(name, name),
        drawing.chart(axis.x(curves.ts), curves.values, curves.pauses, _REACH),
        readings,
        *(_median(curves.values[usual, column]) for column in (EXPECTED, LOW, HIGH)),
    )


def of_cell(history: CellHistory, end: int) -> CellFigures | None:
    if len(history.ts) < 2:
        return None
    axis = Axis(int(history.ts[0]), max(int(history.ts[-1]), end))
    series = {"Anomaly score": _only_observed(history.score, np.nan, 0, 1)} | history.kpis
    measured = {name: it for name, it in series.items() if np.isfinite(it[:, OBSERVED]).any()}
    if not history.kpis[UES][:, OBSERVED].any():  # a feed of whole cells
        del measured[UES]
    last = slice(-1, None)
    figures = [
        _figure(
            name, _curves(history, values), axis, {"Latest": _median(values[last, OBSERVED])}, last
        )
        for name, values in list(measured.items())[:_MOST_CELL_CHARTS]
    ]
    return CellFigures(axis, figures, len(measured) - len(figures))


def of_incident(
    incident: Incident, history: CellHistory | None, end: int
) -> IncidentFigures | None:
    """`history` is its cell's, and `end` is the time that the incident has lasted until."""
    traces = excerpts.read(incident)
    if traces and not (len(traces.ts) and (abs(traces.ts.astype(float)) < limits.LATEST_TS).all()):
        traces = None
    series = _kpi_curves(incident, history, traces, end)
    if not series:
        return None
    times = [curves.ts for curves in series.values()]
    axis = Axis(int(min(ts[0] for ts in times)), int(max(ts[-1] for ts in times)))
    kpis = [_phased(incident, name, curves, axis) for name, curves in series.items()]
    if not traces:
        return IncidentFigures(axis, kpis, axis, None, [])
    short = Axis(int(traces.ts[0]), int(traces.ts[-1]))
    energy = None
    if np.isfinite(traces.energy).any():
        energy = _phased(
            incident, "Energy", Curves(traces.ts, _only_observed(traces.energy)), short
        )
    return IncidentFigures(axis, kpis, short, energy, _lanes(incident, traces, short))


def _phased(incident: Incident, name: str, curves: Curves, axis: Axis) -> Figure:
    """A figure with readings from before, during and after the incident."""
    observed = curves.values[:, OBSERVED]
    before, during, after = (observed[it] for it in _phases(incident, curves.ts).values())
    has_fallen = any(it.name == name and (it.observed or 0) < it.expected for it in incident.kpis)
    # An incident ends with some calm time, which would hide a short fault from a median.
    readings = {"Before": _median(before), "During, worst": _extreme(during, has_fallen)}
    if len(after):
        readings["After"] = _median(after)
    elif incident.event == "close":
        readings["At the end"] = _median(observed[-1:])
    return _figure(name, curves, axis, readings, slice(None))


def _phases(incident: Incident, ts: np.ndarray) -> dict[str, np.ndarray]:
    before = ts < incident.since
    after = (ts > incident.ts) & (incident.event == "close")
    return {"Before": before, "During": ~(before | after), "After": after}


def _kpi_curves(
    incident: Incident, history: CellHistory | None, traces: excerpts.Traces | None, end: int
) -> dict[str, Curves]:
    """A cell's summaries go on during and after its incident. An excerpt is only as of an event."""
    if incident.is_outage:
        return {REPORTS: _reports(incident, history, end)} if history else {}
    series = {}
    if traces:
        series = {name: Curves(traces.ts, _only_observed(*it)) for name, it in traces.kpis.items()}
    if history and len(history.ts) > 1:
        middles = history.ts + history.step_ms.min() // 2  # of the intervals
        history = history._replace(ts=middles)
        phases = _phases(incident, history.ts)
        is_whole = phases["Before"].any() and phases["During"].any()
        for kpi in incident.kpis:
            if kpi.name in history.kpis and (is_whole or kpi.name not in series):
                series[kpi.name] = _curves(history, history.kpis[kpi.name])
    return series


def _reports(incident: Incident, history: CellHistory, end: int) -> Curves:
    """A silent cell has no summaries. Its reports are drawn as zero until the outage ends."""
    counts = np.maximum(history.kpis[UES][:, OBSERVED], 1) if history.kpis else np.zeros(0)
    before, after = history.ts < incident.since, history.ts > end
    ts = np.concatenate([history.ts[before], [incident.since, end], history.ts[after]])
    counts = np.concatenate([counts[before], [0, 0], counts[after]])
    return Curves(ts, _only_observed(counts, incident.kpis[0].expected, np.nan, np.nan))


def _lanes(incident: Incident, traces: excerpts.Traces, axis: Axis) -> list[Lane]:
    x = axis.x(traces.ts)
    borders = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    edges = np.column_stack([borders[:-1], borders[1:]])
    phases, known = _phases(incident, traces.ts), traces.cluster >= 0

    def lane(regime: int) -> Lane:
        is_in = traces.cluster == regime
        parts = (is_in[phases[name] & known] for name in ("Before", "During"))
        shares = (float(part.mean()) if len(part) else None for part in parts)
        return Lane(regime, drawing.columns(edges, is_in.astype(float)), *shares)

    return list(map(lane, np.unique(traces.cluster[known]).tolist()))
