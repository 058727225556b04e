"""How each healthy cell changes with time: days, weekends, crowds, traffic shifts and drift."""

from typing import NamedTuple

import numpy as np

from ranwatch.settings import SimulationSettings
from ranwatch.simulator.population import IDLE, START_TS, VIDEO
from ranwatch.simulator.profiles import PLAIN, unlike_profile, weekly_activity
from ranwatch.simulator.randomness import episode_share, uniform
from ranwatch.simulator.timeline import DAY_MS, HOUR_MS, Timeline

_SHIFTED_MIX = np.array([0.7, 0.6, 2, 1.8])  # times each regime's odds
_CROWD_MIX = np.array([0.7, 1, 1.8, 1])


class CellConditions(NamedTuple):
    """The state of the cells. Each array is (steps, cells), or (1, cells) while it is constant."""

    occupancy: np.ndarray  # the share of the regular seats in use
    crowd: np.ndarray  # the share of the visitors' seats in use
    mix: np.ndarray  # (steps, cells, 4) the odds of each regime
    power_db: np.ndarray  # added to every RSRP
    floor_dbm: np.ndarray
    delay_ms: np.ndarray


class Network:
    """What is true of a cell depends on the seed and its number, and not on the other cells."""

    def __init__(self, settings: SimulationSettings, timeline: Timeline) -> None:
        self._settings, self._timeline = settings, timeline
        self.cells = settings.cells + (settings.new_cell_after is not None)
        self.profiles = [
            unlike_profile(settings.seed, cell) if settings.unlike_cells else PLAIN
            for cell in range(self.cells)
        ]
        self.opens = np.full(self.cells, -np.inf)  # the step of each cell's first report
        self.opens[settings.cells :] = timeline.step_after(
            settings.new_cell_after, "--new-cell-after"
        )
        self._shift = timeline.step_after(settings.traffic_shift_after, "--traffic-shift-after")
        every = settings.crowd_every
        self._crowd_every = None if every is None else timeline.steps(every, "--crowd-every")

        salt = np.random.default_rng([settings.seed, 5]).integers(2**62, size=(self.cells, 7))
        self._crowd_salt, self._day_salt = salt.T[:2]
        late, *self._drift = uniform(salt.T[2:])
        self._activity = None
        if settings.daily or settings.weekends:
            self._activity = np.column_stack([
                weekly_activity(profile, settings.daily, settings.weekends, late_h)
                for profile, late_h in zip(self.profiles, 1.5 * (late - 0.5), strict=True)
            ])  # fmt: skip
        self._occupancy, self._mix, self._floor, self._delay, self._evening_video = (
            np.array([[getattr(profile, name) for profile in self.profiles]], float)
            for name in ("occupancy", "mix", "floor_dbm", "delay_ms", "evening_video")
        )

    def at(self, steps: np.ndarray, cells: slice) -> CellConditions:
        timeline = self._timeline
        ts = timeline.origin + steps * timeline.period_ms
        occupancy, mix = self._occupancy[:, cells], self._mix[:, cells]
        floor, delay = self._floor[:, cells], self._delay[:, cells]
        crowd = power = np.zeros_like(floor)

        if self._activity is not None:
            activity, evening = self._calendar(ts, self._activity[:, cells], cells)
            occupancy = occupancy * activity
            mix = mix.repeat(len(steps), axis=0)
            mix[..., IDLE] *= 2.5 - 1.5 * activity
            mix[..., VIDEO] *= 1 + self._evening_video[:, cells] * evening
            # The neighbouring cells and the backhaul are busy at the same hours.
            floor, delay = floor + 2.5 * (activity - 0.7), delay * (0.86 + 0.2 * activity)
        if self._crowd_every is not None:
            crowd = self._crowd(steps, self._crowd_every, cells)
            mix = mix * (1 + (_CROWD_MIX - 1) * crowd[..., None])
            floor, delay = floor + crowd, delay * (1 + 0.2 * crowd)
        if steps[-1] >= self._shift:
            mix = mix * np.where(steps[:, None, None] >= self._shift, _SHIFTED_MIX, 1)
        if span := self._settings.drift_db:
            days = (ts[:, None] - START_TS) / DAY_MS
            power_cycle, power_phase, floor_cycle, floor_phase = (d[cells] for d in self._drift)
            power = span / 2 * np.sin(2 * np.pi * (days / (8 + 12 * power_cycle) + power_phase))
            turns = days / (8 + 12 * floor_cycle) + floor_phase
            floor = floor + span / 4 * np.sin(2 * np.pi * turns)
        mix = mix / mix.sum(axis=2, keepdims=True)
        return CellConditions(occupancy, crowd, mix, power, floor, delay)

    def _calendar(
        self, ts: np.ndarray, weekly: np.ndarray, cells: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Averages over each period: activity (steps, cells), and how far it is evening."""
        period = self._timeline.period_ms
        points = -(-period // HOUR_MS)
        moments = ts[:, None] + (np.arange(points) + 0.5) * period / points
        hours = self._timeline.hour_of_week(moments)[..., None]
        hour = hours.astype(int)[..., 0]
        activity = weekly[hour] + (weekly[hour + 1] - weekly[hour]) * (hours % 1)
        if not self._settings.daily:
            return activity.mean(axis=1), np.zeros((1, 1))
        # No two days are the same: the level moves by up to 15% from one day to the next.
        day, into = np.divmod(moments[..., None] / DAY_MS, 1)
        today, tomorrow = (uniform(self._day_salt[cells] + day.astype(int) + n) for n in (0, 1))
        activity *= 0.85 + 0.15 * (today + (tomorrow - today) * into)
        evening = np.cos(np.pi * (hours - 21) / 24) ** 8
        return activity.mean(axis=1), evening.mean(axis=1)

    def _crowd(self, steps: np.ndarray, every: float, cells: slice) -> np.ndarray:
        """A crowd stays for up to two hours. It arrives and leaves in eight groups."""
        length = min(2 * HOUR_MS / self._timeline.period_ms, every / 4)
        lags = np.round(np.arange(8) * length / 32).astype(int)
        moments = (steps - lags[:, None]).ravel()
        shares = episode_share(moments, self._crowd_salt[cells], every, length)
        return shares.reshape(len(lags), len(steps), -1).mean(axis=0)
