"""The downlink of every seat: fading → SINR → CQI → MCS → BLER → buffer → delay.

Arrays are (steps, seats). Powers are in dBm per subcarrier, and data in bytes per period.
"""

import numpy as np

from ranwatch.simulator.population import (
    DOWNLOAD,
    EDGE_DBM,
    PERIOD_MS,
    STEPS_PER_SECOND,
    Population,
    Seating,
)

# Each KPI's reporting step, least and greatest value.
REPORTING = {
    "mcs": (1, 0, 27),
    "cqi": (1, 0, 15),
    "ri": (1, 1, 2),
    "pmi": (1, 0, 3),
    "buffer": (1, 0, np.inf),  # bytes
    "prbs": (1, 0, np.inf),  # in a slot
    "rsrq": (0.5, -43, 20),  # dB
    "rsrp": (1, -156, -31),  # dBm
    "rssi": (0.1, -120, 0),  # dBm
    "sinr": (0.5, -23, 40),  # dB
    "spectral_efficiency": (0.01, 0, np.inf),  # bit/s/Hz delivered, over all layers
    "bler": (0.05, 0, 1),
    "delay": (0.1, 0, 1000),  # ms
}
KPIS = list(REPORTING)

# Bits per symbol, from the 256QAM tables of 3GPP TS 38.214: 5.1.3.1-2 (MCS), 5.2.2.1-3 (CQI).
_MCS_BITS = np.array([
    0.2344, 0.3770, 0.6016, 0.8770, 1.1758, 1.4766, 1.6953, 1.9141, 2.1602, 2.4063,
    2.5703, 2.7305, 3.0293, 3.3223, 3.6094, 3.9023, 4.2129, 4.5234, 4.8164, 5.1152,
    5.3320, 5.5547, 5.8906, 6.2266, 6.5703, 6.9141, 7.1602, 7.4063,
])  # fmt: skip
_MCS_OF_CQI = np.array([0, 0, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27])
_CQI_BITS = np.array([0.1523, *_MCS_BITS[_MCS_OF_CQI[2:]]])
# The SINR at which each loses a block in ten: 3 dB above Shannon's bound.
_MCS_NEEDS, _CQI_NEEDS = (10 * np.log10(2**bits - 1) + 3 for bits in (_MCS_BITS, _CQI_BITS))

_FLOOR_DBM = -106  # noise, and the neighbouring cells
_CEILING_DB = 35  # the transmitter's own distortion bounds the SINR
_CARRIER_PRBS, _UE_PRBS = 273, 32  # the scheduler grants one UE at most 32
_SLOTS = 20  # downlink slots in a period, each with one transport block for a UE
_SYMBOLS = 144  # that carry data, in one PRB of one slot
_OFFERED = np.array([0, 100, 5_000, 0])  # by regime; a download takes what its window allows
_DISCARD = 20  # periods of traffic that a queue holds


