"""The only module of the runtime that imports training, which needs the extra `train`."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ranwatch.errors import TrainingError
from ranwatch.training_settings import TrainingSettings

if TYPE_CHECKING:
    from ranwatch.bundle.contents import Bundle
    from ranwatch.bundle.manifest import Manifest
    from ranwatch_training import Source

_DEFAULTS = TrainingSettings()


def train(
    capture: Source, out: Path, settings: TrainingSettings = _DEFAULTS, history: Path | None = None
) -> Manifest:
    """Trains on a capture or a simulation, and writes the bundle to the folder `out`."""
    return _training().train(capture, Path(out), settings, history)


def fit(
    capture: Source, settings: TrainingSettings, like: Manifest | None
) -> tuple[Bundle, dict[str, bytes]]:
    """A bundle and its graphs, in memory. With `like`, it has that model's KPIs and kinds."""
    return _training().fit(capture, settings, like)


def check_installed() -> None:
    _training()


def evaluate(
    capture: Source, settings: TrainingSettings = _DEFAULTS, report: Path | None = None
) -> str:
    """Our models beside the baselines, as tables of text; `report` gets them as an HTML page."""
    return _training().evaluate(capture, settings, report)


def _training() -> ModuleType:
    try:
        import ranwatch_training
    except ModuleNotFoundError as error:
        raise TrainingError(
            f"Training needs {error.name}, which is not installed. In a clone of ranwatch, run "
            "`make install`, or `pip install '.[train]'`."
        ) from error
    return ranwatch_training
