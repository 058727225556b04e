"""The state of each cell, and whether what the store says can be trusted to be current."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ranwatch import actions
from ranwatch.actions import Action
from ranwatch.console.follower import Status
from ranwatch.console.queries import CellRow, OpenIncident
from ranwatch.settings import KafkaSettings
from ranwatch.web.templating import duration_in_words

State = Literal["degraded", "silent", "maintenance", "unknown", "learning", "healthy"]
_SILENT_MS, _SILENT_INTERVALS = 15_000, 3  # with no summary, whichever is longer


class Notice(NamedTuple):
    """Why the pages may be out of date."""

    title: str
    text: str
    is_fault: bool = True


class CellState(NamedTuple):
    name: str
    state: State
    latest: CellRow | None  # None if only its incidents are known
    incident: OpenIncident | None  # the cell's own
    ue_incidents: int
    maintenance: Action | None


def is_silent(cell: CellRow, now: int) -> bool:
    return now - cell.published > max(_SILENT_MS, _SILENT_INTERVALS * cell.interval_ms)


def notice(
    status: Status, cells: Iterable[CellRow], kafka: KafkaSettings, now: int
) -> Notice | None:
    if status.problem:
        return Notice("The console cannot read from Kafka", status.problem)
    if status.behind is None:
        return Notice("Connecting to Kafka", f"The broker is {kafka.broker}.", is_fault=False)
    for topic in (kafka.incidents_topic, kafka.cells_topic):
        if topic in status.missing:
            return Notice(
                "No worker is reporting",
                f"Topic {topic} is missing, or an ACL hides it. Start a worker with "
                "`ranwatch run`, and check --broker and --output-prefix.",
            )
    if status.behind:
        return Notice(
            "Catching up", f"{status.behind:,} messages are left to read.", is_fault=False
        )
    newest = max(cells, key=lambda cell: cell.published, default=None)
    if newest is None:
        return Notice(
            "No worker has reported yet",
            "If this lasts, check that a worker runs and receives records.",
            is_fault=False,
        )
    if is_silent(newest, now):
        age = duration_in_words(round(now - newest.published, -3))
        return Notice(
            "No worker is reporting",
            f"The last cell summary arrived {age} ago. "
            "Either the workers or their feed have stopped.",
        )
    return None


def cell_states(
    cells: Mapping[str, CellRow],
    still_open: Iterable[OpenIncident],
    in_force: Iterable[Action],
    now: int,
    is_current: bool,
) -> dict[str, CellState]:
    """Unless `is_current`, no cell is called healthy: it has an incident, or it is unknown."""
    own: dict[str, OpenIncident] = {}
    of_ues: Counter[str] = Counter()
    for incident in still_open:
        if incident.of_ue:
            of_ues[incident.cell] += 1
        elif incident.cell not in own or incident.is_outage:
            own[incident.cell] = incident
    planned = defaultdict(list)
    for action in in_force:
        if action.kind == "maintenance":
            planned[action.cell].append(action)

    def of(name: str) -> CellState:
        cell, incident = cells.get(name), own.get(name)
        work = None
        if name in planned:
            work = actions.in_maintenance(planned[name], name, now, cell.end if cell else None)
        has_stopped = is_current and cell is not None and is_silent(cell, now)
        state: State
        if work:
            state = "maintenance"
        elif has_stopped or (incident and incident.is_outage):
            state = "silent"
        elif incident:
            state = "degraded"
        elif not (is_current and cell):
            state = "unknown"
        else:
            state = "learning" if cell.learning else "healthy"
        return CellState(name, state, cell, incident, of_ues[name], work)

    # Maintenance of a cell that has never reported is listed with the actions only.
    return {name: of(name) for name in cells.keys() | own.keys() | of_ues.keys()}
