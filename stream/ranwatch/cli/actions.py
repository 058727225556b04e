import sys
from typing import Annotated

from typer import Option

from ranwatch.settings import KafkaSettings


def actions(
    kafka: KafkaSettings,
    recent: Annotated[
        int, Option(min=0, help="How many to show of those that are no longer in force.")
    ] = 20,
    only_cell: Annotated[str | None, Option(help="Show one cell's actions.")] = None,
    json: Annotated[bool, Option("--json", help="Write JSON lines, not a table.")] = False,
) -> None:
    """Show the acknowledgements, accepts and maintenance, the newest first."""
    from rich.console import Console

    from ranwatch.actions import in_force
    from ranwatch.codecs.json_output import encoder
    from ranwatch.kafka.action_log import read_actions
    from ranwatch.views.actions import table

    everything = [action for action in read_actions(kafka) if only_cell in (None, action.cell)]
    wanted = set(in_force(everything))
    wanted.update([action for action in reversed(everything) if action not in wanted][:recent])
    shown = [action for action in reversed(everything) if action in wanted]
    if json:
        sys.stdout.buffer.write(encoder.encode_lines(shown))
    elif shown:
        Console(width=None if sys.stdout.isatty() else 200).print(table(shown, everything))
    else:
        of_cell = "" if only_cell is None else f" for cell {only_cell!r}"
        print(f"No actions{of_cell} on {kafka.control_topic}.")
