from typing import Annotated, Literal

from typer import Option

from ranwatch.cli.options import IncidentId, Note
from ranwatch.settings import KafkaSettings


def accept(
    incident_id: IncidentId,
    kafka: KafkaSettings,
    level: Annotated[bool, Option("--level", help="Accept it at all times.")] = False,
    time_of_day: Annotated[
        bool, Option("--time-of-day", help="Accept it only at this time of each day.")
    ] = False,
    note: Note = "",
) -> None:
    """Accept what an incident showed as normal for its cell.

    With no option, a short incident is accepted for its time of day, and a lasting one as a level.
    """
    from ranwatch import actions
    from ranwatch.kafka.action_log import read_actions, write_actions
    from ranwatch.kafka.incident_log import latest_incidents
    from ranwatch.tools.lookup import find_incident
    from ranwatch.views.actions import receipt

    if level and time_of_day:
        raise actions.ActionError("Give --level or --time-of-day, not both.")
    scope: Literal["level", "daily"] | None = "level" if level else "daily" if time_of_day else None
    incidents = latest_incidents(kafka)
    action = actions.accept(
        find_incident(incidents, incident_id), incidents, scope=scope, note=note
    )
    for earlier in actions.in_force(read_actions(kafka)):
        if (earlier.kind, earlier.incident) == ("accept", action.incident):
            raise actions.ActionError(
                f"Incident {action.incident} is accepted already. "
                f"To accept it in another way, first run: ranwatch undo {earlier.id}"
            )
    write_actions(kafka, [action])
    print(receipt(action))
