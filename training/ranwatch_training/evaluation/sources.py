"""A capture whose records are held in memory, for an experiment."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ranwatch.bundle.manifest import Columns
from ranwatch.records import Records


@dataclass(frozen=True)
class InMemory:
    rows: Records  # each series in time order
    kpis: list[str]
    period_ms: float
    sources: list[str] = field(default_factory=lambda: ["memory"])
    columns: Columns = field(default_factory=Columns)

    @property
    def records(self) -> int:
        return len(self.rows)

    @property
    def series(self) -> int:
        return len(set(zip(self.rows.cell, self.rows.ue, strict=True)))

    def batches(self, size: int = 16_384) -> Iterator[Records]:
        return (self.rows[start : start + size] for start in range(0, self.records, size))

    def where(self, keep: np.ndarray) -> "InMemory":
        return replace(self, rows=self.rows[np.flatnonzero(keep)])
