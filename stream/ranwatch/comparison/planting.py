"""Plants faults in normal records: lasting changes for the worse in one or two KPIs."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.codecs.columns import factorised
from ranwatch.comparison.episodes import KnownFault, allowance_ms
from ranwatch.engine.series.scaling import Scaler
from ranwatch.records import Records

SMALLEST, LARGEST = 2, 6  # a change, in the spreads of the KPI's scaling
_HOUR_MS = 3_600_000
_PERIODS = 16  # enough for a fault just over the threshold to open an incident
_SHORTEST_ROUND_MS = 40_000  # incidents that come closer together count as one that flaps
_OF_ONE_UE = 1 / 3  # of the faults in cells that have UEs


class Shifts:
    """Changes for the worse in a model's KPIs, whose counters must be given as rates."""

    def __init__(self, manifest: Manifest) -> None:
        self._scaler = Scaler(manifest.scaling)
        self._signals = manifest.signals[: len(manifest.kpis)]
        self._idle_at_zero = np.array([signal.zero != "measured" for signal in self._signals])
        self._floor = np.where(np.array(manifest.usual_range)[:, 0] >= 0, 0, -np.inf)

    def draw(self, random: np.random.Generator, of_ue: bool) -> np.ndarray:
        """(KPIs,) in spreads. One UE's load is its own choice, so it is moved as a last resort."""
        suitable = [
            kpi
            for kpi, signal in enumerate(self._signals)
            if signal.pages and not (of_ue and signal.kind == "load")
        ]
        shift = np.zeros(len(self._signals))
        for kpi in random.choice(suitable or len(self._signals), 2):
            sign = {"high": 1, "low": -1, "either": random.choice([-1, 1])}
            shift[kpi] = sign[self._signals[kpi].worse] * random.uniform(SMALLEST, LARGEST)
        return shift

    def apply(self, before: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, KPIs) values after the shift, and which of the n rows have changed."""
        moved = self._scaler.unscale(self._scaler.scale(before) + shift)
        moved = np.maximum(moved, np.minimum(self._floor, before))
        changed = (shift != 0) & np.isfinite(before) & (moved != before)
        changed &= ~(self._idle_at_zero & (before == 0))
        return np.where(changed, moved, before), changed.any(axis=1)


@dataclass
class _PlantedFault:
    shift: np.ndarray
    ue: str | None  # None for the whole cell
    start: int | None = None  # of the records that have changed
    end: int = 0


class Planting:
    """Cuts each cell's time into rounds, and plants a fault at the start of each.

    The faults depend on the seed and on the records, and not on the size of the batches.
    """

    def __init__(self, manifest: Manifest, period_ms: float, seed: int) -> None:
        self._shifts, self._period_ms, self._seed = Shifts(manifest), period_ms, seed
        longest = max(2 * _HOUR_MS, 3 * period_ms)
        self._length_ms = round(min(max(3000, _PERIODS * period_ms), longest))
        self._round_ms = max(5 * self._length_ms, _SHORTEST_ROUND_MS)
        self._planted_faults: dict[tuple[str, int], _PlantedFault] = {}  # by cell and round

    def planted(self, batches: Iterable[Records]) -> Iterator[Records]:
        return map(self._plant, batches)

    def faults(self) -> list[KnownFault]:
        """Those that were planted so far, and changed values for half of their time or more."""
        return [
            KnownFault(
                cell,
                frozenset(filter(None, [it.ue])),
                it.start,
                it.end + allowance_ms(self._period_ms),
            )
            for (cell, _), it in self._planted_faults.items()
            if it.start is not None and it.end - it.start + self._period_ms >= self._length_ms / 2
        ]

    def _plant(self, records: Records) -> Records:
        names, cell = factorised(records.cell)
        keys = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.int64)
        # The golden ratio moves the rounds to new times with each seed.
        phase = (keys + int(self._seed * 0.618 * self._round_ms))[cell]
        number, step = np.divmod(records.ts + phase, self._round_ms)
        during = np.flatnonzero((step < self._length_ms) & ~records.heartbeat)
        during = during[np.lexsort((number[during], cell[during]))]
        starts = 1 + np.flatnonzero(np.diff(cell[during]) | np.diff(number[during]))
        values = records.values.copy()
        if not len(during):
            return replace(records, values=values)
        for rows in np.split(during, starts):
            first = int(rows[0])
            place = records.cell[first], int(number[first])
            if place not in self._planted_faults:
                self._planted_faults[place] = self._draw(
                    keys[cell[first]], place[1], records.ue[first]
                )
            fault = self._planted_faults[place]
            if fault.ue is not None:
                rows = rows[[records.ue[row] == fault.ue for row in rows.tolist()]]
            values[rows], changed = self._shifts.apply(values[rows], fault.shift)
            if len(ts := records.ts[rows[changed]]):
                fault.start = int(ts[0]) if fault.start is None else fault.start
                fault.end = int(ts[-1])
        return replace(records, values=values)

    def _draw(self, cell: int, number: int, first_ue: str | None) -> _PlantedFault:
        random = np.random.default_rng([self._seed, cell, number])
        shift = self._shifts.draw(random, first_ue is not None)
        return _PlantedFault(shift, first_ue if random.random() < _OF_ONE_UE else None)
