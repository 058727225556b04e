"""Holds a capture's records on disk, and gives them back in time order."""

import mmap
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ranwatch.records import Records

ROWS_AT_ONCE = 100_000
# All of a record but its values, of which it has `width`, from `start` in their file.
_KEYS = [("ts", "i8"), ("series", "i8"), ("heartbeat", "?"), ("label", "f4"), ("source", "i4")]
_KEYS += [("place", "i8"), ("start", "i8"), ("width", "i2"), ("checksum", "i8")]


class DiskArray:
    """An array that grows, in a file with no name: the system frees it however the process ends."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.size = np.dtype(dtype), 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, items: np.ndarray) -> None:
        rest = items.ravel().view(np.uint8).data
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise OSError(
                f"its rows cannot be written to the temporary folder {tempfile.gettempdir()}: "
                f"{error.strerror}.\nMake room there, or set TMPDIR to another folder."
            ) from None
        self.size += items.size

    def mapped(self) -> np.ndarray:
        """The pages that are read count as the process's memory until this array is dropped."""
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0) if self.size else b"", self.dtype)


class Steps(NamedTuple):
    """Some records, each beside the one before it in its series."""

    rows: np.ndarray
    keys: np.ndarray
    before: np.ndarray  # its keys
    ms: np.ndarray  # the time since then; NaN for a heartbeat, and for the first of a series


class Store:
    """A capture's records on disk. Rows are numbered in order of arrival."""

    def __init__(self) -> None:
        self.keys, self._values = DiskArray(_KEYS), DiskArray(float)
        self._values.append(np.array([np.nan]))  # read for each KPI that a record does not have
        self._sorted: DiskArray | None = None

    def add(self, records: Records, series: np.ndarray, source: Any, place: np.ndarray) -> None:
        """The records' KPIs must begin with those of all earlier records."""
        keys, width = np.empty(len(records), _KEYS), records.values.shape[1]
        keys["ts"], keys["series"], keys["heartbeat"] = records.ts, series, records.heartbeat
        keys["label"] = np.nan if records.label is None else records.label
        keys["source"], keys["place"] = source, place
        keys["start"], keys["width"] = self._values.size + width * np.arange(len(keys)), width
        keys["checksum"] = records.values.view(np.int64).sum(axis=1)
        self.keys.append(keys)
        self._values.append(records.values)

    def sort(self) -> None:
        """Rows of one time keep their order of arrival."""
        # NumPy sorts complex numbers by their real part first, and in place, so on the disk.
        order = DiskArray(complex)
        for rows in self.rows():
            order.append(self.keys.mapped()["ts"][rows] + 1j * rows)
        pairs = order.mapped()
        if (pairs.real[1:] < pairs.real[:-1]).any():
            pairs.sort()
            self._sorted = order

    def rows(self, backwards: bool = False) -> Iterator[np.ndarray]:
        """All row numbers, many at a time: in order of arrival, or of time once sorted."""
        direction = -1 if backwards else 1
        for start in range(0, self.keys.size, ROWS_AT_ONCE)[::direction]:
            rows = np.arange(start, min(start + ROWS_AT_ONCE, self.keys.size))[::direction]
            yield self._sorted.mapped().imag[rows].astype(np.int64) if self._sorted else rows

    def steps(self, backwards: bool = False) -> Iterator[Steps]:
        """Each series' records, in the order of `rows`."""
        last: dict[int, int] = {}  # by series, its latest row
        for rows in self.rows(backwards):
            stored = self.keys.mapped()
            rows = rows[np.argsort(stored["series"][rows], kind="stable")]
            keys, earlier = stored.take(rows), np.roll(rows, 1)
            starts = np.flatnonzero(np.diff(keys["series"], prepend=-1))
            series = keys["series"][starts].tolist()
            earlier[starts] = [last.get(it, -1) for it in series]
            last.update(zip(series, rows[np.roll(starts - 1, -1)].tolist(), strict=True))
            before = stored.take(earlier)
            ms = np.where((earlier < 0) | keys["heartbeat"], np.nan, keys["ts"] - before["ts"])
            yield Steps(rows, keys, before, ms)

    def values(self, keys: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """(n, columns) of the records with these keys."""
        positions = keys["start"][:, None] + columns
        positions[keys["width"][:, None] <= columns] = 0
        return self._values.mapped().take(positions)
