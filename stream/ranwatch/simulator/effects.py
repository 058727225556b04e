"""What the faults that are going on do to the link, from weak to strong."""

import numpy as np

from ranwatch.simulator.population import IDLE


class Effects:
    def __init__(self, strengths: dict[str, np.ndarray]) -> None:
        """`strengths` has an array for each kind of fault that is going on: NaN where it is not."""
        self.strengths = strengths
        self.interference_db = self._size("interference", 5, 20)
        self.turn_ms = self._size("congestion", 15, 200)  # until the scheduler comes round
        self.transport_ms = self._size("transport_delay", 10, 150)
        self.granted_share = (1 - self._size("congestion", 0.5, 0.95)) * self._free_of("outage")

    def rsrp(self, level: np.ndarray, fading: np.ndarray, edge: np.ndarray) -> np.ndarray:
        # A hole lies below the cell's edge, wherever the UE was.
        hole = np.fmin(level - 10, edge - 10 - self._size("coverage_hole", 0, 15))
        level = np.where(self._free_of("coverage_hole"), level, hole)
        return level + fading - self._size("outage", 15, 45) - self._size("power_loss", 6, 25)

    def carried(self, regime: np.ndarray) -> np.ndarray:
        """No traffic reaches a sleeping cell, so its UEs look idle."""
        return np.where(self._free_of("sleeping_cell"), regime, IDLE)

    def _free_of(self, kind: str) -> np.ndarray:
        return np.isnan(self.strengths.get(kind, np.nan))

    def _size(self, kind: str, weakest: float, strongest: float) -> np.ndarray:
        strength = self.strengths.get(kind, np.nan)
        return np.where(np.isnan(strength), 0, weakest + (strongest - weakest) * strength)
