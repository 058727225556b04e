"""Turns the findings for each signal into the signs that `cause_rules.py` reads.

A sign's *size* is that of its most changed signal. A size of 1 is a change that is both material,
such as 5 dB or twice the delay, and well beyond that signal's usual noise.
"""

from collections.abc import Sequence
from functools import reduce
from typing import get_args

import numpy as np

from ranwatch.kpis.catalogue import direction
from ranwatch.kpis.fault_signs import Sign, sign_of
from ranwatch.kpis.signals import Signal

_CLEAR, _SLIGHT = 0.6, 0.35  # sizes
_HALF, _GONE = 0.5, 0.15  # of the expected load
_LASTING = 9  # records
_LOADS = ("queue", "resources", "traffic", "in_use", "users")


def columns_by_sign(signals: Sequence[Signal]) -> dict[str, np.ndarray]:
    """The positions of each sign's signals, and of some sets of signs."""
    signs = [sign_of(signal) for signal in signals]
    of = {sign: [i for i, it in enumerate(signs) if it == sign] for sign in get_args(Sign)}
    # Power control keeps the uplink's received power steady, and a loss shows in the headroom.
    has_downlink = any(direction(signals[i].name) != "up" for i in of["power"])
    of |= {
        "power": of["power"] if has_downlink else of["power"] + of["other_power"],
        "quality": of["quality"] or of["rsrq"],
        "measured_noise": of["noise"],
        "noise": of["noise"] + of["noise_by_sinr"],
        "demand": of["traffic"] + of["resources"] + of["in_use"],
        "crowding": of["resources"] + of["users"],
        "delay_or_loss": of["delay"] + of["loss"],
        "service": of["delay"] + of["loss"] + of["throughput"] + of["failures"],
    }
    of["ues"] = [i for i, signal in enumerate(signals) if signal.form == "ues"]
    of["radio"] = of["power"] + of["quality"] + of["noise"]
    of["not_lost"] = [i for i, sign in enumerate(signs) if sign and sign not in _LOADS]
    of["lost"] = [i for i, signal in enumerate(signals) if signal.kpi == signal.name]
    return {sign: np.array(columns, np.int64) for sign, columns in of.items()}


class Symptoms:
    """The signs of n incidents. A sign that was not measured passes no test."""

    def __init__(
        self, findings: np.ndarray, signals: np.ndarray, columns: dict[str, np.ndarray]
    ) -> None:
        """`findings` is (n, F) TALLY, and `signals` is (F,) SIGNAL."""
        self._findings, self._signals, self._columns = findings, signals, columns
        self.always = np.ones(len(findings), bool)
        # These are (F, n), in which a sign's signals are quick to take.
        self._sizes = np.where(findings["weight"] > 0, findings["size"], np.nan).T.copy()
        self._lost = findings["lost"].T.copy()
        self._known: dict[tuple[str, int], np.ndarray] = {}

    def size(self, sign: str) -> np.ndarray:
        """The size of the change for the worse. It is 0 for none, and where nothing was
        measured.
        """
        return np.fmax(self._largest(sign, 1), 0)

    def has(self, sign: str) -> np.ndarray:
        """Whether it was measured during the incident."""
        return ~np.isnan(self._largest(sign, 1))

    def in_feed(self, sign: str) -> bool:
        return len(self._columns[sign]) > 0

    def worse(self, *signs: str) -> np.ndarray:
        return self._any(signs, 1, _CLEAR)

    lower = worse  # for a load

    def higher(self, *loads: str) -> np.ndarray:
        return self._any(loads, -1, _CLEAR)

    def rising(self, *loads: str) -> np.ndarray:
        """Like `higher`, but a slight rise is enough."""
        return self._any(loads, -1, _SLIGHT)

    def normal(self, sign: str) -> np.ndarray:
        return self._largest(sign, 1) < _CLEAR

    def halved(self, load: str) -> np.ndarray:
        return self._fell_to(load, _HALF).sum(axis=0) > 0

    def gone(self, load: str) -> np.ndarray:
        """All its signals that were measured have fallen to nearly nothing."""
        unmeasured = np.isnan(self._sizes[self._columns[load]])
        return (self._fell_to(load, _GONE) | unmeasured).all(axis=0) & self.has(load)

    def ratio(self, load: str) -> np.ndarray:
        """The load divided by the expected one, for its first signal. NaN if that is unknown."""
        ratios = self._ratios(load)
        return ratios[0] if len(ratios) else np.full(len(self.always), np.nan)

    def leading(self, sign: str, rows: np.ndarray) -> np.ndarray:
        """For these incidents, the signal that shows the sign best, or -1."""
        columns, sizes = self._columns[sign], self._of(sign)[:, rows]
        if not len(columns):
            return np.full(len(rows), -1)
        if sign in ("crowding", "queue"):
            sizes = -sizes
        # A KPI by itself is easier to read than one in relation to another.
        is_plain = self._signals["other"][columns] < 0
        sizes = np.nan_to_num(sizes, nan=-np.inf) + 100 * (is_plain[:, None] & (sizes >= _CLEAR))
        return np.where(sizes.max(axis=0) > -np.inf, columns[sizes.argmax(axis=0)], -1)

    def _any(self, signs: Sequence[str], way: int, least: float) -> np.ndarray:
        """`way` is 1 for a change for the worse or a fall in load, and -1 for the opposite."""
        return reduce(np.fmax, (self._largest(sign, way) for sign in signs)) >= least

    def _largest(self, sign: str, way: int) -> np.ndarray:
        if (sign, way) not in self._known:
            sizes = way * self._of(sign)
            self._known[sign, way] = np.fmax.reduce(sizes, axis=0, initial=np.nan)
        return self._known[sign, way]

    def _of(self, sign: str) -> np.ndarray:
        """(the sign's signals, n)"""
        columns = self._columns[sign]
        if sign == "lost":
            return self._lost[columns] * (_CLEAR / _HALF)
        if sign == "not_lost":
            signals = self._signals[columns]
            other = np.where(signals["other"] < 0, signals["kpi"], signals["other"])
            is_lost = np.maximum(self._lost[signals["kpi"]], self._lost[other]) >= _HALF
            return np.where(is_lost, np.nan, self._sizes[columns])
        return self._sizes[columns]

    def _fell_to(self, load: str, share: float) -> np.ndarray:
        columns = self._columns[load]
        sizes = self._sizes[columns]
        if share <= _GONE:  # a noisy load may be far down once, but does not stay at nothing
            sizes = sizes * np.sqrt(np.clip(self._findings["weight"].T[columns], 1, _LASTING))
        return (sizes >= _CLEAR) & (self._ratios(load) <= share)

    def _ratios(self, load: str) -> np.ndarray:
        columns = self._columns[load]
        level, expected = (self._findings[name].T[columns] for name in ("level", "expected"))
        is_known = (expected != 0) & ~np.isnan(self._sizes[columns])
        of_roots = np.abs(level / np.where(is_known, expected, np.nan).astype(np.float64))
        return np.minimum(of_roots, 1e6) ** self._signals["root"][columns, None]
