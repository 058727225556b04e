"""When faults strike, whom, and how hard. `link` works out what they do to the KPIs."""

from typing import NamedTuple

import numpy as np

from ranwatch.simulator.population import (
    IDLE,
    PERIOD_MS,
    START_TS,
    STEPS_PER_SECOND,
    Population,
    Seating,
    cell_name,
)

# The KPIs that each kind acts on directly. A stuck counter takes one of its three.
_ACTS_ON = {
    "interference": ("sinr", "rsrq", "rssi"),
    "coverage_hole": ("rsrp", "rssi", "sinr", "rsrq"),
    "congestion": ("prbs", "buffer", "delay"),
    "outage": ("rsrp", "rssi", "sinr", "rsrq", "prbs"),
    "stuck_counter": ("sinr", "rsrp", "rssi"),
}
KINDS = tuple(_ACTS_ON)
ROUND = 40 * STEPS_PER_SECOND  # each cell has one fault in each round, and none near its ends


class Fault(NamedTuple):
    kind: str
    cell: str
    ues: tuple[str, ...]  # those with a labelled record
    start_ts: int
    end_ts: int  # the first instant after it
    strength: float  # from 0, subtle, to 1, blatant
    kpis: tuple[str, ...]


class Strike(NamedTuple):
    """A fault, by steps and seats."""

    fault: Fault
    start: int
    end: int
    seats: np.ndarray


def plan_round(population: Population, seed: int, number: int, last_step: int) -> list[Strike]:
    """The faults of one round that have a second to show before `last_step`."""
    rng = np.random.default_rng([seed, 1, number])
    starts = number * ROUND + rng.integers(
        11 * STEPS_PER_SECOND, 34 * STEPS_PER_SECOND, population.cells
    )
    lengths = rng.integers(2 * STEPS_PER_SECOND, 5 * STEPS_PER_SECOND, population.cells)
    strengths = rng.random(population.cells).round(2)
    if number == 0:  # a newcomer sees something at once
        starts[0], strengths[0] = rng.integers(6 * STEPS_PER_SECOND, 9 * STEPS_PER_SECOND), 1
    strikes = []
    for cell in np.flatnonzero(starts + STEPS_PER_SECOND <= last_step).tolist():
        kind = KINDS[(number + 2 * cell) % len(KINDS)]
        start = int(starts[cell])
        end = min(start + int(lengths[cell]), last_step)
        first_seat = cell * population.ues
        # From the step before, whose reading a stuck counter keeps.
        seating = population.at(
            np.arange(start - 1, end), slice(first_seat, first_seat + population.ues)
        )
        choice = np.random.default_rng([seed, 2, number, cell])
        seats = _victims(kind, float(strengths[cell]), seating, choice)
        felt = feels(kind, seating)[1:, seats]
        if not felt.any(axis=1).all():  # nobody there to suffer it from start to end
            continue
        kpis: tuple[str, ...] = _ACTS_ON[kind]
        fault = Fault(
            kind,
            cell_name(cell),
            tuple(map(str, np.unique(seating.ue[1:, seats][felt]))),
            START_TS + start * PERIOD_MS,
            START_TS + end * PERIOD_MS,
            float(strengths[cell]),
            (str(choice.choice(kpis)),) if kind == "stuck_counter" else kpis,
        )
        strikes.append(Strike(fault, start, end, first_seat + seats))
    return strikes


def feels(kind: str, seating: Seating) -> np.ndarray:
    """(steps, seats): whether this kind of fault would show. An idle UE waits for nothing."""
    return seating.present & (seating.regime != IDLE) if kind == "congestion" else seating.present


def _victims(kind: str, strength: float, seating: Seating, rng: np.random.Generator) -> np.ndarray:
    seats = seating.present.shape[1]
    if kind in ("congestion", "outage"):
        return np.arange(seats)
    staying = rng.permutation(np.flatnonzero(seating.present.all(axis=0)))
    # A stronger interferer reaches more of the cell.
    return staying[: max(1, round(strength * seats)) if kind == "interference" else 1]
