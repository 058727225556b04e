"""Sets one cell's controls from the actions that concern it, at the cell's present time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ranwatch.action_format import LONGEST_DAILY_MS, Action
from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.feedback import footprints, schedule
from ranwatch.engine.feedback.acceptance import Accepted, CellBaselines, CellFeedback
from ranwatch.engine.feedback.footprints import Footprint
from ranwatch.engine.feedback.schedule import ALWAYS, Span
from ranwatch.engine.layouts import ACCEPTED, CELL, HOUR, MAINTENANCE, NEVER, SECOND
from ranwatch.engine.series.tracker import Tracker
from ranwatch.events import are_of_outage

if TYPE_CHECKING:
    from ranwatch.engine.detection.stage import Detection

_CHECK_MS = 10 * SECOND  # between checks of whether an accepted level has ended
_RETURN_MS, _RETURN_CHECKS = 60 * SECOND, 2  # it must have been gone for both of these
_CLOSING_PERIODS = 2  # an incident closes this much after the first healthy record


class CellActions:
    """Use it for one call only, since it holds views of arrays that may grow."""

    def __init__(
        self,
        detection: "Detection",
        manifest: Manifest,
        tracker: Tracker,
        place: int,
        kept: CellFeedback,
    ) -> None:
        self._manifest, self._tracker = manifest, tracker
        self._signals = [signal.identity for signal in manifest.signals]
        self._detection, self._place, self._kept = detection, place, kept
        self._cell, self._control = detection.memory.cells[place], detection.memory.controls[place]
        self._baselines = CellBaselines(detection.memory, place, self._signals)
        self._now, self._period_ms = int(self._cell["now"]), round(self._cell["period_ms"])

    def follow(self, actions: Mapping[str, Action], is_held: bool, silent_ms: int) -> None:
        """Sets the controls. `is_held` is true during maintenance that follows the wall clock."""
        undone = {action.undoes for action in actions.values()}
        for accepted in [it for it in self._kept.accepted if it.id in undone]:
            self._undo(accepted)
            self._kept.accepted.remove(accepted)
        known = undone | {accepted.id for accepted in self._kept.accepted}
        for action in actions.values():
            if action.kind == "accept" and action.id not in known and not self._repeats(action):
                self._accept(action)
        self._check_levels()

        if self._kept.ending and not schedule.covers([self._kept.ending], self._now):
            self._kept.ending = None
        spans = schedule.of_maintenance(actions, self._period_ms)
        if is_held:
            spans.append(ALWAYS)
        if self._kept.ending:
            spans.append(self._kept.ending)
        if self._cell["in_outage"] and schedule.covers(spans, self._now + silent_ms):
            # The outage began before the maintenance, which the cell's own time will not reach.
            _, end = schedule.present_or_next(spans, self._now + silent_ms, 0) or ALWAYS
            if not is_held:
                self._kept.ending = self._now, end
                spans.append(self._kept.ending)
        self._suspend(schedule.covers(spans, self._now))
        self._set_times(spans)
        self._control["closed_at"] = self._now + (silent_ms if self._cell["in_outage"] else 0)

    def _suspend(self, is_suspended: bool) -> None:
        cell, control = self._cell, self._control
        if is_suspended and not control["is_suspended"]:
            control["closing"], control["suspended_at"] = MAINTENANCE, self._now
            has_reports = cell["reports_when_empty"] or cell["ues"].max() > 1
            control["was_serving"] = cell["in_outage"] or has_reports
        elif control["is_suspended"] and not is_suspended:
            self._note_change()
        if not (is_suspended or cell["is_silent"]):
            control["was_serving"] = False
        control["is_suspended"] = is_suspended

    def _set_times(self, maintenance: list[Span]) -> None:
        control, now = self._control, self._now
        excused, edges, were_in_force = list(maintenance), list(maintenance), self._in_force()
        for accepted in self._kept.accepted:
            spans = []
            if accepted.is_daily:
                offset = self._detection.utc_offset
                change = offset(now) - offset(accepted.start)
                spans = schedule.daily((accepted.start, accepted.end), now, self._period_ms, change)
                edges += [*spans, (now - now % HOUR, now - now % HOUR + HOUR)]  # for summer time
            elif accepted.is_outage and now < accepted.start:  # until the cell reports again
                spans = [ALWAYS]
                edges.append((now, accepted.start))
            elif accepted.is_watched:
                edges.append((now, now + _CHECK_MS))
            if accepted.is_outage:
                excused += spans
            accepted.is_on = not accepted.is_daily or schedule.covers(spans, now)
        if self._in_force() != were_in_force:
            self._note_change()
        self.set_allowances()
        limit = self._detection.silence_limits(np.array([self._place]))[0]
        excuse = schedule.present_or_next(excused, now, limit) or (ALWAYS[1], ALWAYS[1])
        control["excused_from"], control["excused_until"] = excuse
        control["valid_from"], control["valid_until"] = schedule.unchanged(edges, now)

    def _in_force(self) -> list[Accepted]:
        return [accepted for accepted in self._kept.accepted if accepted.is_on]

    def _note_change(self) -> None:
        self._control["changed_at"] = self._now
        if not self._cell["is_open"]:
            self._detection.memory.cell_tracks["average"][self._place] = 0

    def set_allowances(self) -> None:
        """Sets the allowances and the signal to watch.

        Both depend on the model's signals, so they are not stored.
        """
        self._baselines.allow(self._in_force())
        watched = self._watched()
        self._control["is_watching"] = watched is not None
        if watched:
            group, index = footprints.leading(self._baselines.marks(watched))
            self._control["watched_group"], self._control["watched_signal"] = group, index

    def _repeats(self, action: Action) -> bool:
        """Two people may accept one incident, and its level must not move twice."""
        return any(
            it.start == action.start and not (it.is_daily and action.scope == "level")
            for it in self._kept.accepted
        )

    def _accept(self, action: Action) -> None:
        (start, end), cell = action.span, self._cell
        is_outage = are_of_outage(action.kpis)
        last = max(action.last_start or start, start)
        if is_outage:
            footprint, is_open = Footprint(start, 0, {}), cell["in_outage"] and self._now < last
        else:
            since = self._control["since"]  # not known after an upgrade
            is_open = cell["is_open"] and (start <= since <= last or since == NEVER)
            footprint = self._footprint(action, last, is_open)
            end = max(end - _CLOSING_PERIODS * self._period_ms, start + self._period_ms)
        accepted = Accepted(
            id=action.id,
            is_daily=action.scope == "daily",
            is_outage=is_outage,
            start=start,
            end=end,
            footprint=footprint,
            is_watched=action.scope == "auto",
        )
        self._kept.accepted.append(accepted)
        if not accepted.is_daily:
            self._baselines.move(accepted, self._series())
        if is_open:
            self._control["closing"] = ACCEPTED
            self._control["was_serving"] |= is_outage  # so that an undo opens it again
        self._control["watched_total"] = self._control["watched_count"] = 0

    def _footprint(self, action: Action, last: int, is_open: bool) -> Footprint:
        memory, signals, start = self._detection.memory, self._signals, action.span[0]
        parts = [it for it in self._kept.footprints if start <= it.since <= last]
        if is_open:
            score = float(self._control["graph_score"])
            parts.append(footprints.pack(memory.footprints[self._place], signals, last, score))
        if any(part.marks or part.graph_score for part in parts):
            return footprints.merge(parts, signals)
        is_level = action.scope != "daily"
        marks = footprints.of_blame(action.kpis, self._manifest, memory, self._place, is_level)
        return footprints.pack(marks, signals, start, 0)

    def _undo(self, accepted: Accepted) -> None:
        """Later levels build on this one, so they are undone first and then applied again."""
        position, series = self._kept.accepted.index(accepted), self._series()
        later = [
            it for it in self._kept.accepted[position + 1 :] if it.before.keys() & accepted.before
        ]
        for each in (*reversed(later), accepted):
            self._baselines.move_back(each, series)
        for each in later:
            self._baselines.move(each, series)

    def _watched(self) -> Accepted | None:
        levels = (it for it in reversed(self._kept.accepted) if it.is_watched and not it.is_outage)
        return next(levels, None)

    def _check_levels(self) -> None:
        """Turns an `auto` level into a time of day, if the KPIs have returned within hours."""
        control, now = self._control, self._now
        if (watched := self._watched()) and control["is_watching"] and control["watched_count"]:
            marks = self._baselines.marks(watched)
            shift = marks["recent"][control["watched_group"], control["watched_signal"], CELL]
            first, checks = watched.returned or (now - self._period_ms, 0)
            is_back = shift * control["watched_total"] / control["watched_count"] < -(shift**2) / 2
            watched.returned = (first, checks + 1) if is_back else None
        control["watched_total"] = control["watched_count"] = 0
        for accepted in filter(lambda it: it.is_watched, self._kept.accepted):
            end = now if accepted.is_outage and now >= accepted.start else None
            if accepted.returned and accepted.returned[1] >= _RETURN_CHECKS:
                end = accepted.returned[0] if now - accepted.returned[0] >= _RETURN_MS else None
            if end is not None and 0 < end - accepted.start <= LONGEST_DAILY_MS:
                self._undo(accepted)
                accepted.is_daily, accepted.is_watched, accepted.end = True, False, end
            elif now - accepted.start > LONGEST_DAILY_MS and (end or not accepted.returned):
                accepted.is_watched = False

    def _series(self) -> tuple[np.ndarray, np.ndarray]:
        tracker = self._tracker
        slots = tracker.series_in(np.array([self._place]))
        return slots[~tracker.is_own[slots]], slots[tracker.is_own[slots]]
