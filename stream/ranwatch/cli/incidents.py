import sys
from typing import Annotated

from typer import Option

from ranwatch.settings import KafkaSettings


def incidents(
    kafka: KafkaSettings,
    recent: Annotated[int, Option(min=0, help="How many closed incidents to show.")] = 10,
    only_cell: Annotated[str | None, Option(help="Show one cell, with each UE's incident.")] = None,
    json: Annotated[bool, Option("--json", help="Write JSON lines, not a table.")] = False,
) -> None:
    """Show the open and the recent incidents."""
    from rich.console import Console

    from ranwatch.codecs.results import encoder
    from ranwatch.kafka.incident_log import latest_incidents
    from ranwatch.views.incidents import headline, in_order, table

    everything = latest_incidents(kafka)
    if only_cell is None:
        ordered = headline(everything)
    else:
        ordered = in_order(incident for incident in everything if incident.cell == only_cell)
    shown = ordered[: sum(incident.event == "open" for incident in ordered) + recent]
    if json:
        sys.stdout.buffer.write(encoder.encode_lines(shown))
    elif shown:
        console = Console(width=None if sys.stdout.isatty() else 160)
        console.print(table(shown, everything, "%Y-%m-%d %H:%M:%S"))
    else:
        of_cell = "" if only_cell is None else f" of cell {only_cell!r}"
        print(f"No incidents{of_cell} on {kafka.incidents_topic}.")
