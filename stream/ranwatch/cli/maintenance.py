from typing import Annotated

from typer import Argument, Option

from ranwatch.cli.options import Note
from ranwatch.settings import KafkaSettings


def maintenance(
    cells: Annotated[list[str], Argument(metavar="CELL...", help="The names of the cells.")],
    for_: Annotated[str, Option("--for", help="How long it lasts, e.g. 30min or 2h.")],
    kafka: KafkaSettings,
    start: Annotated[
        str | None,
        Option(
            help="When it begins in the records' own time, e.g. 2026-03-25T02:00+01:00. "
            "UTC if it has no offset. By default it begins now, by the wall clock."
        ),
    ] = None,
    new_cell: Annotated[
        bool, Option("--new-cell", help="Allow a cell that has not reported yet.")
    ] = False,
    note: Note = "",
) -> None:
    """Suspend cells' incidents for a time. A fault that lasts longer then opens an incident."""
    from ranwatch import actions
    from ranwatch.codecs.durations import duration_ms, moment_ms
    from ranwatch.kafka.action_log import write_actions
    from ranwatch.tools.lookup import check_cells
    from ranwatch.views.actions import receipt

    lasting_ms = duration_ms(for_, "--for")
    start_ms = None if start is None else moment_ms(start, "--start")
    if not new_cell:
        check_cells(kafka, cells)
    given = actions.maintenance(cells, lasting_ms, start=start_ms, note=note)
    write_actions(kafka, given)
    print("\n".join(map(receipt, given)))
