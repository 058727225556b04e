"""One pass over a capture in time order, for its period and for series that are not one series."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ranwatch.engine import groups
from ranwatch.errors import CaptureError
from ranwatch.formats.capture import spool
from ranwatch.formats.capture.intake import Intake
from ranwatch.formats.layout import quoted

_MOST_CLASHES = 0.1  # of a file's rows: past this, the capture was misread
_MOST_REPEATS = 0.6  # counts copies of a row too, which a log written twice has


@dataclass(frozen=True, slots=True)
class Survey:
    steps: Counter[int]  # how often each step in milliseconds occurs within a series
    first_ts: int
    last_ts: int
    heartbeats: int

    @property
    def period_ms(self) -> float | None:
        steps = sorted(step for step in self.steps if step > 0)
        if not steps:
            return None
        below = np.cumsum([self.steps[step] for step in steps])
        return float(steps[np.searchsorted(below, below[-1] / 2)])


def survey(intake: Intake, kpis: list[str]) -> Survey:
    is_series = np.array([not heartbeat for _, _, heartbeat in intake.identities])
    count, files = len(is_series), len(intake.sources)
    last = np.full((3, count), np.nan)  # each series' last time, source and fingerprint
    rows, switches, pair = np.zeros(count), np.zeros(count), np.zeros((count, 2), np.intp)
    repeats, clashes, earlier = np.zeros(files), np.zeros(files), np.zeros(files)
    steps: Counter[int] = Counter()
    ends, heartbeats = [], 0
    weights = np.linspace(1, 2, len(kpis[:16]))
    for slab in intake.spool.slabs(kpis[:16]):
        ends += [slab[0, spool.TS], slab[-1, spool.TS]]
        series = slab[:, spool.SERIES].astype(np.intp)
        order = np.flatnonzero(is_series[series])
        heartbeats += len(slab) - len(order)
        if not len(order):
            continue
        order = order[groups.order_by(series[order])]
        series = series[order]
        with np.errstate(all="ignore"):
            fingerprint = np.nansum(slab[:, spool.KPIS :] * weights, axis=1)
        now = np.stack([slab[order, spool.TS], slab[order, spool.SOURCE], fingerprint[order]])
        first = groups.firsts(series)
        before = np.roll(now, 1, axis=1)
        before[:, first] = last[:, series[first]]
        last[:, series[first]] = now[:, groups.lasts(first)]
        step, source = now[0] - before[0], now[1].astype(np.intp)
        sizes, counts = np.unique(step[step >= 0].astype(np.int64), return_counts=True)
        steps.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
        rows += np.bincount(series, minlength=count)
        back = before[1] > now[1]  # files that follow each other do this once each at most
        switches += np.bincount(series[back], minlength=count)
        pair[series[back]] = np.stack([source[back], before[1, back]], axis=1)
        same = (step == 0) & (before[1] == now[1])
        repeats += np.bincount(source[same], minlength=files)
        clashes += np.bincount(source[same & (before[2] != now[2])], minlength=files)
        earlier += np.bincount(source[(step == 0) & ~same], minlength=files)

    for index, it in enumerate(intake.sources):
        if (
            it.rows
            and max(clashes[index] / _MOST_CLASHES, repeats[index] / _MOST_REPEATS) > it.rows
        ):
            raise CaptureError(_shared_times(intake, index, int(repeats[index])))
        if total := int(repeats[index] + earlier[index]):
            it.note(f"{total:,} rows repeat a time of their series, and will get no result")
    overlaps = (switches > 0.02 * rows) & (switches >= np.minimum(files, 8))
    overlaps &= (switches >= files) | (switches > 0.2 * rows)
    if overlaps.any():
        one, other = (intake.sources[at].name for at in pair[np.argmax(switches * overlaps)])
        raise CaptureError(
            f"{one} and {other} overlap: both have rows for one series over the same time.\n"
            "If they are different runs or sites, keep them apart with --separate-files. "
            "If one is a copy of the other, leave it out."
        )
    return Survey(steps, int(ends[0]), int(ends[-1]), heartbeats)


def _shared_times(intake: Intake, index: int, repeats: int) -> str:
    source, chosen = intake.sources[index], intake.layouts[index]
    own = (slab[slab[:, spool.SOURCE] == index, spool.TS] for slab in intake.spool.slabs([]))
    stamps = np.unique(np.concatenate([np.unique(ts) for ts in own]))
    column = quoted(chosen.time)
    by_period = "Give the time between rows instead, e.g. --period 250ms"
    if not (stamps % 1e5).any() and stamps[0] and source.rows > 10 * len(stamps):
        return (
            f"{source.name}: {source.rows:,} rows share {len(stamps):,} "
            f"timestamp{'s' * (len(stamps) > 1)} in column {column} "
            f"({stamps[0]:.5E}: a spreadsheet rounded it).\n{by_period}"
        )
    return (
        f"{source.name}: {repeats:,} of {source.rows:,} rows repeat a time of their series in "
        f"column {column}.\nIf the rows belong to different UEs or cells, name the column that "
        "tells them apart with --ue or --cell (several as A,B).\n"
        f"If the timestamps are coarser than the reports: {by_period[0].lower()}{by_period[1:]}"
    )
