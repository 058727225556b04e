"""The faults that a capture's labels mark."""

from collections.abc import Iterable

import numpy as np

from ranwatch.comparison.episodes import KnownFault, allowance_ms
from ranwatch.records import Records

_APART_PERIODS, _APART_MS = 3, 3000  # the time in which an incident closes


def labelled_faults(batches: Iterable[Records], period_ms: float) -> list[KnownFault]:
    """A cell's records with the label 1 are one fault, until there is a pause between them."""
    apart_ms = max(_APART_PERIODS * period_ms, _APART_MS)
    runs: list[tuple[str, set[str | None], list[int]]] = []
    latest: dict[str, tuple[set[str | None], list[int]]] = {}  # by cell: its UEs, start and end
    for records in batches:
        if records.label is None:
            continue
        faulty = records[np.flatnonzero(records.label == 1)]
        for ts, cell, ue in zip(faulty.ts.tolist(), faulty.cell, faulty.ue, strict=True):
            if cell not in latest or ts - latest[cell][1][1] > apart_ms:
                latest[cell] = set(), [ts, ts]
                runs.append((cell, *latest[cell]))
            ues, span = latest[cell]
            ues.add(ue)
            span[1] = ts
    return [
        KnownFault(cell, frozenset(filter(None, ues)), start, end + allowance_ms(period_ms))
        for cell, ues, (start, end) in runs
    ]
