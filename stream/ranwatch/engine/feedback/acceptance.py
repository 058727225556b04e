"""Changes a cell's baselines when an operator accepts an incident as normal.

Accepting a level moves the baselines, and the old ones are kept for an undo. Accepting a time of
day leaves them unchanged: during that time, an allowance moves and widens the expected range.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from ranwatch.engine import layouts
from ranwatch.engine.feedback import footprints
from ranwatch.engine.feedback.footprints import Footprint
from ranwatch.engine.layouts import CELL, OWN, PAST, SUMMARY, UE, Memory

_MARGIN = 1.15  # another day may go this much farther than the accepted one
_MOST_GROWTH = 2.0
_OF_AVERAGES = np.array([1, 0.5, 0.35])  # the tails of the three spans, against one record's


class Accepted(msgspec.Struct, kw_only=True):
    """An accept action, with the changes that it makes in its cell."""

    id: str  # of the action
    is_daily: bool
    is_outage: bool
    start: int
    end: int
    footprint: Footprint
    is_on: bool = False  # it applies at the cell's present time
    # A level: by signal, the baselines from before it, and how far each group's pasts were moved.
    before: dict[str, tuple[bytes, list[float]]] = {}
    # A level becomes daily if the KPIs return: when they first did, and for how many checks.
    is_watched: bool = False
    returned: tuple[int, int] | None = None


class CellFeedback(msgspec.Struct, omit_defaults=True):
    """A cell's feedback state. It is stored with the baselines, since the two must agree."""

    footprints: list[Footprint] = []  # of its last incidents
    accepted: list[Accepted] = []
    ending: tuple[int, int] | None = None  # the remaining span of maintenance that has ended


def decode(packed: bytes) -> CellFeedback:
    return msgspec.msgpack.decode(packed, type=CellFeedback) if packed else CellFeedback()


