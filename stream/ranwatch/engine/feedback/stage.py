"""The feedback stage: keeps operators' actions, and has each cell's controls follow them.

A partition keeps the actions of all cells, since any cell may appear in it later.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ranwatch.action_format import Action
from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.baselines import stored
from ranwatch.engine.feedback import acceptance, footprints, schedule
from ranwatch.engine.feedback.acceptance import CellFeedback
from ranwatch.engine.feedback.cell_actions import CellActions
from ranwatch.engine.feedback.schedule import ALWAYS
from ranwatch.engine.layouts import NEVER
from ranwatch.engine.series.tracker import Tracker
from ranwatch.engine.state import Scope, State, packed, put, unpacked

if TYPE_CHECKING:
    from ranwatch.engine.detection.stage import Detection

_KEPT_FOOTPRINTS = 12
_LAST_PERIODS = 1.5  # the record that follows maintenance still reports on a part of it


class PartitionActions(msgspec.Struct):
    """The actions of one partition."""

    by_cell: dict[str, dict[str, Action]] = {}  # and by id, in the order of applying
    held: dict[str, Action] = {}  # by id: maintenance that is under way by the wall clock


class Feedback:
    """`silent_ms` is by cell slot in each method, and may be empty. `now` is the wall clock's.

    A method that returns cell slots has changed their controls: pass them to
    `Detection.apply_controls`.
    """

    def __init__(self, detection: "Detection", manifest: Manifest, tracker: Tracker) -> None:
        self._detection, self._manifest, self._tracker = detection, manifest, tracker
        self._signals = [signal.identity for signal in manifest.signals]
        self._given: dict[int, PartitionActions] = defaultdict(PartitionActions)
        self._kept: dict[int, CellFeedback] = {}  # by cell slot, where there is anything

    def has(self, action: Action, partition: int) -> bool:
        return action.id in self._given[partition].by_cell.get(action.cell, ())

    def holds_until(self, partition: int) -> int | None:
        """When `end_holds` is next due."""
        return min((it.span[1] for it in self._given[partition].held.values()), default=None)

    def apply(self, action: Action, partition: int, now: int, silent_ms: np.ndarray) -> list[int]:
        """Maintenance with no start holds its cell until `end_holds` is called at its end."""
        if action.kind == "acknowledge" or self.has(action, partition):
            return []
        given = self._given[partition]
        actions = given.by_cell.setdefault(action.cell, {})
        actions[action.id] = action
        is_undone = any(other.undoes == action.id for other in actions.values())
        if action.is_by_wall_clock and now < action.span[1] and not is_undone:
            given.held[action.id] = action
        given.held.pop(action.undoes or "", None)
        if (place := self._slot_of(partition, action.cell)) is None:
            return []
        if action.kind == "undo" and action.undoes in actions:
            self._end_maintenance(place, silent_ms, periods=0)
        self.follow(place, _silence_of(silent_ms, place))
        return [place]

    def end_holds(self, partition: int, now: int, silent_ms: np.ndarray) -> list[int]:
        held, places = self._given[partition].held, []
        for action in [it for it in held.values() if it.span[1] <= now]:
            del held[action.id]
            if (place := self._slot_of(partition, action.cell)) is not None:
                self._end_maintenance(place, silent_ms, _LAST_PERIODS)
                self.follow(place, _silence_of(silent_ms, place))
                places.append(place)
        return places

    def _end_maintenance(self, place: int, silent_ms: np.ndarray, periods: float) -> None:
        """A silence that was excused until now counts from now, and not from its beginning."""
        cell, control = self._detection.memory.cells[place], self._detection.memory.controls[place]
        excused_ms = self.excused_ms(np.array([place]))[0] if cell["is_silent"] else 0
        if control["is_suspended"] or excused_ms:
            silent = min(_silence_of(silent_ms, place), excused_ms)
            rest, now = max(silent, periods * cell["period_ms"], 1), int(cell["now"])
            self._kept.setdefault(place, CellFeedback()).ending = now, now + round(rest)

    def reach_maintenance(self, partition: int, silent_ms: np.ndarray) -> list[int]:
        """Updates the cells whose outage has lasted until their maintenance begins."""
        if not self._given[partition].by_cell:
            return []
        cells = self._tracker.cells_in(partition)
        cells = cells[self._detection.memory.cells["in_outage"][cells]]
        places = cells[self.in_maintenance(cells, silent_ms)].tolist()
        for place in places:
            self.follow(place, _silence_of(silent_ms, place))
        return places

    def drop(self, partition: int, is_obsolete: Callable[[Action], bool]) -> None:
        """Forgets maintenance that is long over, with its undo."""
        by_cell = self._given[partition].by_cell
        for cell, actions in list(by_cell.items()):
            by_cell[cell] = {id: it for id, it in actions.items() if not is_obsolete(it)}
            if not by_cell[cell]:
                del by_cell[cell]

    def follow(self, place: int, silent_ms: int = 0) -> None:
        """Brings a cell's controls up to its present time."""
        partition, name = self._tracker.cells.names[place]
        given = self._given[partition]
        actions = given.by_cell.get(name, {})
        is_held = not given.held.keys().isdisjoint(actions)
        self._cell_actions(place).follow(actions, is_held, silent_ms)

    def _cell_actions(self, place: int) -> CellActions:
        kept = self._kept.setdefault(place, CellFeedback())
        return CellActions(self._detection, self._manifest, self._tracker, place, kept)

    def _slot_of(self, partition: int, cell: str) -> int | None:
        """The cell's slot. None if it has no time yet: its first record then sets its controls."""
        place = self._tracker.cells.by_name.get((partition, cell))
        if place is None or self._detection.memory.cells["now"][place] != NEVER:
            return place
        self._detection.memory.controls["valid_until"][place] = ALWAYS[0]
        return None

    def excused_ms(self, cells: np.ndarray) -> np.ndarray:
        """How much of a silence that began now would not count towards an outage."""
        controls, now = self._detection.memory.controls, self._detection.memory.cells["now"][cells]
        is_near = now + self._detection.silence_limits(cells) >= controls["excused_from"][cells]
        excused_ms = np.maximum(controls["excused_until"][cells] - now, 0) * is_near
        return np.where(excused_ms > ALWAYS[1] // 2, np.inf, excused_ms)

    def in_maintenance(self, cells: np.ndarray, silent_ms: np.ndarray) -> np.ndarray:
        """A silent cell's time is taken to go on with the wall clock."""
        memory, names = self._detection.memory, self._tracker.cells.names
        found = memory.controls["is_suspended"][cells] & ~memory.cells["is_silent"][cells]
        is_planned = memory.controls["excused_from"][cells] < ALWAYS[1]
        for position in np.flatnonzero(is_planned & ~found).tolist():
            place = cells[position]
            given, cell = self._given[names[place][0]], memory.cells[place]
            actions = given.by_cell.get(names[place][1], {})
            spans = schedule.of_maintenance(actions, round(cell["period_ms"]))
            is_reached = schedule.covers(spans, cell["now"] + _silence_of(silent_ms, place))
            found[position] = is_reached or not given.held.keys().isdisjoint(actions)
        return found

    def keep_footprint(self, place: int) -> None:
        """Saves the footprint of the incident that the loop has just closed."""
        memory = self._detection.memory
        since, score = memory.controls[["finished_since", "finished_score"]][place].tolist()
        kept = self._kept.setdefault(place, CellFeedback()).footprints
        kept.append(footprints.pack(memory.finished[:3], self._signals, since, score))
        del kept[:-_KEPT_FOOTPRINTS]

    def start_cell(self, place: int, kept: bytes) -> None:
        """`kept` is what `packed` gave when its baselines were stored."""
        memory, (partition, name) = self._detection.memory, self._tracker.cells.names[place]
        for array in (memory.controls, memory.footprints, memory.allowances):
            array[place : place + 1].view(np.uint8)[:] = 0
        self._kept.pop(place, None)
        if kept:
            self._kept[place] = acceptance.decode(kept)
        control = memory.controls[place]
        control["began"] = control["suspended_at"] = control["changed_at"] = NEVER
        control["excused_from"] = control["excused_until"] = ALWAYS[1]
        control["graph_line"] = 1
        if not (kept or name in self._given[partition].by_cell):
            control["valid_from"], control["valid_until"] = ALWAYS

    def packed(self, place: int) -> bytes:
        return msgspec.msgpack.encode(self._kept[place]) if place in self._kept else b""

    def forget(self, scope: Scope) -> None:
        self._given.pop(scope.partition, None)

    def save(self, scope: Scope) -> State:
        memory = self._detection.memory
        return {
            "actions": packed(self._given[scope.partition]),
            "signals": packed(self._signals),
            "controls": groups.take(memory.controls, scope.cells),
            "footprints": groups.take(memory.footprints, self._recording(scope.cells)),
        }

    def load(self, scope: Scope, state: State) -> None:
        memory = self._detection.memory
        if not state:  # from before there was feedback
            memory.controls["since"][scope.cells] = NEVER
            return
        self._given[scope.partition] = unpacked(state["actions"], PartitionActions)
        put(memory.controls, scope.cells, state["controls"])
        recording, theirs = self._recording(scope.cells), unpacked(state["signals"], list[str])
        ours, source = stored.matching(self._signals, theirs)
        marks = np.zeros(
            (len(state["footprints"]), *memory.footprints.shape[1:]), layouts.FOOTPRINT
        )
        marks[..., ours] = state["footprints"][..., source]
        put(memory.footprints, recording, marks)
        memory.controls["is_watching"][scope.cells] = False
        for place in scope.cells.tolist():
            if place in self._kept and self._kept[place].accepted:
                self._cell_actions(place).set_allowances()

    def _recording(self, cells: np.ndarray) -> np.ndarray:
        return cells[self._detection.memory.controls["began"][cells] != NEVER]


def _silence_of(silent_ms: np.ndarray, place: int) -> int:
    return round(silent_ms[place]) if place < len(silent_ms) else 0
