"""Who is in each cell, where, and doing what, as a function of the step alone.

A cell has a fixed number of seats. A UE takes a seat, stays a while and leaves; after a pause
a new UE takes it. Nothing is planned ahead, so a long simulation starts at once.
"""

from typing import NamedTuple

import numpy as np

PERIOD_MS = 20
STEPS_PER_SECOND = 1000 // PERIOD_MS
START_TS = 1_767_225_600_000  # 2026-01-01, in epoch milliseconds

REGIMES = np.array(["idle", "voice", "video", "download"])
IDLE, VOICE, VIDEO, DOWNLOAD = range(4)
_REGIME_ODDS = np.cumsum([0.35, 0.2, 0.27])  # downloads have the rest
EDGE_DBM, CENTRE_DBM = -98, -76  # the mean RSRP that a cell is planned to give


class Seating(NamedTuple):
    """Each is (steps, seats)."""

    present: np.ndarray
    ue: np.ndarray  # a number that no other UE ever has
    regime: np.ndarray
    level: np.ndarray  # mean RSRP where the UE is, dBm


class Population:
    def __init__(self, cells: int, ues: int, seed: int) -> None:
        self.cells, self.ues, self.seats = cells, ues, cells * ues
        rng = np.random.default_rng([seed, 0])

        def steps(least_s: int, most_s: int) -> np.ndarray:
            return rng.integers(least_s * STEPS_PER_SECOND, most_s * STEPS_PER_SECOND, self.seats)

        self._stay = steps(40, 180)
        self._cycle = self._stay + steps(2, 8)
        self._phase = rng.integers(self._stay)
        self._phase[::ues] = 0  # no cell is empty in its first 40 s
        self._spell = steps(4, 12)  # how long a UE keeps to one kind of traffic
        self._salt = rng.integers(2**62, size=(2, self.seats))

    def at(self, steps: np.ndarray, seats: slice = slice(None)) -> Seating:
        visit, age = np.divmod(steps[:, None] + self._phase[seats], self._cycle[seats])
        spell = (visit << 16) + age // self._spell[seats]
        return Seating(
            present=age < self._stay[seats],
            ue=17_001 + visit * self.seats + np.arange(*seats.indices(self.seats)),
            regime=_REGIME_ODDS.searchsorted(_uniform(self._salt[0, seats] + spell)),
            level=EDGE_DBM + (CENTRE_DBM - EDGE_DBM) * _uniform(self._salt[1, seats] + visit),
        )

    def count(self, steps: int) -> tuple[int, int]:
        """The records and the UEs of the first `steps` steps."""
        visits, age = np.divmod(steps + self._phase, self._cycle)
        records = visits * self._stay + np.minimum(age, self._stay) - self._phase
        return int(records.sum()), int((visits + (age > 0)).sum())


def cell_name(cell: int) -> str:
    return f"c{cell + 1}"


def _uniform(keys: np.ndarray) -> np.ndarray:
    """A number in [0, 1) that depends on the key alone: SplitMix64's mixing function."""
    bits = keys.astype(np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return (bits >> 11) / 2**53
