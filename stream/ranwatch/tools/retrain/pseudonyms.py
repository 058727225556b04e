"""Serial numbers that stand for UE ids. The ids themselves are held only in memory.

A UE should keep its number over a restart, or a slow feed would never fill a window. So the place
in Kafka of its last record is saved, and the id is read from there again.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ranwatch import limits
from ranwatch.codecs.columns import factorised
from ranwatch.records import Records


class Bookmark(NamedTuple):
    """A UE's last record."""

    partition: int
    offset: int
    row: int  # among the records of its message
    ts: int
    cell: str
    number: int


class Pseudonyms:
    def __init__(self, count: int = 0, bookmarks: Iterable[Bookmark] = ()) -> None:
        self.count = count  # of the numbers that were ever given
        self._known: dict[tuple[str, str], Bookmark] = {}  # the longest unseen first
        self._awaited = {it[:3]: it for it in bookmarks}  # by place

    def number_of(self, cell: str, ue: str) -> int | None:
        known = self._known.get((cell, ue))
        return known.number if known else None

    def numbers(self, records: Records, places: np.ndarray) -> np.ndarray:
        """(n,) with 0 for no UE. `places` is (n, 3): each one's partition, offset and row."""
        series, codes = factorised(list(zip(records.cell, records.ue, strict=True)))
        last, numbers = np.zeros((2, len(series)), np.int64)
        last[codes] = np.arange(len(codes))
        ends = zip(series, places[last].tolist(), records.ts[last].tolist(), strict=True)
        for code, ((cell, ue), (partition, offset, row), ts) in enumerate(ends):
            if ue is not None:
                known = self._known.pop((cell, ue), None)
                self.count += known is None
                numbers[code] = number = known.number if known else self.count
                self._known[cell, ue] = Bookmark(partition, offset, row, ts, cell, number)
        return numbers[codes]

    def recognise(self, records: Records, places: np.ndarray) -> None:
        """Takes records that were sampled before the restart, and finds the bookmarks in them."""
        if not self._awaited:
            return
        about = zip(places.tolist(), records.ts.tolist(), records.cell, records.ue, strict=True)
        for place, ts, cell, ue in about:
            bookmark = self._awaited.pop(tuple(place), None)
            if bookmark and ue is not None and (bookmark.ts, bookmark.cell) == (ts, cell):
                self._known[cell, ue] = bookmark

    def awaited(self, oldest: Mapping[int, int]) -> list[Bookmark]:
        """The saved bookmarks to read again. `oldest` is each partition's first offset."""
        self._awaited = {
            place: it
            for place, it in self._awaited.items()
            if it.partition in oldest and it.offset >= oldest[it.partition]
        }
        return list(self._awaited.values())

    def bookmarks(self, silence_ms: float) -> list[Bookmark]:
        """The bookmarks of the UEs that have reported within `silence_ms`."""
        return _recent([*self._awaited.values(), *self._known.values()], silence_ms)

    @property
    def is_crowded(self) -> bool:
        return len(self._known) > 2 * limits.SERIES

    def forget(self, silence_ms: float) -> None:
        """A UE that has been silent for so long gets a new number if it comes back."""
        recent = {it.number for it in self.bookmarks(silence_ms)}
        known = [(name, it) for name, it in self._known.items() if it.number in recent]
        self._known = dict(known[-limits.SERIES :])
        self._awaited = {place: it for place, it in self._awaited.items() if it.number in recent}


def _recent(bookmarks: list[Bookmark], silence_ms: float) -> list[Bookmark]:
    """Cells' clocks may differ, so each is measured by that of its last record."""
    now = {it.cell: it.ts for it in sorted(bookmarks, key=lambda it: (it.offset, it.row))}
    return [it for it in bookmarks if it.ts >= now[it.cell] - silence_ms]
