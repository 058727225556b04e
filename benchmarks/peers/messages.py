"""How the peers read records and write results: as single JSON messages, or as frames.

An item is what one message decodes to. Both trust their input, and so check nothing.
"""

from itertools import accumulate, compress, repeat

import msgspec
import numpy as np

from benchmarks.peers.detection import PeerBaselines
from ranwatch.bundle.manifest import Manifest
from ranwatch.codecs.frame_output import RESULT_FIELDS
from ranwatch.codecs.json_output import Messages
from ranwatch.codecs.native_parser import matrix
from ranwatch.events import Result

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]  # each record's series slot, time and values


class Singles:
    def __init__(self, manifest: Manifest) -> None:
        self._model, self._width = manifest.id, len(manifest.kpis)
        self._encode = msgspec.json.Encoder().encode_lines
        kpis = msgspec.defstruct("Kpis", [(name, float) for name in manifest.kpis], gc=False)
        fields = [("ts", int), ("cell", str), ("ue", str), ("kpis", kpis)]
        self.decode = msgspec.json.Decoder(msgspec.defstruct("Record", fields, gc=False)).decode

    def columns(self, records: list, baselines: PeerBaselines) -> Columns:
        slot = baselines.find([(record.cell, record.ue) for record in records])
        ts = np.array([record.ts for record in records], np.int64)
        return slot, ts, matrix([record.kpis for record in records], self._width)

    def keep(self, records: list, kept: np.ndarray) -> list:
        return list(compress(records, kept.tolist()))

    def results(self, records: list, fields: list[np.ndarray]) -> Messages:
        """`fields` are as RESULT_FIELDS, with NaN for null."""
        cluster, *signals, anomaly, unusual = fields
        filling = np.isnan(cluster)
        clusters = np.where(filling, 0, cluster).astype(np.int64).astype(object)
        clusters[filling] = None
        cells = [record.cell for record in records]
        results = map(
            Result,
            [record.ts for record in records],
            cells,
            [record.ue for record in records],
            repeat(self._model),
            clusters.tolist(),
            *np.array(signals, np.float64).round(6).tolist(),
            anomaly.tolist(),
            unusual.tolist(),
        )
        return cells, self._encode(results).split(b"\n")[:-1]


class Frame(msgspec.Struct, gc=False):
    ts: int
    cell: str
    ues: list[str]
    values: bytes  # float32, once decoded
    dtype: str = "float32"


class _Results(msgspec.Struct, gc=False):
    frame: int
    ts: int
    cell: str
    model: str
    ues: list[str]
    fields: msgspec.Raw
    dtype: str
    values: bytes


class Frames:
    """Takes the KPIs to be in the model's order, and so skips their names."""

    def __init__(self, manifest: Manifest) -> None:
        self._model, self._width = manifest.id, len(manifest.kpis)
        self._decode = msgspec.msgpack.Decoder(Frame).decode
        self._encode = msgspec.msgpack.Encoder().encode
        self._fields = msgspec.Raw(self._encode(RESULT_FIELDS))

    def decode(self, payload: bytes) -> Frame:
        frame = self._decode(payload)
        if frame.dtype != "float32":
            frame.values = np.frombuffer(frame.values, "<f8").astype("<f4").tobytes()
        return frame

    def columns(self, frames: list[Frame], baselines: PeerBaselines) -> Columns:
        slots = b"".join([baselines.find_in_cell(frame.cell, frame.ues) for frame in frames])
        ts = np.array([it.ts for it in frames], np.int64).repeat([len(it.ues) for it in frames])
        values = np.frombuffer(b"".join([frame.values for frame in frames]), "<f4")
        return np.frombuffer(slots, np.int64).copy(), ts, values.reshape(len(ts), -1).astype(float)

    def keep(self, frames: list[Frame], kept: np.ndarray) -> list[Frame]:
        parts = np.split(kept, list(accumulate(len(frame.ues) for frame in frames))[:-1])
        for frame, its in zip(frames, parts, strict=True):
            if not its.all():
                frame.ues = list(compress(frame.ues, its.tolist()))
                frame.values = (
                    np.frombuffer(frame.values, "<f4").reshape(len(its), -1)[its].tobytes()
                )
        return [frame for frame in frames if frame.ues]

    def results(self, frames: list[Frame], fields: list[np.ndarray]) -> Messages:
        packed, payloads, end = np.array(fields, "<f4").T.tobytes(), [], 0
        for it in frames:
            start, end = end, end + 4 * len(fields) * len(it.ues)
            about = 1, it.ts, it.cell, self._model, it.ues, self._fields, "float32"
            payloads.append(self._encode(_Results(*about, packed[start:end])))
        return [frame.cell for frame in frames], payloads
