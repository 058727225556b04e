"""Fits each cell's baselines, and sets the threshold, by running the engine's own detection stage.

Three passes: for the levels, for the tails around them, and for the scores that result.
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from ranwatch.bundle.manifest import Manifest, ScoreSettings
from ranwatch.engine import layouts
from ranwatch.engine.baselines.expectations import MATERIAL
from ranwatch.engine.baselines.stored import BundleBaselines, nothing_pooled
from ranwatch.engine.detection.stage import Detected, Detection
from ranwatch.engine.models import model_outputs
from ranwatch.engine.models.scorer import Scorer
from ranwatch.engine.series.tracker import Tracker
from ranwatch_training.sampling import Among, Source, is_normal, placed

_FEWEST_RECORDS = 24  # of a cell; one with fewer is left to learn as a new cell
_MOST_SCORES = 2_000_000
_DEFAULT_BUDGET = 0.001


def fit_baselines(
    source: Source, among: Among, manifest: Manifest, scorer: Scorer
) -> tuple[BundleBaselines, ScoreSettings]:
    passes = _Passes(source, among, manifest, scorer)
    for _ in passes.run(layouts.FITTING_LEVELS):
        pass
    once = passes.memory.cells.copy()  # what another pass would count again
    learned = passes.memory.baselines
    block_ms = np.maximum(10 * layouts.SECOND, once["period_ms"])[:, None, None]
    fewest = _FEWEST_RECORDS * once["period_ms"][:, None, None]
    learned["established"] = learned["is_trained"] = learned["blocks"] * block_ms >= fewest
    passes.keep(once)

    for _ in passes.run(layouts.FITTING_TAILS):
        pass
    learned = passes.memory.baselines
    learned["anchor"] = np.where(learned["established"], learned["centre"], np.nan)
    learned["anchor_tail"] = learned["tail"]
    passes.keep(once, _pooled(learned[passes.cells]))

    step = source.records // _MOST_SCORES + 1
    parts = [detected.scores[normal][::step] for detected, normal in passes.run(layouts.FROZEN)]
    _, evidence, rarity = np.concatenate(parts).T
    # The budget sets the least threshold as it would for a Gaussian, and the capture may raise it.
    budget, normal = manifest.thresholds.false_alarms, NormalDist()
    least = normal.inv_cdf(budget) / normal.inv_cdf(_DEFAULT_BUDGET)
    return passes.baselines, replace(
        manifest.scoring,
        threshold=MATERIAL * max(least, float(np.quantile(evidence, 1 - budget))),
        usual_rarity=max(float(np.quantile(rarity, 0.99)), 0.1),
    )


def _pooled(learned: np.ndarray) -> np.ndarray:
    """(cells, 3, F) BASELINE → (3, F) POOLED"""
    pooled = nothing_pooled(learned.shape[2])
    for place in np.ndindex(pooled.shape):
        known = learned[:, *place][learned["established"][:, *place]]
        if len(known):
            centres = np.quantile(known["centre"], [0.5, 1, 0])
            pooled[place] = (*centres, np.quantile(known["tail"], 0.9, axis=0, method="higher"))
    return pooled


class _Passes:
    def __init__(self, source: Source, among: Among, manifest: Manifest, scorer: Scorer) -> None:
        self._source, self._among, self._scorer = source, among, scorer
        self._manifest = replace(manifest, counters=[])  # the source gives their rates
        self._evidence: list[np.ndarray] = []  # of the models, by batch
        self.baselines = BundleBaselines(nothing_pooled(len(manifest.signals)).tobytes(), {})

    def run(self, mode: int) -> Iterator[tuple[Detected, np.ndarray]]:
        """Each batch's scores, and which of them are of normal records."""
        tracker = Tracker.of(self._manifest)
        self._detection = Detection(self._manifest, self.baselines, tracker)
        self.memory = self._detection.memory
        self.memory.settings["mode"] = mode
        if mode != layouts.FROZEN:
            self.memory.settings["threshold"] = np.inf
        for number, (records, label, position) in enumerate(placed(self._source)):
            tracked = tracker.push(records)
            if number == len(self._evidence):
                outputs = self._scorer.run(tracked.windows)
                self._evidence.append(
                    np.asarray(model_outputs.evidence(outputs, self._manifest.scoring))
                )
            normal = (is_normal(label) & self._among(position))[tracked.accepted]
            yield (
                self._detection.process(records, tracked, self._evidence[number], 0, ~normal),
                normal,
            )
        self.cells = tracker.cells_in(0)
        self._detection.learn_all(self.cells)

    def keep(self, once: np.ndarray, pooled: np.ndarray | None = None) -> None:
        """Makes what the last pass has learned the start of the next."""
        cells = self.memory.cells
        for field in ("ues_seen", "longest_idle_ms", "usual_silences", "usual_silence_ms"):
            cells[field] = once[field]
        cells["learned_until"], cells["rewinds"] = layouts.NEVER, 0
        shared = self.baselines.pooled if pooled is None else pooled.tobytes()
        self.baselines = BundleBaselines(shared, self._detection.learned(self.cells))
