"""From a capture to a bundle."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ranwatch.bundle.manifest import Manifest, Thresholds
from ranwatch.bundle.store import check_replaceable, write_bundle
from ranwatch.engine.scaling import Scaler
from ranwatch.errors import TrainingError
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.export import export
from ranwatch_training.fitting.descent import apply
from ranwatch_training.fitting.detector import fit_detector, fit_explainer
from ranwatch_training.fitting.scaling import fit_scaling, usual_range, wild_beyond
from ranwatch_training.fitting.screening import screen
from ranwatch_training.models.detector import Detector
from ranwatch_training.regimes import describe
from ranwatch_training.sampling import Among, Framing, Samples, Source, draw, draw_rows, everywhere

log = logging.getLogger("ranwatch.training")

_FEWEST_RECORDS = 100
_FEWEST_WINDOWS = 30


@dataclass(frozen=True)
class Prepared:
    framing: Framing
    samples: Samples
    usual_range: list[tuple[float, float]]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """On one thread, the sums come out the same whatever the machine's number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # vanishing gradients would else slow every product
    try:
        with torch.random.fork_rng(devices=[]), threadpool_limits(1):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def train(source: Source, out: Path, settings: TrainingSettings) -> Manifest:
    check_replaceable(out)
    with seeded(settings.seed):
        prepared = prepare(source, settings)
        detector, thresholds = fit_detector(prepared.samples, settings)
        log.info("Exporting to ONNX")
        fit = prepared.samples.fit
        manifest = _manifest(source, settings, prepared, detector, thresholds)
        return write_bundle(out, manifest, export(detector, fit_explainer(detector, fit), fit))


def prepare(source: Source, settings: TrainingSettings, among: Among = everywhere) -> Prepared:
    """A pass over the capture for the scaling, and one for the windows; two if it has faults."""
    place = source.sources[0] + (" and the rest" if len(source.sources) > 1 else "")
    log.info("Reading %s records of %d KPIs", f"{source.records:,}", len(source.kpis))
    rows = draw_rows(source, among, settings.seed)
    if len(rows) < _FEWEST_RECORDS:
        raise TrainingError(
            f"{place}: {len(rows)} normal records are too few to train on. "
            f"Give at least {_FEWEST_RECORDS}, and some thousands for a line that holds."
        )

    def sample(normal: np.ndarray) -> tuple[Framing, Samples]:
        scaling = fit_scaling(normal)
        framing = Framing(settings.window, settings.gap_periods * source.period_ms, scaling)
        return framing, draw(source, framing, wild_beyond(rows, scaling), among, settings.seed)

    framing, samples = sample(normal := rows)
    if not settings.keep_all and (sound := screen(samples).fit) is not samples.fit:
        # The faults bent the scaling too, so it is chosen again without them.
        normal = Scaler(framing.scaling).unscale(sound.window[:, -1].numpy())
        del samples, sound
        framing, drawn = sample(normal)
        samples = screen(drawn)
        log.warning(
            "%.1f%% of the windows look like faults, and are left out. If the capture has none, "
            "give --keep-all.",
            100 * (1 - len(samples.fit) / len(drawn.fit)),
        )
    fit = samples.fit
    if (full := int(fit.full.sum())) < _FEWEST_WINDOWS or not len(samples.held_out):
        raise TrainingError(
            f"{place}: {full} full windows of {settings.window} records are too few to train on; "
            f"{_FEWEST_WINDOWS} are needed. Give longer series, a shorter --window, or a larger "
            f"--gap-periods (a pause of over {framing.gap_ms:g} ms starts a window afresh)."
        )
    if (fit.window[:, -1] == fit.window[0, -1]).all():
        raise TrainingError(
            f"{place}: no KPI ever changes, so there is nothing to learn. "
            "Give a capture with traffic in it, or other columns with --kpis."
        )
    return Prepared(framing, samples, usual_range(normal))


def _manifest(
    source: Source,
    settings: TrainingSettings,
    prepared: Prepared,
    detector: Detector,
    thresholds: Thresholds,
) -> Manifest:
    framing, samples, dagmm = prepared.framing, prepared.samples, detector.dagmm
    windows, mixture = samples.fit.window[samples.fit.full], dagmm.mixture
    cluster = apply(lambda window: dagmm(window)[0].argmax(1), windows)
    return Manifest(
        kpis=source.kpis,
        columns=source.columns,
        period_ms=source.period_ms,
        gap_ms=framing.gap_ms,
        window=framing.window,
        scaling=framing.scaling,
        usual_range=prepared.usual_range,
        regimes=describe(
            windows, cluster, mixture.components, source.kpis, Scaler(framing.scaling)
        ),
        mixture={
            name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")
        },
        thresholds=thresholds,
        trained_on={
            "sources": source.sources,
            "records": source.records,
            "series": source.series,
            "windows_fitted": len(samples.fit),
            "windows_held_out": len(samples.held_out),
            "windows_labelled": len(samples.labelled),
            "settings": asdict(settings),
        },
    )
