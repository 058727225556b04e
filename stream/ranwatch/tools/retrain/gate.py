"""Puts a candidate in the model's folder, unless it is worse than the live model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.history import BundleHistory
from ranwatch.comparison.trial import FEWEST_FAULTS, Conditions, against_planted
from ranwatch.comparison.verdict import objections, objections_to_baselines
from ranwatch.errors import TrainingError
from ranwatch.tools.retrain.dataset import Dataset

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    objections: dict[str, str]  # by reason
    figures: dict[str, tuple[int, int]]  # by name: the live model's, and the candidate's


def compare(live: Bundle, candidate: Bundle, held_out: Dataset, conditions: Conditions) -> Verdict:
    old, new = against_planted([live, candidate], held_out.batches, held_out.period_ms, conditions)
    if (planted := len(old.delays)) < FEWEST_FAULTS:
        raise TrainingError(
            f"Only {planted} faults could be planted in the {held_out.records:,} held-out records, "
            f"and a comparison needs {FEWEST_FAULTS}. It needs a longer or a busier feed."
        )
    figures = {
        "false_pages": (old.false_pages, new.false_pages),
        "false_page_seconds": (old.false_page_ms // 1000, new.false_page_ms // 1000),
        "false_ue_incidents": (old.false_ue_incidents, new.false_ue_incidents),
        "faults_found": (old.found, new.found),
        "faults_planted": (planted, planted),
    }
    log.info(
        "On %s held-out records, from %s baselines, live model %s against candidate %s: %s.",
        f"{held_out.records:,}",
        "the workers'" if conditions.learned else "their own",
        live.manifest.id,
        candidate.manifest.id,
        "; ".join(
            f"{name.replace('_', ' ').replace(' ue ', ' UE ')} {a:,} and {b:,}"
            for name, (a, b) in figures.items()
        ),
    )
    found = objections(old, new)
    if conditions.learned and not found:
        own = replace(conditions, learned={})
        found = objections_to_baselines(
            *against_planted([live, candidate], held_out.batches, held_out.period_ms, own)
        )
    return Verdict(found, figures)


def decide(
    history: BundleHistory,
    live_id: str | None,
    candidate: Bundle,
    files: Mapping[str, bytes],
    verdict: Verdict,
) -> bool:
    """False if somebody changed the live model in the meantime. Then nothing is done."""
    new_id = candidate.manifest.id
    with history.locked():
        if history.live_id() != live_id or history.held_until():
            log.info("Candidate %s is dropped: the live model changed during training.", new_id)
            return False
        if verdict.objections:
            folder = history.keep(candidate.manifest, files, "rejected")
            log.warning(
                "Model %s stays live. Candidate %s is rejected: %s. It is kept in %s.",
                live_id,
                new_id,
                "; ".join(verdict.objections.values()),
                folder,
            )
            return True
        history.install(files)
    if live_id is None:
        log.info("Wrote the first model, %s, to %s.", new_id, history.model)
    elif live_id == new_id:
        log.info("Model %s stays live: training gave the same model again.", live_id)
    else:
        log.info("Model %s replaces %s, which `ranwatch rollback` brings back.", new_id, live_id)
    return True
