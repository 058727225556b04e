"""Runs the network a few steps at a time, and gives its reports as records."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.errors import RanwatchError
from ranwatch.records import Records
from ranwatch.settings import SimulationSettings
from ranwatch.simulator.faults import KINDS, ROUND, Fault, Strike, feels, plan_round
from ranwatch.simulator.link import KPIS, Links, reported
from ranwatch.simulator.population import (
    PERIOD_MS,
    REGIMES,
    START_TS,
    STEPS_PER_SECOND,
    Population,
    cell_name,
)

_CHUNK = 16_384  # records, or one step where that has more
_FAULT_NAMES = np.array(["", *KINDS])


@dataclass(frozen=True, slots=True)
class Chunk:
    records: Records
    fault: np.ndarray  # (n,) the kind of fault in each record, or ""
    regime: np.ndarray  # (n,) the name of its UE's traffic


class Simulation:
    """Reads like a capture. Every pass gives the same records, in time order."""

    kpis = KPIS
    columns = Columns(time="ts", cell="cell", ue="ue")
    period_ms = float(PERIOD_MS)

    def __init__(self, settings: SimulationSettings) -> None:
        if settings.cells * settings.ues > limits.SERIES:
            raise RanwatchError(
                f"{settings.cells:,} cells of {settings.ues:,} UEs pass the limit of "
                f"{limits.SERIES:,} UEs at once. Lower --cells or --ues."
            )
        self.settings = settings
        self.sources = [f"simulator, seed {settings.seed}"]
        self._steps = round(settings.seconds * STEPS_PER_SECOND)
        self._population = Population(settings.cells, settings.ues, settings.seed)
        self.records, self.series = self._population.count(self._steps)

    @cached_property
    def faults(self) -> list[Fault]:
        """Every fault, in the order of their starts."""
        rounds = map(self._round, range(self._steps // ROUND + 1))
        faults = [strike.fault for strikes in rounds for strike in strikes]
        return sorted(faults, key=lambda fault: fault.start_ts)

    def batches(self, size: int = _CHUNK) -> Iterator[Records]:
        """At most `size` records at a time."""
        for chunk in self.chunks():
            for start in range(0, len(chunk.records), size):
                yield chunk.records[start : start + size]

    def chunks(self) -> Iterator[Chunk]:
        population = self._population
        links = Links(population, self.settings.seed)
        cells = np.array([cell_name(cell) for cell in range(population.cells)], object)
        strikes_of = lru_cache(maxsize=1)(self._round)
        stride = max(1, _CHUNK // population.seats)
        last = dict.fromkeys(KPIS, np.zeros(population.seats))  # the step before the chunk
        for first in range(0, self._steps, stride):
            # The last chunk is simulated whole too, so that a longer run begins like a shorter.
            steps = np.arange(first, first + stride)
            seating = population.at(steps)
            strikes = [
                (strike, slice(max(strike.start - first, 0), strike.end - first))
                for number in range(first // ROUND, steps[-1] // ROUND + 1)
                for strike in strikes_of(number)
                if strike.start <= steps[-1] and strike.end > first
            ]
            strength = {kind: np.full(seating.present.shape, np.nan) for kind in KINDS}
            for strike, span in strikes:
                strength[strike.fault.kind][span, strike.seats] = strike.fault.strength
            kpis = links.run(steps, seating, strength)
            for strike, span in strikes:
                if strike.fault.kind == "stuck_counter":
                    [kpi] = strike.fault.kpis
                    _stick(strike, span, kpis[kpi], last[kpi], begins=strike.start >= first)
            last = {kpi: values[-1] for kpi, values in kpis.items()}

            fault = np.zeros(seating.present.shape, int)
            for number, kind in enumerate(KINDS, 1):
                fault[~np.isnan(strength[kind]) & feels(kind, seating)] = number
            rows = np.nonzero(seating.present & (steps < self._steps)[:, None])
            ues, ue_of_row = np.unique(seating.ue[rows], return_inverse=True)
            records = Records(
                ts=START_TS + steps[rows[0]] * PERIOD_MS,
                cell=cells[rows[1] // population.ues].tolist(),
                ue=ues.astype(str).astype(object)[ue_of_row].tolist(),
                values=np.column_stack([reported(kpi, kpis[kpi][rows]) for kpi in KPIS]),
                heartbeat=np.zeros(len(ue_of_row), bool),
                label=(fault[rows] > 0).astype(float),
            )
            yield Chunk(records, _FAULT_NAMES[fault[rows]], REGIMES[seating.regime[rows]])

    def _round(self, number: int) -> list[Strike]:
        if not self.settings.faults:
            return []
        return plan_round(self._population, self.settings.seed, number, self._steps)


def _stick(strike: Strike, span: slice, values: np.ndarray, last: np.ndarray, begins: bool) -> None:
    """The subtlest third keep their last reading. The rest stick up to 15 dB below it."""
    reading = (values[span.start - 1] if span.start else last)[strike.seats]
    jump = 22.5 * max(strike.fault.strength - 1 / 3, 0)
    values[span, strike.seats] = reading - jump * begins
