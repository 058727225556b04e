"""Who is in each cell, where, and doing what, as a function of the step alone.

A cell has a fixed number of seats. A UE takes a seat, stays a while and leaves; after a pause
a new UE takes it. Nothing is planned ahead, so a long simulation starts at once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ranwatch.simulator.randomness import episode_share, uniform

if TYPE_CHECKING:
    from ranwatch.settings import SimulationSettings
    from ranwatch.simulator.network import CellConditions, Network
    from ranwatch.simulator.timeline import Timeline

# The default period and start.
PERIOD_MS = 20
STEPS_PER_SECOND = 1000 // PERIOD_MS
START_TS = 1_767_225_600_000  # 2026-01-01, in epoch milliseconds

REGIMES = np.array(["idle", "voice", "video", "download", "speed_test"])
IDLE, VOICE, VIDEO, DOWNLOAD, SPEED_TEST = range(5)
VISITORS = 2  # a crowd's seats, for each regular seat
_SPEED_TEST_S = 20
_GROUP = 10**15  # between the UE numbers of one group of seats and the next


class Seating(NamedTuple):
    """Each array is (steps, seats)."""

    present: np.ndarray
    ue: np.ndarray  # a number that no other UE ever has
    regime: np.ndarray
    level: np.ndarray  # mean RSRP where the UE is, dBm
    testing: np.ndarray  # the share of the period that a speed test takes
    conditions: CellConditions


class Population:
    """Seats are in the order of their cells."""

    def __init__(self, settings: SimulationSettings, timeline: Timeline, network: Network) -> None:
        self.network, self._timeline = network, timeline
        # From a period of 4 s, stays and spells grow with it, so that each still spans reports.
        self.stretch = max(1, timeline.period_ms / 4000)
        every = settings.speed_test_every
        self._test_every = None if every is None else timeline.steps(every, "--speed-test-every")

        # Each group has its own random numbers, so that an option leaves the others' UEs alone.
        first, added, ues = (
            range(settings.cells),
            range(settings.cells, network.cells),
            settings.ues,
        )
        visitors = VISITORS * ues * (settings.crowd_every is not None)
        sizes = [(first, ues), (added, ues), (first, visitors), (added, visitors)]
        groups = [self._group(settings.seed, number, *size) for number, size in enumerate(sizes)]
        order = np.argsort(np.concatenate([group["cell"] for group in groups]), kind="stable")
        self._seat = {
            name: np.concatenate([group[name] for group in groups])[order] for name in groups[0]
        }
        self.cell = self._seat["cell"]  # (seats,)
        self.seats, self.ues, self.cell_seats = len(order), ues, ues + visitors
        self.edge, self._centre, self.shadowing = (
            np.array([getattr(profile, name) for profile in network.profiles], float)[self.cell]
            for name in ("edge_dbm", "centre_dbm", "shadowing")
        )

    def _group(self, seed: int, number: int, cells: range, ues: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([seed, 6, number] if number else [seed, 0])
        cell, seat = np.repeat(np.array(cells, int), ues), np.arange(len(cells) * ues)
        rate = self._timeline.steps_per_second * self.stretch

        def steps(least_s: int, most_s: int) -> np.ndarray:
            return rng.integers(round(least_s * rate) or 1, round(most_s * rate), len(seat))

        longer = np.array([profile.stay for profile in self.network.profiles])[cell]
        stay = steps(40, 180) * longer
        cycle = stay + steps(2, 8)
        phase = rng.integers(stay)
        rank = np.tile(np.arange(ues), len(cells))
        phase[rank == 0] = 0  # a full cell is not empty in its first 40 s
        spell = steps(4, 12)  # how long a UE keeps to one kind of traffic
        regime_salt, level_salt = rng.integers(2**62, size=(2, len(seat)))
        turn_salt, test_salt = rng.integers(2**62, size=(2, len(seat)))
        # A seat is in use while the cell's occupancy is above its UE's turn, a number from 0 to 1.
        # Random turns make the count of UEs vary as short visits do. Where a stay lasts hours,
        # that would be noise that never averages out, so each seat has its own range of turns.
        ranked = longer * self.stretch > 60
        return {
            "cell": cell,
            "visitor": np.full(len(seat), number >= 2),
            "first_ue": number * _GROUP + 17_001 + seat,
            "ue_stride": np.full(len(seat), len(seat)),
            "stay": stay,
            "cycle": cycle,
            "phase": phase,
            "spell": spell,
            "least_turn": np.where(ranked, rank / max(ues, 1), 0),
            "turn_range": np.where(ranked, 1 / max(ues, 1), 1),
            "regime_salt": regime_salt,
            "level_salt": level_salt,
            "turn_salt": turn_salt,
            "test_salt": test_salt,
        }

    def at(self, steps: np.ndarray, only: int | None = None) -> Seating:
        """The seats of every cell, or those of the cell `only`."""
        cells = slice(0, self.network.cells) if only is None else slice(only, only + 1)
        seats = slice(cells.start * self.cell_seats, cells.stop * self.cell_seats)
        seat = {name: values[seats] for name, values in self._seat.items()}
        now, cell = self.network.at(steps, cells), seat["cell"] - cells.start

        visit, age = np.divmod(steps[:, None] + seat["phase"], seat["cycle"])
        present = (age < seat["stay"]) & (steps[:, None] >= self.network.opens[seat["cell"]])
        in_use = np.where(seat["visitor"], now.crowd[:, cell], now.occupancy[:, cell])
        if (in_use < 1).any():
            turn = seat["least_turn"] + seat["turn_range"] * uniform(seat["turn_salt"] + visit)
            present &= turn < in_use

        draw = uniform(seat["regime_salt"] + (visit << 16) + age // seat["spell"])
        regime = np.zeros(draw.shape, int)
        for odds in np.moveaxis(now.mix.cumsum(axis=2), 2, 0)[:DOWNLOAD]:
            regime += draw > odds[:, cell]
        testing = np.zeros(draw.shape)
        if self._test_every is not None:
            length = min(_SPEED_TEST_S * self._timeline.steps_per_second, self._test_every / 4)
            testing = episode_share(steps, seat["test_salt"], self._test_every, length)
            regime[testing > 0] = SPEED_TEST

        edge, centre = self.edge[seats], self._centre[seats]
        level = edge + (centre - edge) * uniform(seat["level_salt"] + visit) + now.power_db[:, cell]
        visit[visit < 0] += 10**9  # before 2026
        ue = seat["first_ue"] + visit * seat["ue_stride"]
        return Seating(present, ue, regime, level, testing, now)

    def count(self, steps: int) -> tuple[int, int]:
        """The records and the UEs of the first `steps` steps, when every seat is in use."""
        stay, cycle, phase = (self._seat[name] for name in ("stay", "cycle", "phase"))
        visits, age = np.divmod(steps + phase, cycle)
        records = visits * stay + np.minimum(age, stay) - phase
        return int(records.sum()), int((visits + (age > 0)).sum())


def cell_name(cell: int) -> str:
    return f"c{cell + 1}"


def ue_name(ue: int) -> str:
    group, number = divmod(ue, _GROUP)
    return f"{group}-{number}" if group else str(number)
