"""Turns a button's form into an operator's action."""

from collections.abc import Mapping
from typing import Literal

from ranwatch import actions
from ranwatch.actions import Action
from ranwatch.codecs.durations import duration_ms
from ranwatch.console.pages import BadRequest, View
from ranwatch.console.queries import Search

_SCOPES: dict[str, Literal["level", "daily"] | None] = {
    "": None,
    "level": "level",
    "daily": "daily",
}
_MOST_OTHERS = 1000  # of the cell's incidents, which tell whether an accepted one recurs


def action_of(view: View, form: Mapping[str, str]) -> Action | None:
    """None if it has been done already, as after a double click."""
    kind, note = form.get("kind"), form.get("note", "").strip()
    if kind == "maintenance":
        duration = duration_ms(form.get("duration", ""), "The duration")
        return actions.maintenance([form.get("cell", "")], duration, note=note)[0]
    if kind == "undo":
        action = next((it for it in view.all_actions if it.id == form.get("action")), None)
        if action is None:
            raise BadRequest("There is no such action to undo.")
        return None if action.id in view.undone else actions.undo(action, note=note)
    if kind not in ("acknowledge", "accept") or form.get("scope", "") not in _SCOPES:
        raise BadRequest("This is not a form of the console.")
    incident = view.queries.incident(form.get("incident", ""))
    if incident is None:
        raise BadRequest("The console has no such incident.")
    if (kind, incident.id) in view.answers:
        return None
    if kind == "acknowledge":
        return actions.acknowledge(incident, note=note)
    others = view.queries.incidents(Search(exact_cell=incident.cell, scope="cells"), _MOST_OTHERS)
    return actions.accept(incident, others, scope=_SCOPES[form.get("scope", "")], note=note)
