"""`ranwatch record`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.settings import KafkaSettings
from ranwatch.terminal import printable


def record(
    out: Annotated[Path, Option(help="The capture to write: .jsonl or .jsonl.gz.")],
    kafka: KafkaSettings,
    last: Annotated[str | None, Option(help="Start this long ago, e.g. 2h.")] = None,
    duration: Annotated[
        str | None,
        Option(help="Record for this long from now, e.g. 10min, or a number of seconds."),
    ] = None,
    from_: Annotated[
        str | None,
        Option("--from", help="Only records from this time on, e.g. 2026-03-25T14:30 for UTC."),
    ] = None,
    to: Annotated[str | None, Option(help="Only records from before this time.")] = None,
    overwrite: Annotated[bool, Option(help="Replace --out if it exists.")] = False,
    only_cell: Annotated[str | None, Option(help="Save only the cell of this name.")] = None,
    time: Annotated[str | None, Option(help="In flat messages, the key of the time.")] = None,
    cell: Annotated[str | None, Option(help="In flat messages, the key of the cell.")] = None,
    ue: Annotated[str | None, Option(help="In flat messages, the key of the UE.")] = None,
) -> None:
    """Save a topic as a capture to train on: all that it holds, or a range of time."""
    from ranwatch.bundle.manifest import Columns
    from ranwatch.codecs.durations import duration_ms
    from ranwatch.stopping import stop_on_signals
    from ranwatch.tools.record import check_target, read_range, save, selection

    check_target(out, overwrite)
    wanted = selection(only_cell, from_, to)
    back, onward = (
        duration_ms(f"{text}s" if text[-1].isdigit() else text, flag) if text else None
        for text, flag in ((last, "--last"), (duration, "--duration"))
    )
    batches = read_range(kafka, back, onward, stop_on_signals())
    account = save(batches, out, Columns(time=time, cell=cell, ue=ue), wanted)
    print(printable(f"Wrote {out}: {account}"))
