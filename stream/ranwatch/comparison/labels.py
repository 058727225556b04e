"""The faults that a capture's labels mark."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ranwatch.comparison.episodes import KnownFault, allowance_ms
from ranwatch.records import Records

_APART_PERIODS, _APART_MS = 3, 3000  # the time in which an incident closes


@dataclass
class _LabelledRun:
    cell: str
    ues: set[str]
    start: int
    end: int


def labelled_faults(batches: Iterable[Records], period_ms: float) -> list[KnownFault]:
    """A cell's records with the label 1 are one fault, until there is a pause between them."""
    apart_ms = max(_APART_PERIODS * period_ms, _APART_MS)
    runs: list[_LabelledRun] = []
    latest: dict[str, _LabelledRun] = {}  # by cell
    for records in batches:
        if records.label is None:
            continue
        faulty = records[np.flatnonzero(records.label == 1)]
        for ts, cell, ue in zip(faulty.ts.tolist(), faulty.cell, faulty.ue, strict=True):
            if cell not in latest or ts - latest[cell].end > apart_ms:
                latest[cell] = _LabelledRun(cell, set(), ts, ts)
                runs.append(latest[cell])
            latest[cell].end = ts
            if ue:
                latest[cell].ues.add(ue)
    return [
        KnownFault(run.cell, frozenset(run.ues), run.start, run.end + allowance_ms(period_ms))
        for run in runs
    ]
