"""One pass over a capture in time order, for its period and for series that are not one series."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ranwatch.capture import spool
from ranwatch.capture.intake import Intake
from ranwatch.codecs.layout import quoted
from ranwatch.engine import groups
from ranwatch.errors import CaptureError

_MOST_CLASHES = 0.1  # of a file's rows: past this, the capture was misread
_MOST_REPEATS = 0.6  # counts copies of a row too, which a log written twice has


@dataclass(frozen=True, slots=True)
class Survey:
    steps: Counter[int]  # how often each step in milliseconds occurs within a series
    first_ts: int
    last_ts: int

    @property
    def period_ms(self) -> float | None:
        steps = sorted(self.steps)
        if not steps:
            return None
        below = np.cumsum([self.steps[step] for step in steps])
        return float(steps[np.searchsorted(below, below[-1] / 2)])


def survey(intake: Intake, kpis: list[str]) -> Survey:
    is_series = np.array([not heartbeat for _, _, heartbeat in intake.identities])
    walk = _Walk(len(is_series), len(intake.sources))
    ends = []
    for slab in intake.spool.slabs(kpis):
        ends += [slab[0, spool.TS], slab[-1, spool.TS]]
        series = slab[:, spool.SERIES].astype(np.intp)
        if len(order := np.flatnonzero(is_series[series])):
            order = order[groups.order_by(series[order])]
            walk.take(slab, order, series[order])

    for index, source in enumerate(intake.sources):
        repeats, clashes = walk.repeats[index], walk.clashes[index]
        if clashes > _MOST_CLASHES * source.rows or repeats > _MOST_REPEATS * source.rows:
            raise CaptureError(_shared_times(intake, index, repeats))
        if total := repeats + walk.in_an_earlier_file[index]:
            source.note(f"{total:,} of its rows repeat a time of their series, and get no result")
    if overlap := walk.overlap():
        raise CaptureError(
            f"{' and '.join(intake.sources[at].name for at in overlap)} overlap: both have rows "
            "for one series over the same time.\n"
            "If they are different runs or sites, keep them apart with --separate-files. "
            "If one is a copy of the other, leave it out."
        )
    return Survey(walk.steps, int(ends[0]), int(ends[-1]))


class _Walk:
    """Compares each row with the one before it in its series."""

    def __init__(self, series: int, files: int) -> None:
        self.steps: Counter[int] = Counter()
        # By file: rows with the time of the row before, and those of them with other values.
        self.repeats, self.clashes, self.in_an_earlier_file = np.zeros((3, files), np.int64)
        # By series. A return is a row from an earlier file than that of the row before.
        self._last_ts, self._last_source = np.full((2, series), np.nan)
        self._rows, self._returns = np.zeros((2, series), np.int64)
        self._returned = np.zeros((series, 2), np.intp)  # to which file, and from which

    def take(self, slab: np.ndarray, order: np.ndarray, series: np.ndarray) -> None:
        """`order` groups a slab's rows by `series`. Rows of one time are always in one slab."""
        first = groups.firsts(series)
        last, slots = groups.lasts(first), series[first]
        ts, source = slab[:, spool.TS][order], slab[:, spool.SOURCE][order]
        step = ts - groups.previous(ts, first, self._last_ts[slots])
        before = groups.previous(source, first, self._last_source[slots])
        self._last_ts[slots], self._last_source[slots] = ts[last], source[last]
        sizes, counts = np.unique(step[step > 0].astype(np.int64), return_counts=True)
        self.steps.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))

        self._rows[slots] += np.diff(np.flatnonzero(first), append=len(series))
        back = np.flatnonzero(before > source)
        np.add.at(self._returns, series[back], 1)
        self._returned[series[back]] = np.stack([source[back], before[back]], axis=1)

        tied = np.flatnonzero(step == 0)
        file, same_file = source[tied].astype(np.intp), before[tied] == source[tied]
        one, other = (slab[order[rows], spool.KPIS :].view(np.int64) for rows in (tied, tied - 1))
        np.add.at(self.repeats, file[same_file], 1)
        np.add.at(self.clashes, file[same_file & (one != other).any(axis=1)], 1)
        np.add.at(self.in_an_earlier_file, file[~same_file], 1)

    def overlap(self) -> list[int]:
        """Two files whose rows alternate in a series. Files in turn return once each at most."""
        files, share = len(self.repeats), self._returns / self._rows.clip(1)
        often = (self._returns >= files) & (share > 0.02) | (self._returns >= 8) & (share > 0.2)
        return self._returned[np.argmax(self._returns * often)].tolist() if often.any() else []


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
