"""The hour that local time repeats when summer time ends."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from ranwatch.capture.source import Source
from ranwatch.capture.store import Store
from ranwatch.errors import CaptureError

_QUARTER_MS = 900_000  # clocks change only at whole quarters of an hour


def resolve(store: Store, sources: list[Source], zone: tzinfo | None) -> None:
    """Local times were read as the first pass through that hour. Moves those of the second."""
    if not (local := [index for index, source in enumerate(sources) if source.local_times]):
        return
    [(trend,)] = store.query("SELECT corr(rowid, ts) FROM records")
    earlier = f"""WINDOW earlier AS (
        PARTITION BY series, if(part, shape, 0), (ts + 43_200_000) // 86_400_000
        ORDER BY id {"DESC" if trend and trend < 0 else "ASC"}
    )"""
    steps = f"""(
        SELECT *, rowid AS id, ts - ts % {_QUARTER_MS} AS quarter, ts - lag(ts) OVER earlier AS step
        FROM records WHERE source IN {(*local, -1)} {earlier}
    )"""
    back = store.query(f"SELECT quarter, min(source) FROM {steps} WHERE step <= 0 GROUP BY ALL")
    moments = [datetime.fromtimestamp(ms / 1000, UTC) for ms, _ in back]
    near = {ms + at * _QUARTER_MS for ms, _ in back for at in range(-3, 4)} if zone else ()
    shifts = {ms: _repeats_after_ms(datetime.fromtimestamp(ms / 1000, zone)) for ms in near}
    if any(shifts.values()):
        store.query(
            f"""UPDATE records SET ts = ts + ? WHERE rowid IN (
                SELECT id FROM {steps} WHERE quarter IN ? {earlier}
                QUALIFY step = 0 OR min(step) OVER earlier < -{_QUARTER_MS}
            )""",
            *(max(shifts.values()), [ms for ms, shift in shifts.items() if shift]),
        )
        store.in_order = False
    elif not zone and 0 < len(moments) <= 40 and _is_a_clock_change(moments):
        raise CaptureError(
            f"{sources[min(back)[1]].name}: its times go back to {min(moments):%F %H:%M}, in the "
            "hour of the clock change at the end of summer time, and nowhere else.\n"
            "Name the zone of its times with --timezone, e.g. --timezone Europe/Berlin"
        )


def _repeats_after_ms(moment: datetime) -> int:
    """0 unless the clocks show this time twice, and this is the first."""
    return max(0, round((moment.replace(fold=1).timestamp() - moment.timestamp()) * 1000))


def _is_a_clock_change(wall_times: list[datetime]) -> bool:
    return any(
        all(_repeats_after_ms(it.replace(tzinfo=ZoneInfo(name))) for it in wall_times)
        for name in available_timezones()
    )
