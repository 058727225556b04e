"""The downlink of every seat: fading → SINR → CQI → MCS → BLER → buffer → delay.

Arrays are (steps, seats). Powers are in dBm per subcarrier, and data in bytes per 20 ms.
Each report is a sample of 20 ms. `averages` has the model for slower periods.
"""

import numpy as np

from ranwatch.simulator.effects import Effects
from ranwatch.simulator.population import (
    DOWNLOAD,
    PERIOD_MS,
    SPEED_TEST,
    Population,
    Seating,
)
from ranwatch.simulator.randomness import Waves
from ranwatch.simulator.timeline import Timeline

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
MEASURED = ("sinr", "rsrp", "rssi", "rsrq")  # by the UE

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

_CEILING_DB = 35  # the transmitter's own distortion bounds the SINR
_CARRIER_PRBS = 273
SLOTS = 20  # downlink slots in 20 ms, each with one transport block for a UE
SYMBOLS = 144  # that carry data, in one PRB of one slot
# By regime: the most PRBs that a UE is granted, a steady stream's bytes, and TCP's least window.
GRANT = np.array([32, 32, 32, 32, 256])
OFFERED = np.array([0, 100, 5_000, 0, 0])
WINDOW = np.array([0, 0, 0, 40_000, 500_000])
DISCARD = 20  # times 20 ms of traffic that a queue holds
# The range of frequencies, and the standard deviation in dB.
SHADOWING = (0.02, 0.12), 2
FADING = (0.5, 5), 1.5
SCATTER = (0.05, 0.5), 2
NEIGHBOURS = (0.02, 0.2), 0.7


