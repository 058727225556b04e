"""When faults occur, which UEs they affect, and how strongly. `link` applies them to the KPIs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ranwatch.codecs.durations import format_duration
from ranwatch.errors import RanwatchError
from ranwatch.settings import SimulationSettings
from ranwatch.simulator.population import (
    IDLE,
    PERIOD_MS,
    STEPS_PER_SECOND,
    Population,
    Seating,
    cell_name,
    ue_name,
)
from ranwatch.simulator.timeline import HOUR_MS, Timeline

# The KPIs that each kind acts on directly. A stuck counter takes one of its three.
_ACTS_ON = {
    "interference": ("sinr", "rsrq", "rssi"),
    "coverage_hole": ("rsrp", "rssi", "sinr", "rsrq"),
    "congestion": ("prbs", "buffer", "delay"),
    "outage": ("rsrp", "rssi", "sinr", "rsrq", "prbs"),
    "stuck_counter": ("sinr", "rsrp", "rssi"),
    "power_loss": ("rsrp", "rssi", "sinr", "rsrq"),
    "transport_delay": ("delay",),
    "sleeping_cell": ("prbs", "buffer", "mcs", "spectral_efficiency", "bler", "delay"),
}
ALL_KINDS = tuple(_ACTS_ON)
KINDS = ALL_KINDS[:5]  # the default
_OF_ONE_UE = ("coverage_hole", "stuck_counter")
_OF_TRAFFIC = ("congestion", "transport_delay", "sleeping_cell")
_PIECE = 65_536  # steps times seats that are examined at once


class Fault(NamedTuple):
    kind: str
    cell: str
    ues: tuple[str, ...]  # those with a labelled record
    start_ts: int
    end_ts: int  # the first instant after it
    strength: float  # from 0, the weakest, to 1, the strongest
    kpis: tuple[str, ...]
    whole_cell: bool  # it affects every UE that is in the cell, or that comes


class PlannedFault(NamedTuple):
    """A fault, by steps and seats."""

    fault: Fault
    start: int
    end: int
    seats: np.ndarray


class FaultPlan:
    """Time is cut into rounds of `every` steps. Each cell has at most one fault in each round."""

    def __init__(
        self, settings: SimulationSettings, timeline: Timeline, population: Population
    ) -> None:
        self._settings, self._timeline, self._population = settings, timeline, population
        self._kinds = _chosen_kinds(settings.fault_kinds)
        period = timeline.period_ms
        # The default schedule has faults of a few seconds, which UEs outlast.
        self._brief = period == PERIOD_MS and settings.fault_every is None
        self.every = max(round(40 * timeline.steps_per_second), 100)
        if settings.fault_every is not None:
            self.every = round(timeline.steps(settings.fault_every, "--fault-every"))
            if self.every < 8:
                raise RanwatchError(
                    f'--fault-every "{settings.fault_every}" leaves too little healthy time. '
                    f"Give at least 8 periods, which is {format_duration(8 * period)}."
                )
        self._shortest = max(1, min(max(10, 180_000 / period), self.every / 20))
        self._longest = min(max(2 * HOUR_MS / period, 2 * self._shortest), self.every / 8)

    def round(self, number: int) -> list[PlannedFault]:
        """The faults of one round that have time to show in the run. An added cell has none."""
        settings, timeline = self._settings, self._timeline
        if not settings.faults:
            return []
        key = number % 2**63  # rounds before 2026 are negative
        rng = np.random.default_rng([settings.seed, 1, key])
        if self._brief:
            starts = rng.integers(11 * STEPS_PER_SECOND, 34 * STEPS_PER_SECOND, settings.cells)
            lengths = rng.integers(2 * STEPS_PER_SECOND, 5 * STEPS_PER_SECOND, settings.cells)
            least = STEPS_PER_SECOND
        else:
            least = round(self._shortest)
            times = (self._longest / self._shortest) ** rng.random(settings.cells)
            lengths = (self._shortest * times).round().astype(np.int64)
            starts = rng.integers(least, self.every - lengths - least)
        strengths = rng.random(settings.cells).round(2)
        if self._brief and number == 0:  # so that a new user sees a fault at once
            starts[0], strengths[0] = rng.integers(6 * STEPS_PER_SECOND, 9 * STEPS_PER_SECOND), 1
        starts += number * self.every
        planned_faults = (
            self._plan_fault(
                self._kinds[(number + 2 * cell) % len(self._kinds)],
                cell,
                int(starts[cell]),
                min(int(starts[cell] + lengths[cell]), timeline.end),
                float(strengths[cell]),
                np.random.default_rng([settings.seed, 2, key, cell]),
            )
            for cell in range(settings.cells)
            if timeline.first < starts[cell] <= timeline.end - least
        )
        return [planned for planned in planned_faults if planned is not None]

    def _plan_fault(
        self, kind: str, cell: int, start: int, end: int, strength: float, rng: np.random.Generator
    ) -> PlannedFault | None:
        population, timeline = self._population, self._timeline
        seats = np.arange(population.cell_seats)
        # A stronger interferer reaches more of the cell. Half of the long ones reach all of it.
        reach = max(1, round(strength * population.ues)) if kind == "interference" else 1
        if kind in _OF_ONE_UE or (kind == "interference" and self._brief):
            seats, end = self._staying(cell, start, end, reach, rng)
        elif kind == "interference" and rng.random() < 0.5:
            seats = rng.permutation(population.ues)[:reach]

        ues: set[int] = set()
        felt_steps = 0
        for steps in self._pieces(start, end):
            seating = population.at(steps, cell)
            felt = is_visible(kind, seating)[:, seats]
            ues.update(np.unique(seating.ue[:, seats][felt]).tolist())
            felt_steps += int(felt.any(axis=1).sum())
        # A fault needs a UE to affect: all the time if it is brief, or else half of it.
        if not ues or felt_steps < (end - start) * (1 if self._brief else 0.5):
            return None
        kpis: tuple[str, ...] = _ACTS_ON[kind]
        fault = Fault(
            kind,
            cell_name(cell),
            tuple(map(ue_name, sorted(ues))),
            timeline.origin + start * timeline.period_ms,
            timeline.origin + end * timeline.period_ms,
            strength,
            (str(rng.choice(kpis)),) if kind == "stuck_counter" else kpis,
            whole_cell=kind not in _OF_ONE_UE and len(seats) == population.cell_seats,
        )
        return PlannedFault(fault, start, end, cell * population.cell_seats + seats)

    def _staying(
        self, cell: int, start: int, end: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        """Seats whose UEs stay for the whole fault, and its end: sooner if none stays so long."""
        stays = np.full(self._population.cell_seats, start - 1)  # the step at which each UE is gone
        # From the step before, whose reading a stuck counter keeps.
        for steps in self._pieces(start - 1, end):
            present = self._population.at(steps, cell).present
            stays += (stays == steps[0]) * np.logical_and.accumulate(present).sum(axis=0)
            if stays.max() <= steps[-1]:
                break
        if not self._brief:
            end = max(start, int(stays.max()))
        return rng.permutation(np.flatnonzero(stays >= end))[:count], end

    def _pieces(self, start: int, end: int) -> Iterator[np.ndarray]:
        size = max(1, _PIECE // self._population.cell_seats)
        return (np.arange(first, min(first + size, end)) for first in range(start, end, size))


def is_visible(kind: str, seating: Seating) -> np.ndarray:
    """(steps, seats): whether this kind of fault would show. An idle UE waits for nothing."""
    return seating.present & (seating.regime != IDLE) if kind in _OF_TRAFFIC else seating.present


def _chosen_kinds(text: str | None) -> tuple[str, ...]:
    if text is None:
        return KINDS
    kinds = ALL_KINDS if text == "all" else tuple(kind.strip() for kind in text.split(","))
    for kind in kinds:
        if kind not in ALL_KINDS:
            raise RanwatchError(
                f'--fault-kinds: "{kind}" is not a kind of fault. '
                f"Give all, or some of {','.join(ALL_KINDS)}."
            )
    return kinds
