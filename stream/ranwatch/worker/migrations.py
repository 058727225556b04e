"""Brings a checkpoint of format 1 up to the present format, in memory."""

import io

import msgspec
import numpy as np

from ranwatch.bundle.contents import Bundle
from ranwatch.engine import layouts
from ranwatch.engine.baselines import stored
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.engine.incidents.stage import SavedIncidents
from ranwatch.engine.layouts import NEVER
from ranwatch.engine.series.tracker import Tracker
from ranwatch.engine.state import State, packed
from ranwatch.events import Incident
from ranwatch.records import Series
from ranwatch.worker.checkpoints import Checkpoint, UnusableState

_RENAMED = {
    "clocks": "tracker.clocks",
    "state": "tracker.series",
    "count": "windows.count",
    "missing": "windows.missing",
    "raw": "windows.raw",
    "cluster": "regimes.cluster",
}


class _Run(msgspec.Struct):
    """One series' anomalies."""

    ue: str | None
    since: int
    evidence: float
    peak: float
    calm_ms: int
    incident: Incident | None


class _Format1(msgspec.Struct):
    next_offset: int
    partitions: int
    judge: str
    kpis: list[str]
    window: int
    cells: list[str]
    series: list[Series]
    incidents: dict[str, tuple[list[_Run], Incident | None]]  # by cell: its runs, and its incident
    keys: dict[str, bytes]
    last_seen: dict[str, float]
    arrays: dict[str, bytes]  # in NumPy's .npy format


def from_format_1(payload: bytes, bundle: Bundle) -> Checkpoint:
    """Keeps the windows, the clocks and the open incidents. Baselines start from the bundle's."""
    try:
        old = msgspec.msgpack.decode(payload, type=_Format1)
        arrays = {
            new: np.load(io.BytesIO(old.arrays.pop(name)), allow_pickle=False)
            for name, new in _RENAMED.items()
        }
        arrays |= _detection(old, arrays, bundle)
    except Exception as error:  # NumPy's errors for a bad header have no narrower base
        raise UnusableState("checkpoint_damaged", "its checkpoint cannot be decoded") from error
    of_ues = [run.incident for runs, _ in old.incidents.values() for run in runs if run.ue]
    of_cells = [incident for _, incident in old.incidents.values()]
    incidents = SavedIncidents(list(filter(None, of_ues)), list(filter(None, of_cells)))
    arrays |= {
        "tracker.names": packed((old.cells, old.series)),
        "counters.columns": np.zeros(0, np.int64),
        "counters.last": np.zeros((len(old.series), 2, 0)),
        "incidents.open": packed(incidents),
    }
    return Checkpoint(
        next_offset=old.next_offset,
        partitions=old.partitions,
        method=old.judge,
        unaudited=True,  # its writer may have gone on to open incidents by another rule
        kpis=old.kpis,
        window=old.window,
        last_seen=old.last_seen,
        arrays=arrays,
    )


def _detection(old: _Format1, arrays: State, bundle: Bundle) -> State:
    signals = [signal.identity for signal in bundle.manifest.signals]
    clocks, series = arrays["tracker.clocks"], arrays["tracker.series"]
    places = {name: place for place, name in enumerate(old.cells)}
    place = np.array([places[cell] for cell, _ in old.series], np.int64)
    is_own = np.array([ue is None for _, ue in old.series], bool)
    active_ms = Tracker.of(bundle.manifest).active_ms
    is_active = clocks["elapsed"][place] - series["seen"] <= active_ms
    ues = np.bincount(place[is_active & ~is_own], minlength=len(places))
    has_own = np.bincount(place[is_own], minlength=len(places)) > 0

    cells = {}
    for name, clock, count, own in zip(old.cells, clocks, ues, has_own, strict=True):
        cell = _cell(name, clock, bundle)
        cell["ues"][1], cell["reports_when_empty"] = count, own
        _add_incident(cell, *old.incidents.get(name, ([], None)))
        cells[name] = StoredCell(signals=signals, groups=[], arrays={"cells": cell.tobytes()})
    tracks = np.zeros((len(series), len(signals)), layouts.TRACK)
    tracks["value"] = np.nan
    return {
        "detection.signals": packed(signals),
        "detection.cells": packed((cells, {})),
        "detection.runs": _runs(old, series["last_ts"]),
        "detection.tracks": tracks,
    }


def _cell(name: str, clock: np.void, bundle: Bundle) -> np.ndarray:
    """() STATE. It has no interval and no block under way, so its next record begins both."""
    cell = stored.new_cell(bundle.manifest.period_ms)
    if trained := bundle.baselines.cells.get(name):
        (state,) = np.frombuffer(trained.arrays["cells"], layouts.STATE)
        for field in stored.LEARNED:
            cell[field] = state[field]
    # The last record's time counts, unless it was a stray one.
    is_believed = 0 < clock["last_ts"] - clock["high"] <= bundle.manifest.gap_ms
    cell["now"] = clock["last_ts"] if is_believed else clock["high"]
    cell["steady"] = clock["elapsed"] // max(layouts.SECOND, cell["period_ms"])
    return cell


def _add_incident(cell: np.ndarray, runs: list[_Run], incident: Incident | None) -> None:
    starts = [run.since for run in runs if run.incident and run.ue is not None]
    cell["affected_ues"][1] = len(starts)
    cell["affected_since"][1] = min(starts, default=-NEVER)
    if any(run.incident and run.ue is None for run in runs):
        cell["own_affected_at"] = cell["now"]
    if incident:
        cell["is_open"], cell["opened"], cell["most_ues"] = True, incident.ts, incident.ues
        cell["peak"] = max([incident.score, *(run.peak for run in runs)])


def _runs(old: _Format1, last_ts: np.ndarray) -> np.ndarray:
    runs = np.zeros(len(last_ts), layouts.RUN)
    runs["last_ts"] = last_ts
    for field in ("closed", "counted_in", "suffered_in", "strayed_at"):
        runs[field] = NEVER
    rows = {name: row for row, name in enumerate(old.series)}
    for cell, (theirs, _) in old.incidents.items():
        for run in theirs:
            new = runs[rows[cell, run.ue]]
            for field in ("since", "evidence", "peak", "calm_ms"):
                new[field] = getattr(run, field)
            new["is_open"] = run.incident is not None
            new["has_parent"] = bool(run.incident and run.incident.parent)
    return runs
