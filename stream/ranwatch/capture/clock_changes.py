"""The hour that local time repeats when summer time ends."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from ranwatch.capture.source import CaptureFile
from ranwatch.capture.store import Store
from ranwatch.errors import CaptureError

_QUARTER_MS = 900_000  # clocks change only at whole quarters of an hour
_NIGHT_MS = 43_200_000  # a longer step back is a file out of order, and no clock change


def resolve(store: Store, sources: list[CaptureFile], zone: tzinfo | None) -> None:
    """Local times were read as the first pass through that hour. Moves those of the second."""
    is_local = np.array([source.local_times for source in sources])
    if not is_local.any() or not store.keys.size:
        return
    newest_first = np.nansum(np.sign(next(store.steps()).ms)) < 0
    repeated: dict[int, int] = {}  # each quarter that a series goes back to, and a file that does
    went_back: dict[int, int] = {}  # by series, the time to which it did
    for rows, keys, _, ms in store.steps(backwards=newest_first):
        local, quarters = is_local[keys["source"]], keys["ts"] - keys["ts"] % _QUARTER_MS
        back = local & (ms <= 0) & (ms > -_NIGHT_MS)
        repeated.update(zip(quarters[back].tolist(), keys["source"][back].tolist(), strict=True))
        near = np.unique(quarters[local]).tolist() if zone else []
        shifts = {it: _repeats_after_ms(datetime.fromtimestamp(it / 1000, zone)) for it in near}
        stored = store.keys.mapped()["ts"]
        for at in np.flatnonzero(local & np.isin(quarters, list(filter(shifts.get, near)))):
            ts, series = keys["ts"][at], keys["series"][at]
            if back[at] and ms[at] < -_QUARTER_MS:
                went_back[series] = ts
            if ms[at] == 0 or abs(ts - went_back.get(series, 0)) < _NIGHT_MS:
                stored[rows[at]] += shifts[quarters[at]]
    moments = [datetime.fromtimestamp(it / 1000, UTC) for it in repeated]
    at_night = not zone and moments and not any(5 < it.hour < 21 for it in moments)
    if at_night and any(_repeats_all(moments, ZoneInfo(name)) for name in available_timezones()):
        raise CaptureError(
            f"{sources[repeated[min(repeated)]].name}: its times go back to {min(moments):%F %H:%M}"
            ", in the hour of the clock change at the end of summer time, and nowhere else.\n"
            "Name the zone of its times with --timezone, e.g. --timezone Europe/Berlin"
        )


def _repeats_after_ms(moment: datetime) -> int:
    """0 unless the clocks show this time twice, and this is the first."""
    return max(0, round((moment.replace(fold=1).timestamp() - moment.timestamp()) * 1000))


def _repeats_all(wall_times: list[datetime], zone: tzinfo) -> bool:
    return all(_repeats_after_ms(it.replace(tzinfo=zone)) for it in wall_times)
