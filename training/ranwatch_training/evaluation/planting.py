"""Plants faults in a capture's stream, for a test where nobody has labelled real ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.comparison.planting import Shifts
from ranwatch.records import Records, Series
from ranwatch_training.sampling import Among, Source, placed

_SHORTEST, _LONGEST = 8, 50  # records of one series
_ROUND = 10  # a series has one fault in this many times a fault's length


class Planted:
    """Reads like the capture, with lasting changes for the worse in one or two KPIs of a series.

    `whole` has the manifest's KPIs, with counters as rates. Only the records `among` are changed.
    The label is 1 where a value was changed and 0 on the other records `among`, except that it is
    NaN where a fault changed nothing, as in an idle UE, and while a window still holds a fault.
    Every pass gives the same records, whatever the size of its batches.
    """

    def __init__(self, whole: Source, manifest: Manifest, among: Among, seed: int) -> None:
        self._whole, self.records, self.series = whole, whole.records, whole.series
        self.kpis, self.columns, self.period_ms = whole.kpis, whole.columns, whole.period_ms
        self.sources = whole.sources
        self.length = int(np.clip(whole.records / whole.series / 40, _SHORTEST, _LONGEST))
        self._among, self._seed = among, seed
        self._recovery = min(manifest.window - 1, _ROUND // 2 * self.length)
        self._shifts = Shifts(manifest)

    def batches(self, size: int = 16_384) -> Iterator[Records]:
        seen: dict[Series, list[int]] = {}  # its number, and its place in the rounds of faults
        random, period = np.random.default_rng(self._seed), _ROUND * self.length
        for batch, _, position in placed(self._whole):
            rows = np.flatnonzero(self._among(position) & ~batch.heartbeat)
            places = np.zeros((len(rows), 2), np.int64)
            for index, row in enumerate(rows.tolist()):
                name = batch.cell[row], batch.ue[row]
                if name not in seen:  # it starts healthy, anywhere between two faults
                    start = random.integers(self.length + self._recovery, period)
                    seen[name] = [len(seen), int(start)]
                places[index] = seen[name]
                seen[name][1] += 1
            planted = self._plant(batch, rows, places[:, 0], *np.divmod(places[:, 1], period))
            yield from (planted[start : start + size] for start in range(0, len(planted), size))

    def _plant(
        self,
        batch: Records,
        rows: np.ndarray,
        series: np.ndarray,
        number: np.ndarray,
        step: np.ndarray,
    ) -> Records:
        """Each of `rows` is at `step` in the round `number` of its `series`."""
        label, values = np.full(len(batch), np.nan), batch.values.copy()
        label[rows[step >= self.length + self._recovery]] = 0
        during = step < self.length
        faulty, before = rows[during], values[rows[during]]
        of_ue = np.array([batch.ue[row] is not None for row in faulty.tolist()], bool)
        faults = np.column_stack([series[during], number[during], of_ue])
        faults, which = np.unique(faults, axis=0, return_inverse=True)
        shifts = [
            self._shifts.draw(np.random.default_rng([self._seed, *place]), is_of_ue)
            for *place, is_of_ue in faults.tolist()
        ]
        shift = np.reshape(shifts, (-1, len(self.kpis)))[which]
        values[faulty], changed = self._shifts.apply(before, shift)
        label[faulty[changed]] = 1
        return replace(batch, values=values, label=label)
