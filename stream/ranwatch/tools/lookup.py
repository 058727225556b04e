"""Finds what a command names by an id or a name: an incident, an action or a cell."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TypeVar

from ranwatch.actions import Action, ActionError
from ranwatch.errors import BrokerError, Unreachable
from ranwatch.events import Incident
from ranwatch.kafka.incident_log import latest_incidents
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings

Item = TypeVar("Item", Incident, Action)
_SHORTEST_PREFIX = 4


def find_incident(incidents: Iterable[Incident], id: str) -> Incident:
    return _find(incidents, id, "incident", "ranwatch incidents")


def find_action(actions: Iterable[Action], id: str) -> Action:
    return _find(actions, id, "action", "ranwatch actions")


def _find(items: Iterable[Item], id: str, kind: str, listing: str) -> Item:
    """The start of an id is enough, if no other has it."""
    found = [item for item in items if item.id.startswith(id)]
    if exact := [item for item in found if item.id == id]:
        return exact[0]
    if not found:
        raise ActionError(f"There is no {kind} with the id {id!r}. `{listing}` shows the ids.")
    if len(found) > 1 or len(id) < _SHORTEST_PREFIX:
        raise ActionError(f"{id!r} is too short to name one {kind}. Give more of its id.")
    return found[0]


def check_cells(kafka: KafkaSettings, cells: Sequence[str]) -> None:
    """A misspelt name would leave the real cell paging."""
    known = _cells_with_baselines(kafka)
    if not known.issuperset(cells):
        known |= {incident.cell for incident in latest_incidents(kafka)}
    if unknown := [cell for cell in cells if cell not in known]:
        similar = difflib.get_close_matches(unknown[0], known, 3)
        hint = f" Similar names: {', '.join(map(repr, similar))}." if similar else ""
        raise ActionError(
            f"No cell named {', '.join(map(repr, unknown))} is in {kafka.baselines_topic} or "
            f"{kafka.incidents_topic}, so nothing was done.{hint}\n"
            "For a cell that has not reported yet, add --new-cell."
        )


def _cells_with_baselines(kafka: KafkaSettings) -> set[str]:
    """A key is GROUP/TOPIC/CELL, and the first two have no slash."""
    try:
        batches = read_topic(kafka, kafka.baselines_topic)
        keys = {message.key() or b"" for batch in batches for message in batch}
    except Unreachable:
        raise
    except BrokerError:  # the topic is optional
        return set()
    return {key.split(b"/", 2)[-1].decode(errors="replace") for key in keys}
