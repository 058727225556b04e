"""Runs models on the same records, and measures each against labelled or planted faults."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import Manifest
from ranwatch.comparison.episodes import (
    Episode,
    KnownFault,
    Overlaps,
    delays,
    episodes,
    unexplained,
)
from ranwatch.comparison.planting import Planting
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.series.tracker import Tracker
from ranwatch.records import Records
from ranwatch.settings import LineSettings, WorkerSettings

Batches = Callable[[], Iterable[Records]]  # gives the same records at each call

FEWEST_FAULTS = 10  # for a verdict
_ENOUGH_FAULTS, _USUAL_PASSES, _MOST_PASSES = 100, 8, 64


@dataclass(frozen=True)
class Conditions:
    """The settings and the starting baselines that all compared models share."""

    lines: LineSettings = field(default_factory=LineSettings)
    learned: Mapping[str, StoredCell] = field(default_factory=dict)  # a worker's baselines
    cell_timeout_seconds: float = WorkerSettings.cell_timeout_seconds

    def engine(self, bundle: Bundle) -> Engine:
        engine = Engine(bundle, self.lines.line, self.lines.by_cell(), self.cell_timeout_seconds)
        engine.detection.saved = self.learned
        return engine


@dataclass(frozen=True)
class Figures:
    """One model's results. Outages are not counted as false alarms, since no model decides them."""

    false_pages: int
    false_page_ms: int  # for how long those were open, in all
    false_ue_incidents: int
    delays: np.ndarray  # by fault, in ms; NaN where it was not found

    @classmethod
    def of(cls, false: Sequence[Episode], waited: np.ndarray) -> "Figures":
        pages = [it for it in false if it.ue is None and not it.incident.is_outage]
        open_ms = sum(it.closed - it.opened for it in pages)
        return cls(len(pages), open_ms, sum(it.ue is not None for it in false), waited)

    @property
    def found(self) -> int:
        return int(np.isfinite(self.delays).sum())

    @property
    def median_delay_ms(self) -> float | None:
        return float(np.nanmedian(self.delays)) if self.found else None


def against_labels(found: Sequence[Episode], faults: Sequence[KnownFault]) -> Figures:
    return Figures.of(unexplained(found, faults), delays(faults, found))


def against_planted(
    bundles: Sequence[Bundle], normal: Batches, period_ms: float, conditions: Conditions
) -> list[Figures]:
    """Each model runs on the records as they are, and then with faults planted in them.

    The records have the first model's KPIs, among which must be those of the others. Its scaling
    sets the size of the faults. Short data is used several times, with other faults each time.
    """
    first = bundles[0].manifest

    def run(bundle: Bundle, batches: Iterable[Records]) -> list[Episode]:
        manifest, columns = bundle.manifest, list(map(first.kpis.index, bundle.manifest.kpis))
        counters = [name for name in manifest.counters if name not in first.counters]
        bundle = replace(bundle, manifest=msgspec.structs.replace(manifest, counters=counters))
        own = (replace(records, values=records.values[:, columns]) for records in batches)
        return [it for it in episodes(conditions.engine(bundle), own) if not it.incident.is_outage]

    false = [run(bundle, _as_rates(normal(), first)) for bundle in bundles]
    waited: list[list[float]] = [[] for _ in bundles]
    for seed in range(_MOST_PASSES):
        for bundle, its_false, its_delays in zip(bundles, false, waited, strict=True):
            planting = Planting(first, period_ms, seed)
            found = run(bundle, planting.planted(_as_rates(normal(), first)))
            # An incident that opens without the fault too has not found it.
            overlaps = Overlaps(its_false)
            found = [it for it in found if not overlaps.of(it.cell, it.ue, it.since, it.opened)]
            its_delays += delays(planting.faults(), found).tolist()
        if len(waited[0]) >= (_ENOUGH_FAULTS if seed + 1 < _USUAL_PASSES else FEWEST_FAULTS):
            break
    return [Figures.of(it, np.array(ms)) for it, ms in zip(false, waited, strict=True)]


def _as_rates(batches: Iterable[Records], manifest: Manifest) -> Iterator[Records]:
    """With each cumulative counter's increase in place of its total."""
    tracker = Tracker.of(manifest)
    for records in batches:
        if manifest.counters:
            tracked, values = tracker.push(records), np.full(records.values.shape, np.nan)
            values[tracked.accepted] = tracked.values
            records = replace(records, values=values)
        yield records
