"""`ranwatch inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures
from ranwatch.settings import CaptureSettings
from ranwatch.terminal import printable
from ranwatch.training_settings import KpiKinds, TrainingSettings


def inspect(
    captures: Captures,
    reading: CaptureSettings,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    model: Annotated[
        Path | None, Option(help="Read the capture as this bundle would, and check that it fits.")
    ] = None,
    label: Annotated[str | None, Option(help="A column of labels to count.")] = None,
    kpi_kind: KpiKinds = None,
    window: Annotated[int, Option(help="Records in a window.")] = TrainingSettings.window,
    gap_periods: Annotated[
        float, Option(help="A pause of more than this many periods starts a new window.")
    ] = TrainingSettings.gap_periods,
) -> None:
    """Show how a capture is understood: its columns, KPI kinds, series, period and gaps."""
    from json import dumps

    import msgspec

    from ranwatch.bundle.store import read_manifest
    from ranwatch.capture import inspection, open_capture
    from ranwatch.kpis.classification import given_kinds
    from ranwatch.views.inspection import lines

    TrainingSettings(window=window, gap_periods=gap_periods)  # refuses what training would
    manifest = read_manifest(model) if model else None
    capture = open_capture(captures, reading, manifest=manifest, label=label, quiet=True)
    windowing = (
        (manifest.window, manifest.gap_ms)
        if manifest
        else (window, gap_periods * capture.period_ms)
    )
    kinds = (manifest.kinds if manifest else {}) | given_kinds(kpi_kind or [], capture.kpis)
    found = inspection.inspected(
        capture, *windowing, kinds, manifest.counters if manifest else None
    )
    if json:
        print(dumps(msgspec.to_builtins(found), indent=2))
    else:
        print("\n".join(map(printable, lines(found))))
