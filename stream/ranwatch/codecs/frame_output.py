"""Writes records and results as frames. docs/frames.md has the format."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from operator import ne

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.frames import DTYPES, VERSION
from ranwatch.codecs.json_output import Messages, encode_records
from ranwatch.codecs.precision import Precision
from ranwatch.engine.models.scorer import NO_CLUSTER
from ranwatch.engine.pipeline import Outcome
from ranwatch.records import Records

FRAME_BYTES = 2**19  # half of a broker's default limit on a message
RESULT_FIELDS = (
    *("cluster", "cluster_confidence", "energy", "reconstruction_error"),
    *("ae_error", "score", "anomaly", "unusual"),
)
_encode = msgspec.msgpack.Encoder().encode
_FIELDS = msgspec.Raw(_encode(RESULT_FIELDS))


class _Heartbeat(msgspec.Struct, gc=False):
    frame: int
    ts: int
    cell: str


class _RecordFrame(_Heartbeat, gc=False):
    ues: list[str | None]
    kpis: msgspec.Raw
    dtype: str
    values: bytes


class _ResultFrame(_Heartbeat, gc=False):
    model: str
    ues: list[str | None]
    fields: msgspec.Raw
    dtype: str
    values: bytes


class FrameEncoder:
    """Encodes one stream of records, and learns from it whether float32 is precise enough."""

    def __init__(self, kpis: Sequence[str]) -> None:
        self._kpis = msgspec.Raw(_encode(list(kpis)))
        self._precision = Precision(len(kpis))

    def encode(self, records: Records) -> Messages:
        """Each cell's records keep their order."""
        order, bounds = _grouped(records.ts, records.cell, records.heartbeat)
        records = records if order is None else records[order]
        dtype = self._precision.dtype(records)
        values, size = _packed(records.values, dtype)
        ts, cells, ues, beats = records.ts, records.cell, records.ue, records.heartbeat

        def frame(start: int, end: int) -> bytes:
            about = VERSION, ts.item(start), cells[start]
            if beats[start]:
                return _encode(_Heartbeat(*about))
            its_values = values[start * size : end * size]
            return _encode(_RecordFrame(*about, ues[start:end], self._kpis, dtype, its_values))

        return _messages(frame, cells, bounds)


def record_encoder(kpis: Sequence[str], frames: bool) -> Callable[[Records], Messages]:
    """Encodes one stream of records, as frames or as a JSON message for each record."""
    if frames:
        return FrameEncoder(kpis).encode
    return lambda records: (records.cell, encode_records(records, kpis))


def result_frames(
    records: Records, outcome: Outcome, model: str, wanted: np.ndarray | None = None
) -> Messages:
    """The results that `wanted` marks, or all."""
    scores, accepted = outcome.scores, outcome.tracked.accepted
    cluster = np.where(scores.cluster == NO_CLUSTER, np.nan, scores.cluster)
    signals = scores.cluster_confidence, scores.energy, scores.reconstruction_error, scores.ae_error
    table = np.array((cluster, *signals, scores.score, scores.score >= 1, scores.unusual), "<f4").T
    if wanted is not None:
        accepted, table = accepted[wanted], table[wanted]
    if len(accepted) < len(records):
        records = records[accepted]
    order, bounds = _grouped(records.ts, records.cell, None)
    if order is not None:
        records, table = records[order], table[order]
    values, size = _packed(table, "float32")
    ts, cells, ues = records.ts, records.cell, records.ue

    def frame(start: int, end: int) -> bytes:
        rows = values[start * size : end * size]
        time, cell, its_ues = ts.item(start), cells[start], ues[start:end]
        return _encode(_ResultFrame(VERSION, time, cell, model, its_ues, _FIELDS, "float32", rows))

    return _messages(frame, cells, bounds)


def _packed(values: np.ndarray, dtype: str) -> tuple[bytes, int]:
    """The rows one after another, and the bytes in each."""
    return np.asarray(values, DTYPES[dtype]).tobytes(), values.shape[1] * DTYPES[dtype].itemsize


def _grouped(
    ts: np.ndarray, cells: list[str], alone: np.ndarray | None
) -> tuple[np.ndarray | None, list[int]]:
    """An order that brings each frame's rows together, or None if they are; and the frames' bounds.

    A frame is a run of one cell's rows with one `ts`. A row marked `alone` gets a frame of its own.
    """
    starts = _starts(ts, np.frombuffer(bytes(map(ne, cells, cells[1:])), bool), alone)
    firsts = starts.tolist()
    if len({*zip(ts[starts].tolist(), map(cells.__getitem__, firsts), strict=True)}) == len(firsts):
        return None, [*firsts, len(cells)]
    codes = factorised(cells)[1]
    order = np.argsort(codes, kind="stable")
    starts = _starts(ts[order], np.diff(codes[order]) != 0, None if alone is None else alone[order])
    # Frames go out in the order of their first rows, so that no cell runs ahead of the others.
    first_row = order[starts].repeat(np.diff(starts, append=len(order)))
    by_frame = np.argsort(first_row, kind="stable")
    bounds = np.flatnonzero(np.diff(first_row[by_frame], prepend=-1))
    return order[by_frame], [*bounds.tolist(), len(cells)]


def _starts(ts: np.ndarray, other_cell: np.ndarray, alone: np.ndarray | None) -> np.ndarray:
    starts = np.ones(len(ts), bool)
    starts[1:] = other_cell | (ts[1:] != ts[:-1])
    if alone is not None:
        starts[1:] |= alone[1:] | alone[:-1]
    return starts.nonzero()[0]


def _messages(frame: Callable[[int, int], bytes], cells: list[str], bounds: list[int]) -> Messages:
    starts, ends = bounds[:-1], bounds[1:]
    payloads = list(map(frame, starts, ends))
    if bounds[-1] > limits.FRAME_UES or max(map(len, payloads), default=0) > FRAME_BYTES:
        parts = [list(_within_limits(frame, *rows)) for rows in pairwise(bounds)]
        starts = [start for start, its in zip(starts, parts, strict=True) for _ in its]
        payloads = list(chain.from_iterable(parts))
    return list(map(cells.__getitem__, starts)), payloads


def _within_limits(frame: Callable[[int, int], bytes], start: int, end: int) -> Iterator[bytes]:
    """A very large cell is sent as several frames with the same `ts`."""
    payload = frame(start, end)
    if end - start == 1 or (len(payload) <= FRAME_BYTES and end - start <= limits.FRAME_UES):
        yield payload
    else:
        yield from _within_limits(frame, start, (start + end) // 2)
        yield from _within_limits(frame, (start + end) // 2, end)
