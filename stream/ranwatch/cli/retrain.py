"""`ranwatch retrain`"""

import signal
import sys

from ranwatch.cli.options import Group, HistoryFolder, Model
from ranwatch.errors import RanwatchError
from ranwatch.retrain_settings import FirstModelSettings, RetrainSettings
from ranwatch.settings import KafkaSettings, LineSettings


def retrain(
    model: Model,
    kafka: KafkaSettings,
    settings: RetrainSettings,
    first: FirstModelSettings,
    lines: LineSettings,
    history: HistoryFolder = None,
    group: Group = None,
) -> None:
    """Train on the live feed, and replace the bundle in --model unless the new one is worse."""
    # Every file is replaced in one step, so it is safe to stop at any moment, also in training.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if settings.once and settings.every:
        raise RanwatchError("Give --once or --every, not both.")
    from ranwatch.bundle.history import BundleHistory
    from ranwatch.tools.retrain.service import Retraining

    with Retraining(
        BundleHistory(model, history), kafka, settings, first, lines, group
    ) as retraining:
        if settings.once:
            retraining.run_once()
        else:
            retraining.run_forever()