class CellBaselines:
    """One cell's share of the engine's memory."""

    def __init__(self, memory: Memory, place: int, signals: Sequence[str]) -> None:
        self._memory, self._place, self._signals = memory, place, signals
        self._threshold = float(memory.settings["threshold"][0])

    def marks(self, accepted: Accepted) -> np.ndarray:
        """(3, F) FOOTPRINT"""
        marks = accepted.footprint.unpack(self._signals)
        return footprints.fill_groups(marks, self._memory.signals["is_load"])

    def move(self, accepted: Accepted, series: tuple[np.ndarray, np.ndarray]) -> None:
        """Moves the baselines to an accepted level.

        `series` has the slots of the cell's UEs, and those of its own series.
        """
        marks, baselines = self.marks(accepted), self._memory.baselines[self._place]
        for index in np.flatnonzero(footprints.is_lasting(marks)).tolist():
            before, signal = baselines[:, index].tobytes(), self._memory.signals[index]
            shifts, of_pasts = self._shifts(marks[:, index], signal)
            for group in np.flatnonzero(marks["count"][:, index, CELL]).tolist():
                self._move_one(baselines[group, index], marks[group, index], signal, shifts[group])
                self._widen(baselines[group, index], marks[group, index], signal, group)
            self._move_pasts(index, of_pasts, series)
            accepted.before[self._signals[index]] = before, of_pasts.tolist()
        self._memory.pending[self._place] = 0

    def move_back(self, accepted: Accepted, series: tuple[np.ndarray, np.ndarray]) -> None:
        for index, signal in enumerate(self._signals):
            if signal in accepted.before:
                before, of_pasts = accepted.before[signal]
                rows = np.frombuffer(before, layouts.BASELINE)
                self._memory.baselines[self._place, :, index] = rows
                self._memory.pending[self._place, :, index] = 0
                self._move_pasts(index, -np.array(of_pasts), series)
        accepted.before = {}

    def _shifts(self, marks: np.ndarray, signal: np.void) -> tuple[np.ndarray, np.ndarray]:
        """By group: how far one signal's baselines move, and how far the series' pasts do."""
        shifts = marks["recent"][:, CELL].copy()
        of_pasts = shifts.copy()
        if marks["count"][UE, PAST]:
            of_pasts[UE] = marks["recent"][UE, PAST]
        # The positions of the present UEs are not part of the change.
        if signal["by_position"] and 2 * marks["count"][UE, PAST] > marks["count"][UE, CELL]:
            shifts[[UE, SUMMARY]] = np.maximum(shifts[[UE, SUMMARY]], of_pasts[UE])
        if signal["is_load"]:
            shifts[UE] = of_pasts[UE] = 0
        if not signal["two_sided"]:
            return np.maximum(shifts, 0), np.maximum(of_pasts, 0)
        return shifts, of_pasts

    def _move_one(self, baseline: np.void, mark: np.void, signal: np.void, shift: float) -> None:
        factor = 1.0
        if signal["is_load"] and mark["expected"]:  # half the load by day is half by night too
            factor, shift = min(max(1 + shift / mark["expected"], 0), 1), 0
        for field in ("centre", "anchor", "profile"):
            baseline[field] = factor * baseline[field] + shift
        baseline["is_unlike_others"] = True

    def _widen(self, baseline: np.void, mark: np.void, signal: np.void, group: int) -> None:
        """Widens the tails, since the new level may vary more than the old one did."""
        if signal["root"] == 4 and mark["expected"] > 0 and not signal["is_load"]:
            # A delay's rare bursts grow with it, and a short incident has shown none of them.
            growth = np.clip(1 + mark["recent"][CELL] / mark["expected"], 1, _MOST_GROWTH)
            for field in ("tail", "anchor_tail"):
                baseline[field] *= growth
        for comparison in (CELL, PAST):
            source = comparison if mark["count"][comparison] or signal["by_position"] else CELL
            shift = abs(mark["recent"][source])
            most = _MARGIN * mark["peak"][source, 0] - shift
            if group != UE:  # a deeper fault within the incident is not its noise
                most = min(most, shift)
            tail = min(mark["power"][source] ** 0.25, most / self._threshold) * mark["precision"]
            for field in ("tail", "anchor_tail"):
                tails = baseline[field][comparison]
                np.maximum(tails, tail * _OF_AVERAGES, out=tails)

    def _move_pasts(
        self, index: int, shifts: np.ndarray, series: tuple[np.ndarray, np.ndarray]
    ) -> None:
        for group, slots in zip((UE, OWN), series, strict=True):
            self._memory.tracks["past"][slots, index] += shifts[group]
            self._memory.tracks["average"][slots, index] = 0
        self._memory.cell_tracks["past"][self._place, index] += shifts[SUMMARY]
        self._memory.cell_tracks["average"][self._place, index] = 0

    def allow(self, in_force: Sequence[Accepted]) -> None:
        """Sets the allowances, for the levels and for the times of day that are on."""
        allowances = self._memory.allowances[self._place]
        control = self._memory.controls[self._place]
        allowances[:], control["graph_line"] = 0, 1
        two_sided = self._memory.signals["two_sided"]
        reach = np.zeros(allowances["tail"].shape)  # (3, F, comparisons, spans)
        for accepted in in_force:
            marks = self.marks(accepted)
            allowances["may_be_stuck"] |= footprints.is_stuck(marks)
            graph_line = _MARGIN**2 * accepted.footprint.graph_score
            control["graph_line"] = max(control["graph_line"], graph_line)
            if not accepted.is_daily:
                continue
            is_on = footprints.is_shifted(marks) & (marks["count"][..., CELL] > 0)
            means, peaks = marks["total"] / np.maximum(marks["count"], 1), marks["peak"]
            # A summary clips each UE's fall from its past, and a series may have had no past.
            peaks[SUMMARY] = np.maximum(peaks[SUMMARY], means[UE, :, PAST, None, None])
            has_no_past = (marks["count"][..., PAST] == 0) | (np.arange(3) == SUMMARY)[:, None]
            peaks[has_no_past, PAST] = peaks[has_no_past].max(axis=1)
            shift = np.maximum(means.max(axis=-1), 0) * ~two_sided
            allowances["is_on"] |= is_on
            allowances["shift"] = np.maximum(allowances["shift"], shift * is_on)
            beyond = _MARGIN * peaks - allowances["shift"][..., None, None]
            reach = np.maximum(reach, beyond * (marks["precision"] * is_on)[..., None, None])
        allowances["tail"] = reach / self._threshold
        control["has_allowances"] = allowances["is_on"].any() or allowances["may_be_stuck"].any()
