"""The downlink at slow periods, where a report is an average of many samples of `link`.

The samples are not simulated, so a report costs the same at any period. Fading that is faster than
the period is averaged out of the radio KPIs, and goes into a table of link adaptation's means.
Queues are in their steady state. Arrays are (n,), for the n reports of UEs that are present.
"""

import numpy as np

from ranwatch.simulator import link
from ranwatch.simulator.effects import Effects
from ranwatch.simulator.population import IDLE, PERIOD_MS, SPEED_TEST, Population, Seating
from ranwatch.simulator.randomness import Waves
from ranwatch.simulator.timeline import Timeline

AVERAGED_FROM_MS = 100
_LEAST_DB, _GRID_DB = -40, 0.25  # the table's first SINR, and its step
_SPELL_S = 8  # a UE's mean time with one kind of traffic
_ACTIVE = np.arange(1, SPEED_TEST + 1)[:, None]  # every regime but idle


class AveragedLinks:
    def __init__(self, population: Population, timeline: Timeline, seed: int) -> None:
        self._population, self._timeline = population, timeline
        seats, cells = population.seats, population.network.cells
        period_s = timeline.period_ms / 1000
        rng = np.random.default_rng([seed, 3])
        self._shadowing = Waves(rng, seats, *link.SHADOWING, period_s)
        self._fading = Waves(rng, seats, *link.FADING, period_s)
        self._neighbours = Waves(rng, cells, *link.NEIGHBOURS, period_s)
        # What averaging leaves: UEs move during a stay, and so does the neighbours' load.
        slow = (0.002 / population.stretch, 0.02 / population.stretch)
        self._movement = Waves(rng, seats, slow, 1.5)
        self._load = Waves(rng, cells, slow, 0.4)
        self._means = _mean_adaptation(
            self._shadowing.hidden_variance + self._fading.hidden_variance
        )
        self._noise = link.noise_source(seed, timeline).spawn(1)[0]
        # The weight of a UE's main kind of traffic. The longer the period, the more of the others.
        self._main = float(np.clip((_SPELL_S / period_s) ** 0.5, 0.25, 1))
        self._error_db = max(0.5 * (PERIOD_MS / timeline.period_ms) ** 0.5, 0.15)

    def run(self, steps: np.ndarray, seating: Seating, effects: Effects) -> dict[str, np.ndarray]:
        """Every KPI as (steps, seats), not yet rounded."""
        rows = step, seat = np.nonzero(seating.present)
        population, now, cell = self._population, seating.conditions, self._population.cell[seat]
        effects = Effects({kind: values[rows] for kind, values in effects.strengths.items()})
        seconds = steps / self._timeline.steps_per_second

        def of_cell(values: np.ndarray) -> np.ndarray:
            return values[step if len(values) > 1 else 0, cell]

        moved = self._shadowing(seconds[step], seat) + self._movement(seconds[step], seat)
        level = seating.level[rows] + population.shadowing[seat] * moved
        rsrp = effects.rsrp(level, self._fading(seconds[step], seat), population.edge[seat])
        floor = now.floor_dbm + self._neighbours(seconds[:, None]) + self._load(seconds[:, None])
        true = link.radio(rsrp, of_cell(floor) + 1.15 * effects.interference_db)
        errors = self._noise.standard_normal((9, len(seat)), np.float32)
        kpis = dict(zip(link.MEASURED, true + self._error_db * errors[:4], strict=True))

        place = (true[0] + 0.3 * errors[4] - _LEAST_DB) / _GRID_DB
        place = place.round().astype(int).clip(0, len(self._means["cqi"]) - 1)
        kpis |= {name: means[place] for name, means in self._means.items()}
        kpis["pmi"] += 0.1 * errors[5]
        kpis["bler"] = (kpis["bler"] * np.exp(0.2 * errors[6])).clip(max=1)
        kpis["spectral_efficiency"] *= 1 - kpis["bler"]

        regime = effects.carried(seating.regime[rows])
        share = self._shares(regime, seating.testing[rows], of_cell(now.mix))
        prbs, buffer, delay = _steady_queues(kpis["spectral_efficiency"], effects)
        delay += (of_cell(now.delay_ms) + 1) * np.exp(0.05 * errors[7]) + effects.transport_ms
        delay += effects.turn_ms + link.retries_ms(kpis["bler"])
        volume = np.exp((0.03 + 0.3 * (1 - self._main)) * errors[8])
        most = link.GRANT[regime] * effects.granted_share
        kpis["prbs"] = np.minimum((share * prbs).sum(axis=0) * volume, most)
        kpis["buffer"] = (share * buffer).sum(axis=0) * volume
        kpis["delay"] = (share * delay.clip(max=link.REPORTING["delay"][2])).sum(axis=0)
        for name in ("mcs", "bler", "spectral_efficiency"):
            kpis[name] *= kpis["prbs"] > 0

        grids = np.zeros((len(kpis), *seating.present.shape))
        grids[:, seating.present] = list(kpis.values())
        return dict(zip(kpis, grids, strict=True))

    def _shares(self, regime: np.ndarray, testing: np.ndarray, mix: np.ndarray) -> np.ndarray:
        """(4, n): the share of the period in each active regime. All are 0 for an idle UE."""
        usual = mix.T[1:] / mix.T[1:].sum(axis=0)
        main = self._main * (regime != SPEED_TEST)
        others = main * (regime == _ACTIVE[:-1]) + (1 - main) * usual
        return np.vstack([others * (1 - testing), testing]) * (regime != IDLE)

    @staticmethod
    def reporting_step(kpi: str) -> float:
        return {"buffer": 1, "bler": 0.001}.get(kpi, 0.01)


def _mean_adaptation(variance: float) -> dict[str, np.ndarray]:
    """Link adaptation's means at each mean SINR, when it varies by this much within a period."""
    fading, error, scatter = np.random.default_rng(0).standard_normal((3, 1000))
    sinr = np.arange(_LEAST_DB, 36, _GRID_DB)[:, None] + variance**0.5 * fading
    # The scheduler's view is 20 ms old, and has the UE's error of measurement.
    choices, bits, loss = link.adapt(sinr + 0.75 * error, sinr, link.SCATTER[1] * scatter)
    samples = choices | {"spectral_efficiency": bits, "bler": loss}
    return {name: values.mean(axis=1) for name, values in samples.items()}


def _steady_queues(
    efficiency: np.ndarray, effects: Effects
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each is (4, n): the PRBs, the buffer and the queueing delay in each active regime."""
    rate, grant = link.OFFERED[_ACTIVE], link.GRANT[_ACTIVE] * effects.granted_share
    per_prb = np.maximum(efficiency * link.SYMBOLS * link.SLOTS / 8, 1e-3)
    capacity = np.maximum(grant * per_prb, 1e-3)
    # A stream's queue fills in the fades, and so before its rate reaches the mean capacity.
    full = (1 + np.tanh(4 * (rate / capacity - 0.95))) / 2
    waiting = rate * (1 + (link.DISCARD - 1) * full) + 1.5 * link.WINDOW[_ACTIVE]
    prbs = np.minimum(np.maximum(waiting / per_prb + 0.5, 1), grant)
    return prbs, waiting + rate * effects.turn_ms / PERIOD_MS, PERIOD_MS * waiting / capacity
