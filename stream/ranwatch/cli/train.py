"""`ranwatch train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures, HistoryFolder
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
    history: HistoryFolder = None,
) -> None:
    """Fit the models to a capture, and write a bundle. No labels are needed."""
    from ranwatch import training_extra
    from ranwatch.bundle.history import BundleHistory
    from ranwatch.bundle.store import check_replaceable
    from ranwatch.capture import open_capture

    check_replaceable(out)
    earlier = BundleHistory(out, history)
    replaced = earlier.live_id()
    capture = open_capture(captures, reading, label=label)
    manifest = training_extra.train(capture, out, training, history)
    print(printable(f"Wrote model {manifest.id} to {out}"))
    if replaced in {kept.id for kept in earlier.kept()} - {manifest.id}:
        print(printable(f"Model {replaced} is kept in {earlier.folder}, for `ranwatch rollback`"))
    print(
        f"{manifest.trained_on['records']:,} records, {len(manifest.kpis)} KPIs, "
        f"windows of {manifest.window} at {manifest.period_ms:g} ms"
    )
    for kind in dict.fromkeys(manifest.kinds.values()):
        names = [name for name, its_kind in manifest.kinds.items() if its_kind == kind]
        print(printable(f"{kind}: {', '.join(names)}"))
    for cluster, regime in enumerate(manifest.regimes):
        print(printable(f"regime {cluster}: {regime.share:4.0%}  {regime.description}"))
