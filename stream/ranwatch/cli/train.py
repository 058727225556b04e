"""`ranwatch train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures
from ranwatch.settings import CaptureSettings
from ranwatch.terminal import printable
from ranwatch.training_settings import TrainingSettings


def train(
    captures: Captures,
    out: Annotated[Path, Option(help="The folder to write the bundle to.")],
    reading: CaptureSettings,
    training: TrainingSettings,
    label: Annotated[
        str | None,
        Option(help="A column of 1 (anomaly), 0 or nothing. It trains a classifier too."),
    ] = None,
) -> None:
    """Fit the models to a capture, and write a bundle. No labels are needed."""
    from ranwatch import training_extra
    from ranwatch.bundle.store import check_replaceable
    from ranwatch.capture import open_capture

    check_replaceable(out)
    manifest = training_extra.train(open_capture(captures, reading, label=label), out, training)
    print(printable(f"Wrote model {manifest.id} to {out}"))
    print(
        f"{manifest.trained_on['records']:,} records, {len(manifest.kpis)} KPIs, "
        f"windows of {manifest.window} at {manifest.period_ms:g} ms"
    )
    for kind in dict.fromkeys(manifest.kinds.values()):
        names = [name for name, its_kind in manifest.kinds.items() if its_kind == kind]
        print(printable(f"{kind}: {', '.join(names)}"))
    for cluster, regime in enumerate(manifest.regimes):
        print(printable(f"regime {cluster}: {regime.share:4.0%}  {regime.description}"))
