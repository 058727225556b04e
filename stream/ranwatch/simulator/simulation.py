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
from ranwatch.simulator.averages import AVERAGED_FROM_MS, AveragedLinks
from ranwatch.simulator.effects import Effects
from ranwatch.simulator.faults import ALL_KINDS, Fault, FaultPlan, PlannedFault, is_visible
from ranwatch.simulator.link import KPIS, Links, reported
from ranwatch.simulator.network import Network
from ranwatch.simulator.population import (
    PERIOD_MS,
    REGIMES,
    VISITORS,
    Population,
    Seating,
    cell_name,
    ue_name,
)
from ranwatch.simulator.timeline import Timeline

_CHUNK = 16_384  # seats times steps, or one step where that has more
_FAULT_NAMES = np.array(["", *ALL_KINDS])


@dataclass(frozen=True, slots=True)
class Chunk:
    records: Records
    fault: np.ndarray  # (n,) the kind of fault in each record, or ""
    regime: np.ndarray  # (n,) the name of its UE's traffic, or "" for a heartbeat


class Simulation:
    """Reads like a capture. Every pass gives the same records, in time order."""

    kpis = KPIS
    columns = Columns(time="ts", cell="cell", ue="ue")

    def __init__(self, settings: SimulationSettings) -> None:
        _check_size(settings)
        self.settings = settings
        self.sources = [f"simulator, seed {settings.seed}"]
        self._timeline = timeline = Timeline(settings)
        self._population = Population(settings, timeline, Network(settings, timeline))
        self._plan = FaultPlan(settings, timeline, self._population)
        self.period_ms = float(timeline.period_ms)
        cells = range(self._population.network.cells)
        self.cells = [cell_name(cell) for cell in cells]  # an added cell is the last
        self._links = AveragedLinks if timeline.period_ms >= AVERAGED_FROM_MS else Links
        self.reporting_steps = [self._links.reporting_step(kpi) for kpi in KPIS]
        # With no option that changes who is present, a cell is at most briefly empty.
        self._always_full = (timeline.period_ms, timeline.first) == (PERIOD_MS, 0) and not (
            settings.unlike_cells
            or settings.daily
            or settings.weekends
            or settings.new_cell_after
            or settings.crowd_every
        )

    @property
    def records(self) -> int:
        """The number of records, with heartbeats counted as in a capture."""
        return self._counts[0]

    @property
    def series(self) -> int:
        return self._counts[1]

    @cached_property
    def faults(self) -> list[Fault]:
        """Every fault, in the order of their starts."""
        every = self._plan.every
        numbers = range(self._timeline.first // every, self._timeline.end // every + 1)
        faults = [planned.fault for number in numbers for planned in self._plan.round(number)]
        return sorted(faults, key=lambda fault: fault.start_ts)

    def batches(self, size: int = _CHUNK) -> Iterator[Records]:
        """At most `size` records at a time."""
        for chunk in self.chunks():
            for start in range(0, len(chunk.records), size):
                yield chunk.records[start : start + size]

    def chunks(self) -> Iterator[Chunk]:
        population, every = self._population, self._plan.every
        links = self._links(population, self._timeline, self.settings.seed)
        strikes_of = lru_cache(maxsize=1)(self._plan.round)
        last = dict.fromkeys(KPIS, np.zeros(population.seats))  # the step before the chunk
        for steps, seating in self._seatings():
            first = int(steps[0])
            planned_faults = [
                (planned, slice(max(planned.start - first, 0), planned.end - first))
                for number in range(first // every, int(steps[-1]) // every + 1)
                for planned in strikes_of(number)
                if planned.start <= steps[-1] and planned.end > first
            ]
            kinds = {planned.fault.kind for planned, _ in planned_faults}
            strengths = {kind: np.full(seating.present.shape, np.nan) for kind in kinds}
            for planned, span in planned_faults:
                strengths[planned.fault.kind][span, planned.seats] = planned.fault.strength
            kpis = links.run(steps, seating, Effects(strengths))
            for planned, span in planned_faults:
                if planned.fault.kind == "stuck_counter":
                    [kpi] = planned.fault.kpis
                    _stick(planned, span, kpis[kpi], last[kpi], begins=planned.start >= first)
            last = {kpi: values[-1] for kpi, values in kpis.items()}

            fault = np.zeros(seating.present.shape, int)
            for kind, strength in strengths.items():
                fault[~np.isnan(strength) & is_visible(kind, seating)] = 1 + ALL_KINDS.index(kind)
            yield self._chunk(steps, seating, kpis, fault)

    def _seatings(self) -> Iterator[tuple[np.ndarray, Seating]]:
        stride = max(1, _CHUNK // self._population.seats)
        for first in range(self._timeline.first, self._timeline.end, stride):
            # The last chunk is simulated whole too, so that a longer run begins like a shorter.
            steps = np.arange(first, first + stride)
            yield steps, self._population.at(steps)

    def _sending(self, steps: np.ndarray, seating: Seating) -> np.ndarray:
        """(steps, seats) with a record. An empty cell's first seat stands for its heartbeat."""
        population, sending = self._population, seating.present.copy()
        if not self._always_full:
            empty = ~sending.reshape(len(steps), -1, population.cell_seats).any(axis=2)
            sending[:, :: population.cell_seats] |= empty & (
                steps[:, None] >= population.network.opens
            )
        return sending & (steps < self._timeline.end)[:, None]

    def _chunk(
        self, steps: np.ndarray, seating: Seating, kpis: dict[str, np.ndarray], fault: np.ndarray
    ) -> Chunk:
        sending = self._sending(steps, seating)
        step, seat = np.nonzero(sending)
        heartbeat, fault = ~seating.present[sending], fault[sending]
        ues, ue_of_row = np.unique(seating.ue[sending], return_inverse=True)
        ue = np.array(list(map(ue_name, ues.tolist())), object)[ue_of_row]
        values = np.column_stack([
            reported(kpi, kpis[kpi][sending], reporting_step)
            for kpi, reporting_step in zip(KPIS, self.reporting_steps, strict=True)
        ])  # fmt: skip
        label, regime = (fault > 0).astype(float), REGIMES[seating.regime[sending]]
        ue[heartbeat], regime[heartbeat] = None, ""
        values[heartbeat], label[heartbeat] = np.nan, np.nan
        records = Records(
            ts=self._timeline.origin + steps[step] * self._timeline.period_ms,
            cell=np.array(self.cells, object)[self._population.cell[seat]].tolist(),
            ue=ue.tolist(),
            values=values,
            heartbeat=heartbeat,
            label=label,
        )
        return Chunk(records, _FAULT_NAMES[fault], regime)

    @cached_property
    def _counts(self) -> tuple[int, int]:
        if self._always_full:
            return self._population.count(self._timeline.end)
        records, ues = 0, set()
        for steps, seating in self._seatings():
            sending = self._sending(steps, seating)
            records += int(sending.sum())
            ues.update(np.unique(seating.ue[sending & seating.present]).tolist())
        return records, len(ues)


def _check_size(settings: SimulationSettings) -> None:
    cells = settings.cells + (settings.new_cell_after is not None)
    ues = settings.ues * (1 + VISITORS * (settings.crowd_every is not None))
    if cells * ues > limits.SERIES:
        raise RanwatchError(
            f"{cells:,} cells of {ues:,} UEs pass the limit of "
            f"{limits.SERIES:,} UEs at once. Lower --cells or --ues."
        )


def _stick(
    planned: PlannedFault, span: slice, values: np.ndarray, last: np.ndarray, begins: bool
) -> None:
    """The weakest third keep their last reading. The rest stick up to 15 dB below it."""
    reading = (values[span.start - 1] if span.start else last)[planned.seats]
    jump = 22.5 * max(planned.fault.strength - 1 / 3, 0)
    values[span, planned.seats] = reading - jump * begins
