"""`ranwatch rollback`"""

from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from ranwatch.cli.options import HistoryFolder, Model
from ranwatch.errors import RanwatchError
from ranwatch.terminal import printable


def rollback(
    model: Model,
    to_model: Annotated[
        str | None,
        Option(metavar="ID", help="The kept bundle to use. By default, the one before this."),
    ] = None,
    hold: Annotated[str, Option(help="`retrain` does not replace it for this long.")] = "7d",
    list: Annotated[bool, Option(help="Only show the kept bundles.")] = False,
    release: Annotated[bool, Option(help="Only end the hold of an earlier rollback.")] = False,
    history: HistoryFolder = None,
) -> None:
    """Put an earlier bundle back in the model's folder. Running workers load it."""
    from ranwatch.bundle.history import BundleHistory
    from ranwatch.codecs.durations import duration_ms

    if list + release + (to_model is not None) > 1:
        raise RanwatchError("Give only one of --to-model, --list and --release.")
    bundles = BundleHistory(model, history)
    live = bundles.live_id()
    if list:
        print(f"{live or 'none':8}  live")
        for kept in bundles.kept():
            since = _time(kept.folder.stat().st_mtime)
            print(printable(f"{kept.id}  {kept.status:11}  {since}  {kept.folder}"))
    elif release:
        bundles.release()
        print("There is no hold now: `ranwatch retrain` may replace the model.")
    else:
        restored = bundles.roll_back(to_model, duration_ms(hold, "--hold") / 1000)
        print(f"Model {restored.id} is live" + (f", in place of {live}." if live else "."))
    if until := bundles.held_until():
        print(f"`ranwatch retrain` keeps the live model until {_time(until)}, or until --release.")


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
