"""`ranwatch evaluate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures
from ranwatch.settings import CaptureSettings
from ranwatch.training_settings import TrainingSettings


def evaluate(
    captures: Captures,
    reading: CaptureSettings,
    training: TrainingSettings,
    label: Annotated[
        str | None,
        Option(help="A column of 1 (anomaly), 0 or nothing. With none, faults are planted."),
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page too, with plots. It takes some minutes.")
    ] = None,
) -> None:
    """Compare our models with the baselines on a capture."""
    from ranwatch import training_extra
    from ranwatch.capture import open_capture

    print(training_extra.evaluate(open_capture(captures, reading, label=label), training, report))
