"""`ranwatch compare`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures, Group, LearnedBaselines
from ranwatch.cli.score import check_outputs
from ranwatch.errors import RanwatchError
from ranwatch.settings import (
    CaptureSettings,
    CellTimeout,
    KafkaSettings,
    LineSettings,
    WorkerSettings,
)


def compare(
    captures: Captures,
    model: Annotated[list[Path], Option(help="A bundle's folder. Give it twice: A, then B.")],
    reading: CaptureSettings,
    lines: LineSettings,
    kafka: KafkaSettings,
    label: Annotated[
        str | None,
        Option(help="A column with 1 for each record of a fault. Without it, faults are planted."),
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    learned_baselines: LearnedBaselines = False,
    group: Group = None,
    cell_timeout_seconds: CellTimeout = WorkerSettings.cell_timeout_seconds,
) -> None:
    """Run two models on a capture, and compare their incidents, false pages and delay."""
    from ranwatch.atomic import replace_file
    from ranwatch.bundle.store import load_bundle
    from ranwatch.capture import open_capture
    from ranwatch.comparison import presentation
    from ranwatch.comparison.captures import ComparedModel, compare_on_capture
    from ranwatch.comparison.trial import Conditions
    from ranwatch.worker.baselines import required_baselines

    if len(model) != 2:
        raise RanwatchError("Give --model twice: --model live --model candidate")
    check_outputs([report] if report else [], captures)
    learned = required_baselines(kafka, group) if learned_baselines else {}
    first, second = map(load_bundle, model)
    capture = other = open_capture(captures, reading, manifest=first.manifest, label=label)
    how = [(it.manifest.kpis, it.manifest.columns, it.manifest.period_ms) for it in (first, second)]
    if how[0] != how[1]:
        other = open_capture(captures, reading, manifest=second.manifest, label=label, quiet=True)
    comparison = compare_on_capture(
        ComparedModel(str(model[0]), first, capture),
        ComparedModel(str(model[1]), second, other),
        Conditions(lines, learned, cell_timeout_seconds),
    )
    if report:
        replace_file(report, presentation.html(comparison).encode())
    print(presentation.text(comparison))
