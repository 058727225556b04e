"""From a capture to a bundle."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.history import BundleHistory
from ranwatch.bundle.manifest import Manifest
from ranwatch.bundle.store import BASELINES, check_replaceable, with_checksums
from ranwatch.engine.detection.levels import table
from ranwatch.engine.models.scorer import Scorer
from ranwatch.engine.series.scaling import Scaler
from ranwatch.errors import TrainingError
from ranwatch.kpis.classification import given_kinds
from ranwatch.kpis.derivation import derive
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.export import export
from ranwatch_training.fitting.baselines import fit_baselines
from ranwatch_training.fitting.descent import apply
from ranwatch_training.fitting.fused import fit_detector
from ranwatch_training.fitting.scaling import (
    fit_scaling,
    outlier_limits,
    plausible_range,
    usual_range,
)
from ranwatch_training.fitting.screening import find_faults
from ranwatch_training.fitting.stuck_or_missing import with_limits
from ranwatch_training.fitting.thresholds import calibrate
from ranwatch_training.inputs import Inputs
from ranwatch_training.models.fused import FusedModel
from ranwatch_training.regimes import describe
from ranwatch_training.sampling import (
    Among,
    Source,
    TrainingSamples,
    Windowing,
    draw,
    draw_rows,
    everywhere,
)

log = logging.getLogger("ranwatch.training")

_FEWEST_RECORDS = 100
_FEWEST_WINDOWS = 30


@dataclass(frozen=True)
class Prepared:
    inputs: Inputs
    among: Among
    windowing: Windowing
    samples: TrainingSamples
    rows: np.ndarray  # (n, D) normal records in the user's units


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """On one thread, the sums come out the same whatever the machine's number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # vanishing gradients would otherwise slow every product
    try:
        with torch.random.fork_rng(devices=[]), threadpool_limits(1):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def train(
    source: Source, out: Path, settings: TrainingSettings, history: Path | None = None
) -> Manifest:
    """A bundle that is in `out` already is kept in the folder `history`, or else beside it."""
    check_replaceable(out)
    earlier = BundleHistory(out, history)
    bundle, graphs = fit(source, settings)
    manifest, files = with_checksums(
        bundle.manifest, graphs | {BASELINES: msgspec.msgpack.encode(bundle.baselines)}
    )
    with earlier.locked() if earlier.live_id() else nullcontext():
        earlier.install(files)
    return manifest


def fit(
    source: Source, settings: TrainingSettings, like: Manifest | None = None
) -> tuple[Bundle, dict[str, bytes]]:
    """The bundle, and its graphs. With `like`, it has that model's KPIs, kinds and counters."""
    with seeded(settings.seed):
        prepared = prepare(source, settings, like=like)
        return build(prepared, fit_detector(prepared.samples, settings), settings)


def build(
    prepared: Prepared, detector: FusedModel, settings: TrainingSettings
) -> tuple[Bundle, dict[str, bytes]]:
    """Exports the models, and fits the baselines. Returns the graphs too, by file name."""
    log.info("Exporting to ONNX")
    graphs = export(detector, prepared.samples.fit)
    scorer = Scorer(graphs["scorer.onnx"])
    manifest = _manifest(
        prepared, detector, settings, sha256(graphs["scorer.onnx"]).hexdigest()[:8]
    )
    log.info("Fitting each cell's baselines")
    baselines, scoring = fit_baselines(prepared.inputs, prepared.among, manifest, scorer)
    return Bundle(msgspec.structs.replace(manifest, scoring=scoring), scorer, baselines), graphs