class Links:
    """Carries the queues and the last channel reports from one run of steps to the next."""

    def __init__(self, population: Population, timeline: Timeline, seed: int) -> None:
        seats = population.seats
        self._population, self._timeline = population, timeline
        rng = np.random.default_rng([seed, 3])
        self._shadowing = Waves(rng, seats, *SHADOWING)
        self._fading = Waves(rng, seats, *FADING)
        self._scatter = Waves(rng, seats, *SCATTER)
        self._neighbours = Waves(rng, population.network.cells, *NEIGHBOURS)
        self._window_phase = rng.random(seats)
        # Block errors use up a varying amount of randomness, so they have a stream of their own,
        # and a run with faults has the same noise and traffic as one without.
        self._noise, self._blocks = noise_source(seed, timeline).spawn(2)
        self._queue = np.zeros(seats)
        self._known_sinr = np.full(seats, np.nan)

    def run(self, steps: np.ndarray, seating: Seating, effects: Effects) -> dict[str, np.ndarray]:
        """Every KPI, not yet rounded."""
        seconds = steps[:, None] / self._timeline.steps_per_second
        sinr, kpis = self._radio(seconds, seating, effects)
        # The scheduler acts on the report before, so a sudden fade costs blocks.
        known = np.vstack([self._known_sinr, np.where(seating.present, kpis["sinr"], np.nan)])
        known, self._known_sinr = np.where(np.isnan(known[:-1]), sinr, known[:-1]), known[-1]
        choices, bits, loss = adapt(known, sinr, self._scatter(seconds))
        bler = self._blocks.binomial(SLOTS, loss) / SLOTS
        efficiency = bits * (1 - bler)
        kpis |= choices | self._traffic(seconds, seating, effects, efficiency, bler)
        sent = kpis["prbs"] > 0
        return kpis | {
            "mcs": choices["mcs"] * sent,
            "bler": bler * sent,
            "spectral_efficiency": efficiency * sent,
        }

    def _radio(
        self, seconds: np.ndarray, seating: Seating, effects: Effects
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The true SINR, and what the UE measures."""
        population = self._population
        level = seating.level + population.shadowing * self._shadowing(seconds)
        rsrp = effects.rsrp(level, self._fading(seconds), population.edge)
        bursts = 1 + 0.3 * self._noise.random(level.shape)  # they fill more or less of a period
        floor = (seating.conditions.floor_dbm + self._neighbours(seconds))[:, population.cell]
        true = radio(rsrp, floor + effects.interference_db * bursts)
        measured = true + self._noise.normal(0, 0.5, true.shape)
        return true[0], dict(zip(MEASURED, measured, strict=True))

    def _traffic(
        self,
        seconds: np.ndarray,
        seating: Seating,
        effects: Effects,
        efficiency: np.ndarray,
        bler: np.ndarray,
    ) -> dict[str, np.ndarray]:
        regime = effects.carried(seating.regime * seating.present)
        rate, greedy = OFFERED[regime], (regime == DOWNLOAD) | (regime == SPEED_TEST)
        window = WINDOW[regime] * (1 + (seconds / 1.5 + self._window_phase) % 1)  # TCP's sawtooth
        offered = np.where(greedy, window, rate * self._noise.gamma(8, 1 / 8, regime.shape))
        room = np.where(greedy, window, rate * DISCARD)
        grant = np.round(GRANT[regime] * effects.granted_share)
        per_prb = efficiency * SYMBOLS * SLOTS / 8
        capacity = grant * per_prb

        waiting = np.empty(regime.shape)
        for step in range(len(waiting)):  # the one part that depends on the step before
            np.minimum(self._queue + offered[step], room[step], out=waiting[step])
            self._queue = np.maximum(waiting[step] - capacity[step], 0)

        turn = effects.turn_ms
        base = seating.conditions.delay_ms[:, self._population.cell] + effects.transport_ms
        delay = base + self._noise.gamma(4, 0.25, regime.shape) + turn + retries_ms(bler)
        delay += PERIOD_MS * waiting / np.maximum(capacity, 1e-3)
        return {
            "buffer": waiting + rate * turn / PERIOD_MS,
            "prbs": np.minimum(np.ceil(waiting / np.maximum(per_prb, 1e-3)), grant),
            "delay": delay * (waiting > 0),
        }

    @staticmethod
    def reporting_step(kpi: str) -> float:
        return REPORTING[kpi][0]


def noise_source(seed: int, timeline: Timeline) -> np.random.Generator:
    """A later start has other noise, so that a test does not repeat its training."""
    return np.random.default_rng([seed, 3, timeline.first % 2**63] if timeline.first else [seed, 3])


def radio(rsrp: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The true values of MEASURED, stacked."""
    signal, unwanted = 10 ** (rsrp / 10), 10 ** (floor / 10)
    sinr = -10 * np.log10(unwanted / signal + 10 ** (-_CEILING_DB / 10))
    rssi = 10 * np.log10(12 * _CARRIER_PRBS * (signal + unwanted))
    return np.array([sinr, rsrp, rssi, 10 * np.log10(_CARRIER_PRBS) + rsrp - rssi])


def adapt(
    known: np.ndarray, sinr: np.ndarray, scatter: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """What is chosen for the `known` SINR, its bits per symbol, and the odds of losing a block."""
    layers = 1 + (known + scatter > 20)
    split = 3 * (layers - 1)  # dB: two layers share the power
    cqi = _CQI_NEEDS.searchsorted(known - split)
    mcs = _MCS_OF_CQI[cqi]
    margin = (sinr - split - _MCS_NEEDS[mcs]).clip(-30, 30)
    choices = {"cqi": cqi, "ri": layers, "pmi": np.floor(scatter / 2) % (4 // layers), "mcs": mcs}
    return choices, _MCS_BITS[mcs] * layers, 1 / (1 + 9 * np.exp(1.2 * margin))


def retries_ms(bler: np.ndarray) -> np.ndarray:
    return 8 * bler / np.maximum(1 - bler, 1 / SLOTS)  # HARQ takes 8 ms a round


def reported(kpi: str, values: np.ndarray, step: float) -> np.ndarray:
    _, least, most = REPORTING[kpi]
    # Dividing by a whole number gives the float nearest to the decimal, and + 0.0 removes -0.0.
    return (np.round(values / step) / round(1 / step)).clip(least, most) + 0.0
