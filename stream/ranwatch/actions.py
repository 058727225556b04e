"""An operator's feedback: makes each action, and says which actions are in force."""

import secrets
import time
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from ranwatch.action_format import FORMAT_VERSION, LONGEST_MAINTENANCE_MS
from ranwatch.action_format import LONGEST_DAILY_MS as LONGEST_DAILY_MS
from ranwatch.action_format import NOTE_LENGTH as NOTE_LENGTH
from ranwatch.action_format import Action as Action
from ranwatch.action_format import Kind as Kind
from ranwatch.errors import RanwatchError
from ranwatch.events import Incident

_MINUTE, _DAY = 60_000, 86_400_000
_SAME_EPISODE_MS = 15 * _MINUTE  # between two incidents that have a KPI in common
_SAME_TIME_MS = 90 * _MINUTE  # between two days' incidents; it covers a change to summer time


class ActionError(RanwatchError):
    """An action cannot be taken."""


def acknowledge(incident: Incident, *, note: str = "") -> Action:
    """Says that somebody is working on an incident. Detection does not change."""
    return _new("acknowledge", incident.cell, note, incident=incident.id)


def accept(
    incident: Incident,
    others: Iterable[Incident] = (),
    *,
    scope: Literal["level", "daily"] | None = None,
    note: str = "",
) -> Action:
    """Says that what an incident showed is normal for its cell.

    Give each incident's latest event. `others` are the cell's other incidents: they show whether
    this one recurs, and a UE's incident stands for its parent among them. With no `scope`, an
    incident that ended within hours, or did so on an earlier day, is accepted for that time of day.
    """
    others = [it for it in others if it.cell == incident.cell and it.ue is None]
    if incident.ue is not None:
        parent = next((it for it in others if it.id == incident.parent), None)
        if parent is None:
            raise ActionError(
                f"Incident {incident.id} is of one UE. Only a cell's incident can be accepted, "
                "because what is normal is learned for each cell."
            )
        incident = parent
    names = {kpi.name for kpi in incident.kpis}
    alike = [it for it in others if it.id != incident.id and names & {k.name for k in it.kpis}]
    start, last_start, end = _episode(incident, alike)
    duration = _usual_duration(start, alike) if end is None else end - start
    is_short = duration is not None and duration <= LONGEST_DAILY_MS
    if scope == "daily" and not is_short:
        raise ActionError(
            f"Incident {incident.id} has no time of day: "
            + ("it lasted over 12 hours." if duration else "its end is not known yet.")
            + " Accept it with no option, or as a level."
        )
    if scope is None and is_short:
        scope = "daily"
    return _new(
        "accept",
        incident.cell,
        note,
        incident=incident.id,
        scope=scope or ("auto" if end is None else "level"),
        start=start,
        last_start=last_start if last_start > start else None,
        duration_ms=None if duration is None else min(max(duration, 1), LONGEST_MAINTENANCE_MS),
        kpis=incident.kpis,
    )


def _has_ended(incident: Incident) -> bool:
    """An incident that closed for another reason says nothing of when its cause ended."""
    return incident.reason in ("recovered", "silent")


def _follows(later: Incident, earlier: Incident) -> bool:
    """Whether two incidents are one episode: the pause between them is short compared with them."""
    pause_ms = max(_SAME_EPISODE_MS, *((it.ts - it.since) // 2 for it in (earlier, later)))
    return _has_ended(earlier) and earlier.since < later.since <= earlier.ts + pause_ms


def _episode(incident: Incident, alike: list[Incident]) -> tuple[int, int, int | None]:
    """One cause can open several incidents in a row. Returns when the first and the last began,
    and when the last ended, if it has."""
    first = last = incident
    for other in sorted(alike, key=lambda it: it.since):
        if _follows(other, last):
            last = other
    for other in sorted(alike, key=lambda it: -it.since):
        if _follows(first, other):
            first = other
    return first.since, last.since, last.ts if _has_ended(last) else None


def _usual_duration(start: int, alike: list[Incident]) -> int | None:
    """The duration of the latest similar incident at this time of day, in the past week."""
    for other in sorted(alike, key=lambda it: -it.since):
        days = round((start - other.since) / _DAY)
        if 1 <= days <= 7 and abs(start - other.since - days * _DAY) <= _SAME_TIME_MS:
            since, _, end = _episode(other, alike)
            return None if end is None else end - since
    return None


def maintenance(
    cells: Iterable[str], duration_ms: float, *, start: int | None = None, note: str = ""
) -> list[Action]:
    """Suspends cells' incidents, with one action for each cell.

    It begins now, by the wall clock, or at `start` in the records' own time.
    """
    if not 1 <= duration_ms <= LONGEST_MAINTENANCE_MS:
        raise ActionError("Maintenance must last between 1 ms and 366 days.")
    names = [cells] if isinstance(cells, str) else dict.fromkeys(cells)
    return [
        _new("maintenance", cell, note, start=start, duration_ms=round(duration_ms))
        for cell in names
    ]


def undo(action: Action, *, note: str = "") -> Action:
    """Takes an action back. For maintenance, this ends it early."""
    if action.kind == "undo":
        raise ActionError(f"Action {action.id} is an undo. Give the first action again instead.")
    return _new("undo", action.cell, note, undoes=action.id, incident=action.incident)


def _new(kind: Kind, cell: str, note: str, **fields: Any) -> Action:
    fields |= {"version": FORMAT_VERSION, "id": secrets.token_hex(6), "ts": now_ms()}
    try:  # through JSON, so that it passes the checks of a reader
        payload = msgspec.json.encode(fields | {"kind": kind, "cell": cell, "note": note})
        return msgspec.json.decode(payload, type=Action)
    except (msgspec.MsgspecError, UnicodeError, TypeError) as error:
        raise ActionError(f"This {kind} is not valid: {error}.") from error


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def undone(actions: Iterable[Action]) -> dict[str, Action]:
    """Maps the id of each action that was undone to its undo."""
    return {action.undoes: action for action in actions if action.undoes}


def in_force(actions: Iterable[Action], now: int | None = None) -> list[Action]:
    """The actions in force, oldest first: not undone, and not maintenance that has ended.

    Maintenance with a `start` is in the records' own time, so it stays: see `in_maintenance`.
    """
    actions, now = list(actions), now_ms() if now is None else now
    gone = undone(actions)
    return [
        action
        for action in sorted(actions, key=lambda it: it.ts)
        if action.kind != "undo" and action.id not in gone
        if not (action.is_by_wall_clock and action.span[1] <= now)
    ]


def in_maintenance(
    actions: Iterable[Action], cell: str, now: int | None = None, cell_time: int | None = None
) -> Action | None:
    """The maintenance that a cell is in, and of several the one that ends last.

    `cell_time` is the time of the cell's records, where that differs from the wall clock's `now`.
    """
    now = now_ms() if now is None else now
    cell_time = now if cell_time is None else cell_time
    current = [
        action
        for action in in_force((it for it in actions if it.cell == cell), now)
        if action.kind == "maintenance"
        if action.start is None or action.start <= cell_time < action.span[1]
    ]
    return max(current, key=lambda it: it.span[1], default=None)
