"""Brings the manifest of an earlier format up to the present one, in memory."""

from typing import Any

import msgspec
import numpy as np

from ranwatch.bundle.manifest import ScoreSettings
from ranwatch.kpis.catalogue import look_up
from ranwatch.kpis.derivation import derive


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Upgrades a manifest. Its graph still gives the score, and its cells start with no
    baselines.
    """
    kpis, units = fields["kpis"], fields["columns"].get("units", {})
    entries = {name: look_up(name) for name in kpis}
    # The ends of the usual range and the median are all that it knows of the values.
    low, high = np.reshape(fields["usual_range"], (len(kpis), 2)).T
    rows = np.array([low, fields["scaling"]["median"], high])
    added = {
        "kinds": {name: entry.kind for name, entry in entries.items()},
        "signals": derive(entries, rows, units, fields["id"]),
        "scoring": ScoreSettings(graph_decides=True),
    }
    return fields | msgspec.to_builtins(added)
