"""Local times at the start and the end of summer time, when the clocks skip or repeat an hour."""

from collections import Counter
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from ranwatch.capture.source import CaptureFile
from ranwatch.capture.store import Store
from ranwatch.codecs import zones
from ranwatch.errors import CaptureError

_QUARTER_MS = 900_000  # clocks change only at whole quarters of an hour
_HOUR_MS = 3_600_000
_NIGHT_MS = 43_200_000  # a longer step back is a file out of order, and no clock change
_ADVICE = "name the zone of its times with --timezone, e.g. --timezone Europe/Berlin"


def resolve(store: Store, sources: list[CaptureFile], zone: tzinfo | None) -> None:
    is_local = np.array([source.local_times for source in sources])
    if is_local.any() and store.keys.size:
        newest_first = bool(np.nansum(np.sign(next(store.steps()).ms)) < 0)
        if zone:
            _move_second_hour(store, is_local, newest_first, zone)
        else:
            _check_for_changes(store, is_local, newest_first, sources)


def _move_second_hour(store: Store, is_local: np.ndarray, backwards: bool, zone: tzinfo) -> None:
    """The times in a repeated hour were read as its first pass. Moves those of the second."""
    went_back: dict[int, int] = {}  # by series, the time to which it did
    for rows, keys, _, ms in store.steps(backwards):
        local, quarters = is_local[keys["source"]], keys["ts"] - keys["ts"] % _QUARTER_MS
        near = np.unique(quarters[local]).tolist()
        shifts = {it: _shift_ms(datetime.fromtimestamp(it / 1000, zone)) for it in near}
        stored = store.keys.mapped()["ts"]
        for at in np.flatnonzero(local & np.isin(quarters, [it for it in near if shifts[it] > 0])):
            ts, series = keys["ts"][at], keys["series"][at]
            if -_NIGHT_MS < ms[at] < -_QUARTER_MS:
                went_back[series] = ts
            if ms[at] == 0 or abs(ts - went_back.get(series, 0)) < _NIGHT_MS:
                stored[rows[at]] += shifts[quarters[at]]


def _check_for_changes(
    store: Store, is_local: np.ndarray, backwards: bool, sources: list[CaptureFile]
) -> None:
    """The times were read as UTC. Looks for the marks of a clock change in any zone."""
    repeated: Counter[tuple[int, int]] = Counter()  # by the quarter of an hour, and the file
    skipped: Counter[tuple[int, int]] = Counter()
    for _, keys, _, ms in store.steps(backwards):
        file, quarter = keys["source"], keys["ts"] - keys["ts"] % _QUARTER_MS
        back = is_local[file] & (ms <= 0) & (ms > -_NIGHT_MS)
        ahead = is_local[file] & (ms > _HOUR_MS) & (ms <= 2 * _HOUR_MS)
        repeated.update(zip(quarter[back].tolist(), file[back].tolist(), strict=True))
        skipped.update(zip((quarter[ahead] - _HOUR_MS).tolist(), file[ahead].tolist(), strict=True))
    moments = [datetime.fromtimestamp(quarter / 1000, UTC) for quarter, _ in repeated]
    if moments and _is_change(moments, direction=1):
        raise CaptureError(
            f"{sources[min(repeated)[1]].name}: its times go back to {min(moments):%F %H:%M}, in "
            f"the hour of the clock change at the end of summer time, and nowhere else.\n"
            f"To read both hours, {_ADVICE}"
        )
    for (start, source), count in skipped.most_common(1):
        moment = datetime.fromtimestamp(start / 1000, UTC)
        if 2 * count > skipped.total() and _is_change([moment], direction=-1):
            sources[source].note(
                f"its times skip the hour from {moment:%F %H:%M}, as clocks do at the start of "
                f"summer time. That is read as a gap. If they are local times, {_ADVICE}"
            )


def _is_change(wall_times: list[datetime], direction: int) -> bool:
    """Whether the clocks of some zone repeat (1) or skip (-1) all of these times."""
    return not any(5 < it.hour < 21 for it in wall_times) and any(
        all(direction * _shift_ms(it.replace(tzinfo=ZoneInfo(name))) > 0 for it in wall_times)
        for name in zones.known()
    )


def _shift_ms(moment: datetime) -> int:
    """Positive for the first pass of a repeated time, and negative for a skipped time."""
    return round((moment.replace(fold=1).timestamp() - moment.timestamp()) * 1000)
