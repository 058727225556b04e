import math
import re
import sys
import time
from typing import Annotated

from typer import Argument, Option

from ranwatch.settings import KafkaSettings


def incidents(
    kafka: KafkaSettings,
    incident_id: Annotated[
        str | None,
        Argument(metavar="[INCIDENT_ID]", help="Show this incident, with those of its UEs."),
    ] = None,
    since: Annotated[
        str | None,
        Option(
            help="Show all that were open within a duration such as 2h, or since a time in UTC."
        ),
    ] = None,
    recent: Annotated[
        int | None,
        Option(
            min=0, help="How many closed incidents to show. By default 10, or all with --since."
        ),
    ] = None,
    only_cell: Annotated[str | None, Option(help="Show one cell, with each UE's incident.")] = None,
    json: Annotated[bool, Option("--json", help="Write JSON lines, not a table.")] = False,
) -> None:
    """Show the open and the recent incidents."""
    from rich.console import Console

    from ranwatch.codecs.json_output import encoder
    from ranwatch.kafka.action_log import read_actions
    from ranwatch.kafka.incident_log import latest_incidents
    from ranwatch.tools.lookup import find_incident
    from ranwatch.views import actions
    from ranwatch.views.incidents import headline, in_order, table

    earliest = -math.inf if since is None else _earliest(since)
    everything = latest_incidents(kafka)
    if incident_id is not None:
        named = find_incident(everything, incident_id)
        shown = [named, *in_order(it for it in everything if it.parent == named.id)]
    else:
        if only_cell is None:
            ordered = headline(everything)
        else:
            ordered = in_order(incident for incident in everything if incident.cell == only_cell)
        closed = [it for it in ordered if it.event == "close" and it.ts >= earliest]
        most = 10 if recent is None and since is None else recent
        shown = [it for it in ordered if it.event == "open"] + closed[:most]
    if json:
        sys.stdout.buffer.write(encoder.encode_lines(shown))
    elif shown:
        console = Console(width=None if sys.stdout.isatty() else 180)
        console.print(table(shown, everything, "%Y-%m-%d %H:%M:%S", with_ids=True))
        given = [] if incident_id is None else read_actions(kafka)
        if answers := [action for action in given if action.incident == shown[0].id]:
            console.print(actions.table(answers, given))
    else:
        of_cell = "" if only_cell is None else f" of cell {only_cell!r}"
        when = "" if since is None else f" since {since}"
        print(f"No incidents{of_cell}{when} on {kafka.incidents_topic}.")


def _earliest(since: str) -> float:
    from ranwatch.codecs.durations import duration_ms, moment_ms

    if re.fullmatch(r"[\d. ]+[a-z]+", since.strip().lower()):
        return 1000 * time.time() - duration_ms(since, "--since")
    return moment_ms(since, "--since")