def prepare(
    source: Source,
    settings: TrainingSettings,
    among: Among = everywhere,
    like: Manifest | None = None,
) -> Prepared:
    """Passes over the capture for the KPIs' kinds, the scaling, its faults and the windows."""
    place = source.sources[0] + (" and the rest" if len(source.sources) > 1 else "")
    log.info("Reading %s records of %d KPIs", f"{source.records:,}", len(source.kpis))
    inputs = Inputs(source, given_kinds(settings.kpi_kind or [], source.kpis), like)
    rows = draw_rows(inputs, among, settings.seed)
    if len(rows) < _FEWEST_RECORDS:
        raise TrainingError(
            f"{place}: {len(rows)} normal records are too few to train on. "
            f"Give at least {_FEWEST_RECORDS}, and some thousands for a threshold that holds."
        )
    inputs.plausible = low, high = plausible_range(rows)
    rows[(rows < low) | (rows > high)] = np.nan
    if not settings.keep_all:
        signals = table(
            derive(inputs.entries, rows, source.columns.units, "", inputs.counters), inputs.kpis
        )
        inputs.suspect = find_faults(inputs, signals[signals["kpi"] >= 0], settings.window)
    if inputs.suspect:
        drawn, rows = len(rows), draw_rows(inputs, among, settings.seed)
        if len(rows) < drawn:
            log.warning(
                "%.2g%% of the records look like faults, and are left out. If the capture has "
                "none, give --keep-all.",
                100 * (1 - len(rows) / drawn),
            )
    scaling = fit_scaling(rows)
    windowing = Windowing(settings.window, settings.gap_periods * source.period_ms, scaling)
    samples = draw(inputs, windowing, outlier_limits(rows, scaling), among, settings.seed)
    fitted = samples.fit
    if (full := int(fitted.full.sum())) < _FEWEST_WINDOWS or not len(samples.held_out):
        raise TrainingError(
            f"{place}: {full} full windows of {settings.window} records are too few to train on; "
            f"{_FEWEST_WINDOWS} are needed. Give longer series, a shorter --window, or a larger "
            f"--gap-periods (a pause of over {windowing.gap_ms:g} ms starts a new window)."
        )
    if (fitted.window[:, -1] == fitted.window[0, -1]).all():
        raise TrainingError(
            f"{place}: no KPI ever changes, so there is nothing to learn. "
            "Give a capture with traffic in it, or other columns with --kpis."
        )
    return Prepared(inputs, among, windowing, samples, rows)


def _manifest(
    prepared: Prepared, detector: FusedModel, settings: TrainingSettings, models: str
) -> Manifest:
    source, scaler = prepared.inputs, Scaler(prepared.windowing.scaling)
    windowing, samples, dagmm = prepared.windowing, prepared.samples, detector.dagmm
    windows, mixture = samples.fit.window[samples.fit.full], dagmm.mixture
    cluster = apply(lambda window: dagmm(window)[0].argmax(1), windows)
    thresholds, scoring = calibrate(detector, samples, settings.false_alarms)
    signals = derive(source.entries, prepared.rows, source.columns.units, models, source.counters)
    full = samples.fit[samples.fit.full]
    # The models count as two signals where the KPIs' kinds are known, and for more where not.
    unknown = np.mean(
        [entry.kind == "unknown" and entry.pages for entry in source.entries.values()]
    )
    return Manifest(
        kpis=source.kpis,
        kinds=source.kinds,
        counters=source.counters,
        signals=with_limits(
            signals,
            list(source.entries.values()),
            full,
            prepared.rows,
            scaler,
            settings.false_alarms,
        ),
        scoring=msgspec.structs.replace(
            scoring, models_weight=max(2 / len(source.kpis), float(unknown))
        ),
        columns=source.columns,
        period_ms=source.period_ms,
        gap_ms=windowing.gap_ms,
        window=windowing.window,
        scaling=windowing.scaling,
        usual_range=usual_range(prepared.rows),
        regimes=describe(windows, cluster, mixture.components, source.kpis, scaler),
        mixture={
            name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")
        },
        thresholds=thresholds,
        trained_on={
            "files": len(source.sources),  # and not their names, which may be IMSIs
            "records": source.records,
            "series": source.series,
            "windows_fitted": len(samples.fit),
            "windows_held_out": len(samples.held_out),
            "windows_labelled": len(samples.labelled),
            "settings": asdict(settings),
        },
    )
