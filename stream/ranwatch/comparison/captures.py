"""Compares two models on a capture, for `ranwatch compare`."""

from dataclasses import dataclass
from typing import NamedTuple

from ranwatch.bundle.contents import Bundle
from ranwatch.capture import Capture
from ranwatch.comparison.episodes import Episode, KnownFault, Matching, episodes
from ranwatch.comparison.labels import labelled_faults
from ranwatch.comparison.trial import Conditions, Figures, against_labels, against_planted


class ComparedModel(NamedTuple):
    name: str
    bundle: Bundle
    capture: Capture  # as this model reads it


@dataclass(frozen=True)
class Comparison:
    models: tuple[ComparedModel, ComparedModel]
    found: list[list[Episode]]  # by model
    matching: Matching
    faults: list[KnownFault] | None  # None if the capture has no labels
    # By model. Empty if there are no labels, and each model has KPIs that the other lacks.
    figures: list[Figures]
    learned_cells: int  # those for which the workers' baselines were given


def compare_on_capture(
    first: ComparedModel, second: ComparedModel, conditions: Conditions
) -> Comparison:
    both, capture = (first, second), first.capture
    found = [episodes(conditions.engine(it.bundle), it.capture.batches()) for it in both]

    def planted_in(model: ComparedModel, other: ComparedModel) -> list[Figures]:
        bundles = model.bundle, other.bundle
        return against_planted(bundles, model.capture.batches, capture.period_ms, conditions)

    faults, figures = None, []
    if capture.label_column:
        faults = labelled_faults(capture.batches(), capture.period_ms)
        figures = [against_labels(its, faults) for its in found]
    else:
        # Faults are planted in the records of a model that has all of the other's KPIs.
        if set(first.capture.kpis) >= set(second.capture.kpis):
            figures = planted_in(first, second)
        elif set(second.capture.kpis) >= set(first.capture.kpis):
            figures = planted_in(second, first)[::-1]
    return Comparison(both, found, Matching.of(*found), faults, figures, len(conditions.learned))