class Links:
    """Carries the queues and the last channel reports from one run of steps to the next."""

    def __init__(self, population: Population, seed: int) -> None:
        seats = population.seats
        rng = np.random.default_rng([seed, 3])
        self._shadowing = _Drift(rng, seats, hertz=(0.02, 0.12), deviation=2)
        self._fading = _Drift(rng, seats, hertz=(0.5, 5), deviation=1.5)
        self._scatter = _Drift(rng, seats, hertz=(0.05, 0.5), deviation=2)
        self._neighbours = _Drift(rng, population.cells, hertz=(0.02, 0.2), deviation=0.7)
        self._ues = population.ues
        self._window_phase = rng.random(seats)
        # Block errors use up a varying amount of randomness, so they have a stream of their own,
        # and a run with faults has the same noise and traffic as one without.
        self._noise, self._blocks = rng.spawn(2)
        self._queue = np.zeros(seats)
        self._known_sinr = np.full(seats, np.nan)

    def run(
        self, steps: np.ndarray, seating: Seating, strength: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Every KPI, not yet rounded. `strength` is by kind of fault, and NaN where it is not."""
        seconds = steps[:, None] / STEPS_PER_SECOND
        sinr, kpis = self._radio(seconds, seating, strength)
        # The scheduler acts on the report before, so a sudden fade costs blocks.
        known = np.vstack([self._known_sinr, np.where(seating.present, kpis["sinr"], np.nan)])
        known, self._known_sinr = np.where(np.isnan(known[:-1]), sinr, known[:-1]), known[-1]
        scatter = self._scatter(seconds)
        layers = 1 + (known + scatter > 20)
        split = 3 * (layers - 1)  # dB: two layers share the power
        cqi = _CQI_NEEDS.searchsorted(known - split)
        mcs = _MCS_OF_CQI[cqi]
        margin = (sinr - split - _MCS_NEEDS[mcs]).clip(-30, 30)
        bler = self._blocks.binomial(_SLOTS, 1 / (1 + 9 * np.exp(1.2 * margin))) / _SLOTS
        efficiency = _MCS_BITS[mcs] * layers * (1 - bler)
        kpis |= {"cqi": cqi, "ri": layers, "pmi": np.floor(scatter / 2) % (4 // layers)}
        kpis |= self._traffic(seconds, seating, strength, efficiency, bler)
        sent = kpis["prbs"] > 0
        return kpis | {
            "mcs": mcs * sent,
            "bler": bler * sent,
            "spectral_efficiency": efficiency * sent,
        }

    def _radio(
        self, seconds: np.ndarray, seating: Seating, strength: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The true SINR, and what the UE measures."""
        level = seating.level + self._shadowing(seconds)
        # A hole lies below the cell's edge, wherever the UE was.
        hole = np.fmin(level - 10, EDGE_DBM - 10 - 15 * strength["coverage_hole"])
        level = np.where(np.isnan(strength["coverage_hole"]), level, hole)
        rsrp = level + self._fading(seconds) - _effect(strength["outage"], 15, 45)
        bursts = 1 + 0.3 * self._noise.random(level.shape)  # they fill more or less of a period
        floor = _FLOOR_DBM + self._neighbours(seconds).repeat(self._ues, axis=1)
        floor = floor + _effect(strength["interference"], 5, 20) * bursts
        signal, unwanted = 10 ** (rsrp / 10), 10 ** (floor / 10)
        sinr = -10 * np.log10(unwanted / signal + 10 ** (-_CEILING_DB / 10))
        rssi = 10 * np.log10(12 * _CARRIER_PRBS * (signal + unwanted))
        rsrq = 10 * np.log10(_CARRIER_PRBS) + rsrp - rssi
        errors = self._noise.normal(0, 0.5, (4, *level.shape))
        measured = np.array([sinr, rsrp, rssi, rsrq]) + errors
        return sinr, dict(zip(("sinr", "rsrp", "rssi", "rsrq"), measured, strict=True))

    def _traffic(
        self,
        seconds: np.ndarray,
        seating: Seating,
        strength: dict[str, np.ndarray],
        efficiency: np.ndarray,
        bler: np.ndarray,
    ) -> dict[str, np.ndarray]:
        regime = seating.regime * seating.present
        rate = _OFFERED[regime]
        window = 40_000 * (1 + (seconds / 1.5 + self._window_phase) % 1)  # TCP's sawtooth
        offered = rate * self._noise.gamma(8, 1 / 8, regime.shape)
        offered = np.where(regime == DOWNLOAD, window, offered)
        room = np.where(regime == DOWNLOAD, window, rate * _DISCARD)
        grant = np.round(_UE_PRBS * (1 - _effect(strength["congestion"], 0.5, 0.95)))
        grant *= np.isnan(strength["outage"])
        per_prb = efficiency * _SYMBOLS * _SLOTS / 8
        capacity = grant * per_prb

        waiting = np.empty(regime.shape)
        for step in range(len(waiting)):  # the one part that depends on the step before
            np.minimum(self._queue + offered[step], room[step], out=waiting[step])
            self._queue = np.maximum(waiting[step] - capacity[step], 0)

        turn = _effect(strength["congestion"], 15, 200)  # ms until the scheduler comes round
        jitter = self._noise.gamma(4, 0.25, regime.shape)
        retries = 8 * bler / np.maximum(1 - bler, 1 / _SLOTS)  # HARQ takes 8 ms a round
        delay = 3 + jitter + turn + retries + PERIOD_MS * waiting / np.maximum(capacity, 1e-3)
        return {
            "buffer": waiting + rate * turn / PERIOD_MS,
            "prbs": np.minimum(np.ceil(waiting / np.maximum(per_prb, 1e-3)), grant),
            "delay": delay * (waiting > 0),
        }


def reported(kpi: str, values: np.ndarray) -> np.ndarray:
    step, least, most = REPORTING[kpi]
    # Dividing by a whole number gives the float nearest to the decimal, and + 0.0 mends -0.0.
    return (np.round(values / step) / round(1 / step)).clip(least, most) + 0.0


def _effect(strength: np.ndarray, subtle: float, blatant: float) -> np.ndarray:
    return np.where(np.isnan(strength), 0, subtle + (blatant - subtle) * strength)


class _Drift:
    """Smooth random processes of mean zero, each a sum of sinusoids as in Jakes' fading model."""

    def __init__(
        self, rng: np.random.Generator, count: int, hertz: tuple[float, float], deviation: float
    ) -> None:
        self._hertz = rng.uniform(*hertz, (4, 1, count))
        self._phase = rng.random((4, 1, count))
        self._amplitude = deviation / 2**0.5

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        turns = self._hertz * seconds + self._phase
        angle = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
        return self._amplitude * np.sin(angle).sum(axis=0, dtype=float)
