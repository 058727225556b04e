"""Chooses between float32 and float64 for the values of frames."""

import numpy as np

from ranwatch import limits
from ranwatch.records import Records, Series

_FEWEST_FALLS = 4
_MOST_RISES_PER_FALL = 8
_SMALLEST_FALL = 2.0**-12  # of the value: 4,000 times what float32 rounds away
_MOST_COMPARED = 4096  # records of one batch


class Precision:
    """Rounding harms a KPI whose steps are small compared with its value, such as a cumulative
    counter.

    A sender cannot know those by name. So a KPI is rounded only once it has been seen to fall
    often and clearly, which such a KPI does not do.
    """

    def __init__(self, kpis: int) -> None:
        self._rises, self._falls = np.zeros((2, kpis), np.int64)
        self._may_round = np.zeros(kpis, bool)
        self._last: dict[Series, list[float]] = {}

    def dtype(self, records: Records) -> str:
        values = records.values
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            error = np.abs(values.astype(np.float32) - values)
        if (error > np.abs(values) * 2.0**-23).any():  # beyond the range of float32
            return "float64"
        rounded = (error > 0).any(axis=0)
        if (rounded & ~self._may_round).any():
            self._learn(records[:_MOST_COMPARED])
        return "float64" if (rounded & ~self._may_round).any() else "float32"

    def _learn(self, records: Records) -> None:
        if len(self._last) > limits.SERIES:
            self._last.clear()
        rows = []
        for cell, ue, row in zip(records.cell, records.ue, records.values.tolist(), strict=True):
            rows.append(self._last.get((cell, ue), row))
            self._last[cell, ue] = row
        before = np.array(rows)
        self._rises += (records.values > before).sum(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            self._falls += (records.values < before - _SMALLEST_FALL * np.abs(before)).sum(axis=0)
        often = self._falls * _MOST_RISES_PER_FALL >= self._rises
        self._may_round = often & (self._falls >= _FEWEST_FALLS)
