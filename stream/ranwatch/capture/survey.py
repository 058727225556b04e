"""Looks through a capture's series in time order: for its period, and for times that repeat."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.source import CaptureFile
from ranwatch.capture.store import Store
from ranwatch.codecs.layout import quoted
from ranwatch.errors import CaptureError

_MOST_CONFLICTS = 0.1  # rows with another's time but other values: past this, the file was misread
_MOST_REPEATS = 0.6  # counts copies of a row too, which a log written twice has


@dataclass(frozen=True, slots=True)
class Survey:
    steps: Counter[int]  # how often each step in milliseconds occurs within a series
    first_ts: int
    last_ts: int

    @property
    def period_ms(self) -> float | None:
        steps = sorted(self.steps)
        below = np.cumsum([self.steps[step] for step in steps])
        return float(steps[np.searchsorted(below, below[-1] / 2)]) if steps else None


class MayHaveParts(Exception):
    """Rows of one series and time differ."""


def survey(store: Store, sources: list[CaptureFile], is_merged: bool) -> Survey:
    """The store must be sorted. Unless its parts were merged, this may raise MayHaveParts."""
    steps: Counter[int] = Counter()
    sizes: Counter[int] = Counter()  # by series
    returns: Counter[int] = Counter()  # by series: how often it goes back to an earlier file
    files: dict[int, list[int]] = {}  # by series: two files between which it does so
    counts, times = np.zeros((4, len(sources)), np.int64), []
    for _, keys, before, ms in store.steps():
        source, series = keys["source"], keys["series"]
        times += [int(keys["ts"].min()), int(keys["ts"].max())]
        steps.update(_counted(ms[ms > 0].astype(np.int64)))
        in_own_file = (ms == 0) & (source == before["source"])
        conflicts = in_own_file & (keys["checksum"] != before["checksum"])
        if not is_merged and conflicts.any():
            raise MayHaveParts
        kinds = ~keys["heartbeat"], ms == 0, in_own_file, conflicts
        counts += np.array([np.bincount(source[it], minlength=len(sources)) for it in kinds])
        if (back := (ms >= 0) & (before["source"] > source)).any():
            returns.update(_counted(series[back]))
            pairs = np.column_stack([source[back], before["source"][back]])
            files.update(zip(series[back].tolist(), pairs.tolist(), strict=True))
        sizes.update(_counted(series))

    for file, its_counts in zip(sources, counts.T.tolist(), strict=True):
        _check_repeats(file, *its_counts)
    # Files that follow each other go back to an earlier file at most once each.
    for number, count in returns.most_common():
        share = count / sizes[number]
        if (count >= len(sources) and share > 0.02) or (count >= 8 and share > 0.2):
            raise CaptureError(
                f"{' and '.join(sources[at].name for at in files[number])} overlap: both have rows "
                "for one series over the same time.\n"
                "If they are different runs or sites, keep them apart with --separate-files. "
                "If one is a copy of the other, leave it out."
            )
    return Survey(steps, min(times), max(times))


def _counted(numbers: np.ndarray) -> dict[int, int]:
    distinct, counts = np.unique(numbers, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _check_repeats(file: CaptureFile, rows: int, repeats: int, own: int, conflicts: int) -> None:
    """`own` are the repeats of a row in the same file."""
    if own > _MOST_REPEATS * rows or conflicts > _MOST_CONFLICTS * rows:
        raise CaptureError(
            f"{file.name}: {own:,} of {rows:,} rows repeat a time of their series in column "
            f"{quoted(file.layout.time)}.\n{advice.about_repeated_times(file)}"
        )
    if repeats:
        file.note(f"{repeats:,} of its rows repeat a time of their series, and get no result")
