"""An incident's footprint: the signals that it affected, and how far each one went.

An incident's event names only three KPIs, as they were at its opening. An accept needs all of them.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import layouts
from ranwatch.engine.layouts import CELL, OWN, PAST, SUMMARY, UE, Memory
from ranwatch.events import Blame

# Finished footprints are stored in float32, which is half the size.
_KEPT = np.dtype(
    [(name, "<f4", layouts.FOOTPRINT[name].shape) for name in layouts.FOOTPRINT.names or ()]
)
_SUMMED = ("count", "notable", "anomalous", "stuck", "total")
# A signal is affected if this share of its readings was notable, or the second was anomalous.
_NOTABLE_SHARE, _ANOMALOUS_SHARE = 0.1, 0.01
_LASTING_SHARE = 0.25


class Footprint(Struct, frozen=True):
    since: int  # of the incident
    graph_score: float
    marks: dict[str, bytes]  # by signal's identity: a row for each group

    def unpack(self, signals: Sequence[str]) -> np.ndarray:
        """(3, F) FOOTPRINT"""
        marks = np.zeros((3, len(signals)), layouts.FOOTPRINT)
        for index, signal in enumerate(signals):
            if signal in self.marks:
                marks[:, index] = np.frombuffer(self.marks[signal], _KEPT)
        return marks


def pack(marks: np.ndarray, signals: Sequence[str], since: int, graph_score: float) -> Footprint:
    """Keeps the affected signals of `marks`, which is (3, F) FOOTPRINT."""
    with np.errstate(over="ignore"):
        kept = marks.astype(_KEPT)
    wanted = np.flatnonzero(is_shifted(marks) | is_stuck(marks)).tolist()
    return Footprint(since, graph_score, {signals[i]: kept[:, i].tobytes() for i in wanted})


def _share(marks: np.ndarray, field: str) -> np.ndarray:
    return np.asarray(marks[field] / np.maximum(marks["count"][..., CELL] + marks["stuck"], 1))


def is_shifted(marks: np.ndarray) -> np.ndarray:
    """(F,)"""
    often = _share(marks, "notable") >= _NOTABLE_SHARE
    return np.any(often | (_share(marks, "anomalous") >= _ANOMALOUS_SHARE), axis=0)


def is_lasting(marks: np.ndarray) -> np.ndarray:
    """(F,) Leaves out a short fault in other KPIs, which a long incident may have held."""
    lasting = np.any(_share(marks, "notable") >= _LASTING_SHARE, axis=0)
    return lasting if lasting.any() else is_shifted(marks)


def is_stuck(marks: np.ndarray) -> np.ndarray:
    """(F,) whether each signal was stuck or missing."""
    return np.any(_share(marks, "stuck") >= _NOTABLE_SHARE, axis=0)


def leading(marks: np.ndarray) -> tuple[int, int]:
    """The group and the signal that were most often anomalous."""
    weight = _share(marks, "anomalous") + _share(marks, "notable")
    weight[:, -1] /= 100  # the models' signal, if there is no other
    group, index = np.unravel_index(weight.argmax(), weight.shape)
    return int(group), int(index)


def merge(parts: Sequence[Footprint], signals: Sequence[str]) -> Footprint:
    """Merges the footprints of consecutive incidents, given with the oldest first."""
    marks: dict[str, bytes] = {}
    merged = parts[0].unpack(signals)
    for part in parts[1:]:
        later = part.unpack(signals)
        for name in _SUMMED:
            merged[name] += later[name]
        for name in ("peak", "precision"):
            merged[name] = np.maximum(merged[name], later[name])
        seen = later["count"][..., CELL] > 0
        for name in ("recent", "power", "expected"):
            merged[name][seen] = later[name][seen]
    with np.errstate(over="ignore"):
        kept = merged.astype(_KEPT)
    for index, signal in enumerate(signals):
        if any(signal in part.marks for part in parts):
            marks[signal] = kept[:, index].tobytes()
    return Footprint(parts[0].since, max(part.graph_score for part in parts), marks)


def fill_groups(marks: np.ndarray, is_load: np.ndarray) -> np.ndarray:
    """Fills missing UE marks from the summaries, and the reverse, since both deviate alike."""
    marks, seen = marks.copy(), marks["count"][..., CELL] > 0
    for target, source in ((UE, SUMMARY), (SUMMARY, UE)):
        lacking = ~seen[target] & seen[source] & ~is_load
        marks[target, lacking] = marks[source, lacking]
    return marks


def of_blame(
    kpis: Sequence[Blame], manifest: Manifest, memory: Memory, place: int, is_level: bool
) -> np.ndarray:
    """(3, F) FOOTPRINT from an event's own figures, where the recorded one has been lost."""
    marks = np.zeros((3, len(manifest.signals)), layouts.FOOTPRINT)
    for kpi in kpis:
        for index, signal in enumerate(manifest.signals):
            if kpi.name != (signal.name if signal.form in ("in_use", "ues") else signal.kpi):
                continue
            if kpi.stuck or kpi.observed is None:
                marks["stuck"][:, index] = 1
                continue
            values = np.array([kpi.observed, kpi.expected])
            if signal.form == "shortfall":
                values = np.maximum(signal.constant - values, 0)
            elif signal.form not in ("plain", "light_load", "in_use", "ues"):
                continue  # it depends on another KPI, whose value is not known
            sign = -1 if signal.worse == "low" else 1
            observed, expected = sign * np.sign(values) * np.abs(values) ** (1 / signal.root)
            for group in (UE, OWN, SUMMARY):
                mark, deviation = marks[group, index], observed - expected
                centre = memory.baselines["centre"][place, group, index]
                if np.isnan(centre) or (signal.kind == "load" and group == UE):
                    continue
                if is_level and abs(observed - centre) < abs(deviation) / 2:
                    continue  # this baseline, of a later training, has the new level already
                mark["count"][CELL] = mark["notable"] = mark["anomalous"] = mark["precision"] = 1
                mark["total"][CELL] = mark["recent"][CELL] = deviation
                mark["expected"], mark["peak"][[CELL, PAST]] = expected, abs(deviation)
    return marks
