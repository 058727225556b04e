"""A capture as the models see it: without its settings, and with counters turned into rates."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.series.counters import Counters
from ranwatch.engine.series.scaling import Scaling
from ranwatch.engine.series.tracker import Tracker
from ranwatch.errors import TrainingError
from ranwatch.kpis.catalogue import CatalogueEntry, look_up
from ranwatch.kpis.classification import KpiClassifier
from ranwatch.kpis.signals import Kind
from ranwatch.records import SUSPECT, Records
from ranwatch_training.sampling import Source, placed


class Inputs:
    """Reads like the capture itself."""

    def __init__(
        self, whole: Source, given: Mapping[str, Kind], like: Manifest | None = None
    ) -> None:
        """A model that is `like` another has its inputs, whatever the values in `whole` suggest."""
        self._whole, self.records, self.series = whole, whole.records, whole.series
        self.columns, self.period_ms, self.sources = whole.columns, whole.period_ms, whole.sources
        classifier = KpiClassifier(whole.kpis, given)
        for batch, _, _ in placed(whole):
            classifier.add(batch)
        found = classifier.result()
        self.kinds = {name: entry.kind for name, (entry, _) in found.items()}
        self.entries = {name: it.entry for name, it in found.items() if it.entry.kind != "setting"}
        if like:
            self.kinds = dict(like.kinds)
            self.entries = {name: _entry(name, like.kinds[name], given) for name in like.kpis}
        self.kpis = list(self.entries)
        self.counters = [name for name in self.kpis if found[name].counter]
        if like and not like.scoring.graph_decides:  # format 1 knew no counters
            self.counters = list(like.counters)
        self.suspect: Callable[[Records], np.ndarray] | None = None  # marks unlabelled faults
        self.plausible: np.ndarray | None = None  # (2, D): other values are read as missing
        if not self.kpis:
            raise TrainingError(
                f"{whole.sources[0]}: each KPI is a setting or never changes, so there is nothing "
                "to learn. Give a capture with traffic in it, or other columns with --kpis."
            )

    def batches(self, size: int = 16_384) -> Iterator[Records]:
        columns = list(map(self._whole.kpis.index, self.kpis))
        counters = Counters(list(map(self.kpis.index, self.counters)), self.period_ms)
        ones = [1.0] * len(columns)
        scaling = Scaling(median=ones, width=ones, offset=ones, spread=ones)
        tracker = Tracker(2, 10 * self.period_ms, scaling, counters)
        for batch in self._whole.batches(size):
            batch = replace(batch, values=batch.values[:, columns])
            if self.counters:
                tracked = tracker.push(batch)
                batch.values[:] = np.nan
                batch.values[tracked.accepted] = tracked.values
            if self.plausible is not None:
                beyond = (batch.values < self.plausible[0]) | (batch.values > self.plausible[1])
                if batch.label is not None:
                    beyond[batch.label == 1] = False
                batch.values[beyond] = np.nan
            if self.suspect:
                label = np.full(len(batch), np.nan) if batch.label is None else batch.label
                # What the user has labelled is never doubted.
                label = np.where(np.isnan(label) & self.suspect(batch), SUSPECT, label)
                batch = replace(batch, label=label)
            yield batch


def _entry(name: str, kind: Kind, given: Mapping[str, Kind]) -> CatalogueEntry:
    """A kind that is given lets the KPI page, so the catalogue's own is not given again."""
    entry = look_up(name, given.get(name))
    return entry if entry.kind == kind else look_up(name, kind)
