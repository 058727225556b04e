"""What `ranwatch evaluate` runs on a capture."""

import logging
from base64 import b64encode
from pathlib import Path
from textwrap import fill

import jinja2
import numpy as np
import torch
from torch import Tensor

from ranwatch.atomic import replace_file
from ranwatch.errors import TrainingError
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.evaluation import classification, clustering, detection
from ranwatch_training.evaluation.tables import Table
from ranwatch_training.pipeline import prepare, seeded
from ranwatch_training.sampling import Source, draw_any

log = logging.getLogger("ranwatch.training")

_STRETCHES = 8  # of the capture: they train and test by turns


def evaluate(source: Source, settings: TrainingSettings, report: Path | None) -> str:
    def trains(position: np.ndarray) -> np.ndarray:
        return position * _STRETCHES // source.records % 2 == 0

    if report:
        _check_writable(report)
    with seeded(settings.seed):
        prepared = prepare(source, settings, trains)
        scored, note = detection.score_all(prepared, settings)
        qualities = {name: one.quality(settings.false_alarms) for name, one in scored.items()}
        note += f" The budget is {100 * settings.false_alarms:g}% of the normal records."
        tables = [detection.table(qualities, note)]

        log.info("Training the ESN-DAGMM's baselines")
        windows = draw_any(prepared.inputs, prepared.windowing).thinned(60_000)
        parts = _a_tenth_and_the_rest(windows.window[windows.full])
        tables.append(
            clustering.table(clustering.compare(*parts, settings, [settings.seed]), *parts)
        )

        has_labels = len(prepared.samples.labelled) > 0
        labelled = classification.LabelledRecords.of(prepared.inputs) if has_labels else None
        splits = labelled.splits(settings.seed) if labelled else {}
        for split, folds in splits.items():
            assert labelled
            log.info("Cross-validating the classifiers, split %s", split)
            tables += classification.compare(labelled, split, folds, settings)

        if report:
            from ranwatch_training.evaluation import plots  # matplotlib is slow to import

            log.info("Sweeping the latent size and K, for the plots")
            curves = clustering.sweep(*parts, settings, (3, 10, 20), (2, 5, 10))
            pictures = {
                "Recall against false alarms": plots.roc({"": scored}),
                "MSE by latent size, and silhouette by K": plots.sweeps(*curves),
            }
            if labelled and splits:
                spaces = labelled.spaces(settings.epochs)
                pictures["The labelled records, by t-SNE"] = plots.tsne(spaces, labelled.label)
            replace_file(report, _page(", ".join(source.sources[:5]), tables, pictures).encode())
    return "\n\n".join(f"{t.title}\n{fill(t.note, 100)}\n\n{t.markdown()}" for t in tables)


def _check_writable(report: Path) -> None:
    """Refuses a bad path before the work, and spares a capture that was named by mistake."""
    if report.suffix.lower() not in (".html", ".htm"):
        raise TrainingError(f"{report}: --report writes a web page. End its name in .html.")
    report.open("a").close()


def _a_tenth_and_the_rest(windows: Tensor) -> tuple[Tensor, Tensor]:
    """The paper trains on 10%. A small capture gives half, as a tenth would be too few."""
    block = torch.arange(len(windows)) * 40 // len(windows)
    trains = block % (10 if len(windows) >= 5000 else 2) == 0
    return windows[trains], windows[~trains][:: len(windows) // 20_000 + 1]


def _page(title: str, tables: list[Table], pictures: dict[str, bytes]) -> str:
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    encoded = {caption: b64encode(png).decode() for caption, png in pictures.items()}
    return jinja2.Template(source, autoescape=True).render(
        title=title, tables=tables, pictures=encoded
    )
