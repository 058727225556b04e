"""The peers' sliding windows: one series at a time, or all of a batch at once.

Both skip a record that is no newer than its series' last, and start a new window after a gap.
"""

import struct

import msgspec
import numpy as np

from benchmarks.peers.detection import PeerBaselines
from benchmarks.peers.job import Job
from benchmarks.peers.messages import Columns, Frame
from ranwatch.codecs.json_output import Messages

_HEAD = struct.Struct("qq")  # the last timestamp, and how many records the window holds
_TS_BITS = 43


class PackedWindows:
    """A series' state is one bytes object, which a key-value store takes with no serialising.

    The baselines stay in memory and are not recovered, which saves the peer that work.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._baselines = job, PeerBaselines(job.bundle)
        self._length, self._gap_ms = job.manifest.window, job.manifest.gap_ms
        self._pack = struct.Struct(f"{len(job.manifest.kpis)}f").pack
        self._layout = np.dtype(
            [("ts", "i8"), ("filled", "i8"), ("rows", "f4", (self._length, len(job.manifest.kpis)))]
        )

    def slide(self, state: bytes | None, record) -> bytes | None:
        """The state after `record`, or None if the record is late."""
        return self._slide(state, record.ts, self._pack(*msgspec.structs.astuple(record.kpis)))

    def slide_frame(self, states: dict[str, bytes], frame: Frame) -> bytes:
        """Moves the states of a cell's UEs on, and returns those after each record, joined.

        Late records are taken out of the frame.
        """
        size, moved = len(frame.values) // len(frame.ues), []
        for start, ue in zip(range(0, len(frame.values), size), frame.ues, strict=True):
            if state := self._slide(states.get(ue), frame.ts, frame.values[start : start + size]):
                states[ue] = state
            moved.append(state)
        if None in moved:
            self._job.messages.keep([frame], np.array(list(map(bool, moved))))
        if len(states) > len(moved):  # a UE that has left would make the cell's state grow
            oldest = frame.ts - self._gap_ms
            for ue in [ue for ue, state in states.items() if _HEAD.unpack_from(state)[0] < oldest]:
                del states[ue]
        return b"".join(filter(None, moved))

    def _slide(self, state: bytes | None, ts: int, row: bytes) -> bytes | None:
        if state is not None:
            last_ts, filled = _HEAD.unpack_from(state)
            if ts <= last_ts:
                return None
            if ts - last_ts <= self._gap_ms:
                head = _HEAD.pack(ts, filled + (filled < self._length))
                return b"".join((head, state[_HEAD.size + len(row) :], row))
        return _HEAD.pack(ts, 1) + row * self._length

    def score(self, items: list, states: list[bytes]) -> Messages:
        windows = np.frombuffer(b"".join(states), self._layout)
        rows = self._job.scale(windows["rows"])
        start = np.arange(len(windows)) * self._length
        columns = self._job.messages.columns(items, self._baselines)
        windowed = rows.reshape(-1, rows.shape[2]), start, windows["filled"]
        return self._job.score(items, self._baselines, columns, windowed)


class ArrayWindows:
    """The state of many series in a few arrays, with no Python for each record. It pickles."""

    def __init__(self, job: Job) -> None:
        self._baselines = PeerBaselines(job.bundle)
        self._last_ts = np.zeros(0, np.int64)
        self._count = np.zeros(0, np.int64)
        self._past = np.zeros((0, job.manifest.window - 1, len(job.manifest.kpis)), np.float32)

    def score(self, job: Job, payloads: list[bytes]) -> Messages:
        items = list(map(job.decode, payloads))
        return self._score(job, items, job.messages.columns(items, self._baselines))

    def _score(self, job: Job, items: list, columns: Columns) -> Messages:
        slot, ts, _ = columns
        self._reserve()
        order = np.sort(slot << 32 | np.arange(len(slot))) & 0xFFFFFFFF
        slot, ts = slot[order], ts[order]

        # The series' newest time before each record. The slot, in the high bits, parts the series.
        newest = np.maximum.accumulate(slot << _TS_BITS | ts)
        before = np.maximum(np.append(0, newest[:-1]) - (slot << _TS_BITS), self._last_ts[slot])
        if not (timely := ts > before).all():
            kept = np.empty_like(timely)
            kept[order] = timely
            items, columns = job.messages.keep(items, kept), tuple(it[kept] for it in columns)
            return self._score(job, items, columns) if items else ([], [])

        fresh = ts - before > job.manifest.gap_ms
        rows = job.scale(columns[2].astype(np.float32))[order]
        tape, start, count = self._slide(slot, ts, fresh, rows)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        windowed = tape, start[back], np.minimum(count[back], job.manifest.window)
        return job.score(items, self._baselines, columns, windowed)

    def _slide(self, slot: np.ndarray, ts: np.ndarray, fresh: np.ndarray, rows: np.ndarray):
        """Lays each unbroken run of a series after its past rows, so that windows can overlap."""
        past = self._past.shape[1]
        first = np.append(True, slot[1:] != slot[:-1])
        last = np.append(first[1:], True)
        heads = np.flatnonzero(first | fresh)
        run = np.cumsum(first | fresh) - 1
        position = np.arange(len(slot))
        start = position + run * past
        count = position + 1 + (np.where(fresh[heads], 0, self._count[slot[heads]]) - heads)[run]

        tape = np.empty((len(rows) + len(heads) * past, rows.shape[1]), np.float32)
        tape[start + past] = rows
        stretches = np.lib.stride_tricks.sliding_window_view(
            tape, self._past.shape[1:], writeable=True
        )[:, 0]
        stretches[start[heads]] = self._past[slot[heads]]
        stretches[start[fresh]] = rows[fresh, None]
        moved = slot[last]
        self._past[moved] = stretches[start[last] + 1]
        self._last_ts[moved], self._count[moved] = ts[last], count[last]
        return tape, start, count

    def _reserve(self) -> None:
        if len(self._baselines) > len(self._count):
            self._last_ts, self._count, self._past = (
                np.concatenate([held, np.zeros((more, *held.shape[1:]), held.dtype)])
                for more in [len(self._baselines) * 9 // 8 - len(self._count)]
                for held in (self._last_ts, self._count, self._past)
            )
