"""The types of cell: their radio, their users and their days."""

from typing import NamedTuple

import numpy as np


class Profile(NamedTuple):
    edge_dbm: float  # UEs' mean RSRP is spread evenly from the cell's edge to its centre
    centre_dbm: float
    floor_dbm: float  # noise, and the neighbouring cells
    shadowing: float  # times the plain cell's
    delay_ms: float  # with an empty queue
    occupancy: float  # the share of --ues that is there in the busiest hour
    stay: int  # times the plain cell's
    mix: tuple[float, ...]  # the odds of idle, voice, video and download
    # Activity in percent of the busiest hour, every two hours from midnight.
    working_day: tuple[int, ...]
    weekend: tuple[int, ...]
    evening_video: float  # how much more video there is at 21:00


PLAIN = Profile(
    edge_dbm=-98,
    centre_dbm=-76,
    floor_dbm=-106,
    shadowing=1,
    delay_ms=3,
    occupancy=1,
    stay=1,
    mix=(0.35, 0.2, 0.27, 0.18),
    working_day=(42, 20, 13, 30, 66, 72, 78, 75, 80, 93, 100, 80),
    weekend=(58, 34, 17, 16, 36, 66, 82, 85, 87, 93, 98, 84),
    evening_video=0.8,
)
_MACRO = PLAIN._replace(
    edge_dbm=-107, centre_dbm=-79, floor_dbm=-113, shadowing=1.4, delay_ms=8
)  # streets and homes
_INDOOR = Profile(  # an office
    edge_dbm=-80,
    centre_dbm=-62,
    floor_dbm=-99,
    shadowing=0.7,
    delay_ms=2,
    occupancy=0.7,
    stay=2,
    mix=(0.22, 0.26, 0.22, 0.3),
    working_day=(3, 2, 2, 8, 65, 100, 82, 97, 85, 35, 10, 5),
    weekend=(3, 2, 2, 2, 5, 10, 12, 12, 9, 5, 4, 3),
    evening_video=0,
)
_IOT = Profile(  # fixed meters and sensors, which send small packets and upload at night
    edge_dbm=-117,
    centre_dbm=-103,
    floor_dbm=-122,
    shadowing=0.3,
    delay_ms=25,
    occupancy=0.8,
    stay=10,
    mix=(0.62, 0.35, 0.02, 0.01),
    working_day=(90, 100, 92, 75, 72, 72, 72, 72, 72, 72, 72, 76),
    weekend=(90, 100, 92, 72, 68, 68, 68, 68, 68, 68, 68, 74),
    evening_video=0,
)
_IN_TURN = (_MACRO, _INDOOR, _IOT)


def unlike_profile(seed: int, cell: int) -> Profile:
    """Macro, indoor and IoT in turn. Two cells of one type differ too."""
    profile = _IN_TURN[cell % len(_IN_TURN)]
    power, spread, noise, delay, users = np.random.default_rng([seed, 4, cell]).uniform(-1, 1, 5)
    return profile._replace(
        edge_dbm=profile.edge_dbm + 4 * power,
        centre_dbm=profile.centre_dbm + 4 * power + 3 * spread,
        floor_dbm=profile.floor_dbm + 4 * power + 1.5 * noise,
        delay_ms=profile.delay_ms * 1.3**delay,
        occupancy=profile.occupancy * (0.9 + 0.1 * users),
    )


def weekly_activity(profile: Profile, daily: bool, weekends: bool, late_h: float) -> np.ndarray:
    """(169,) activity from 0 to 1 at each hour of the week, for users who live `late_h` later."""
    days = np.array([profile.working_day] * 7, float)
    if weekends:
        days[5:] = profile.weekend
    if not daily:
        days[:] = 100 * (days.mean(axis=1, keepdims=True) / days[0].mean()).clip(max=1)
    return np.interp(np.arange(169) - late_h, np.arange(0, 168, 2), days.ravel() / 100, period=168)
