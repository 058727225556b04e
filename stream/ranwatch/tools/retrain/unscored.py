"""Finds the incidents in records that no worker is known to have scored.

Workers may be stopped or behind. A fault in those records has no incident yet, so it would be
learned as normal, and the live model's correct pages for it would count as false.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ranwatch.actions import Action
from ranwatch.bundle.contents import Bundle
from ranwatch.comparison.episodes import episodes
from ranwatch.comparison.trial import Conditions
from ranwatch.engine import layouts
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.tools.retrain.dataset import Dataset
from ranwatch.tools.retrain.exclusions import Index, margins_ms
from ranwatch.tools.retrain.sample import INCIDENT


def scored_until(learned: Mapping[str, StoredCell]) -> dict[str, int]:
    """By cell, its time when a worker last saved its baselines."""
    return {
        name: int(np.frombuffer(cell.arrays["cells"], layouts.STATE)["now"][0])
        for name, cell in learned.items()
    }


def with_incidents_left_out(
    data: Dataset,
    scored: Mapping[str, int],
    live: Bundle,
    conditions: Conditions,
    accepts: Sequence[Action],
) -> Dataset:
    """Runs the live model on each cell's records after `scored`. The sample's own flags stay as
    they are, since the workers will score those records later."""
    until = np.array([scored.get(cell, layouts.NEVER) for cell in data.cells], np.int64)
    unscored = data.only(data.rows["ts"] > until[data.rows["cell"]])
    engine = conditions.engine(live)
    for accept in accepts:
        engine.detection.feedback.apply(accept, 0, accept.ts, np.zeros(0))
    rows = data.rows.copy()
    index = Index(rows, data.cells)
    before, after = margins_ms(data.period_ms, live.manifest.window)
    for it in episodes(engine, unscored.with_kpis(live.manifest.kpis).batches()):
        if it.incident.is_outage:  # a thinned sample has gaps
            continue
        found = index.between(it.cell, it.since - before, it.closed + after)
        if it.ue is not None:
            found = found[rows["ue"][found] == int(it.ue)]
        rows["flags"][found] |= INCIDENT
    return replace(data, rows=rows)
