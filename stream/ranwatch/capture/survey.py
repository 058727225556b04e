"""Looks through a capture's series in time order: for its period, and for times that repeat."""

from collections import Counter

import numpy as np

from ranwatch.capture import advice
from ranwatch.capture.source import CaptureFile
from ranwatch.capture.store import Steps, Store
from ranwatch.codecs.layout import quoted
from ranwatch.errors import CaptureError

_MOST_CONFLICTS = 0.1  # rows with another's time but other values: past this, the file was misread
_MOST_REPEATS = 0.6  # counts copies of a row too, which a log written twice has


class Survey:
    """The store must be sorted."""

    def __init__(self, store: Store, files: int) -> None:
        self.steps: Counter[int] = Counter()  # how often each step in ms occurs within a series
        self._sizes: Counter[int] = Counter()  # by series
        self._returns: Counter[int] = Counter()  # by series: how often it goes to an earlier file
        self._between: dict[int, list[int]] = {}  # by series: two files between which it does so
        self._counts = np.zeros((4, files), np.int64)  # the arguments of `_check_repeats`
        times = []
        for steps in store.steps():
            times += [int(steps.keys["ts"].min()), int(steps.keys["ts"].max())]
            self._add(steps)
        self.first_ts, self.last_ts = min(times), max(times)

    def _add(self, steps: Steps) -> None:
        _, keys, before, ms = steps
        source, series = keys["source"], keys["series"]
        self.steps.update(_counted(ms[ms > 0].astype(np.int64)))
        self._sizes.update(_counted(series))
        in_own_file = (ms == 0) & (source == before["source"])
        conflicts = in_own_file & (keys["checksum"] != before["checksum"])
        kinds = ~keys["heartbeat"], ms == 0, in_own_file, conflicts
        for counts, rows in zip(self._counts, kinds, strict=True):
            counts += np.bincount(source[rows], minlength=len(counts))
        back = (ms >= 0) & (before["source"] > source)
        self._returns.update(_counted(series[back]))
        pairs = np.column_stack([source[back], before["source"][back]])
        self._between.update(zip(series[back].tolist(), pairs.tolist(), strict=True))

    @property
    def period_ms(self) -> float | None:
        """The median step."""
        steps = sorted(self.steps)
        below = np.cumsum([self.steps[step] for step in steps])
        return float(steps[np.searchsorted(below, below[-1] / 2)]) if steps else None

    @property
    def has_conflicts(self) -> bool:
        """Whether rows of one file, series and time differ."""
        return bool(self._counts[-1].any())

    def check(self, sources: list[CaptureFile]) -> None:
        for file, counts in zip(sources, self._counts.T.tolist(), strict=True):
            _check_repeats(file, *counts)
        # Files that follow each other go back to an earlier file at most once each.
        for series, count in self._returns.most_common():
            share = count / self._sizes[series]
            if (count >= len(sources) and share > 0.02) or (count >= 8 and share > 0.2):
                files = " and ".join(sources[at].name for at in self._between[series])
                raise CaptureError(
                    f"{files} overlap: both have rows for one series over the same time.\n"
                    "If they are different runs or sites, keep them apart with --separate-files. "
                    "If one is a copy of the other, leave it out."
                )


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
