"""Arrays out to JSON: results, and native records."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import msgspec
import numpy as np

from ranwatch.codecs.typed import kpi_struct
from ranwatch.engine.pipeline import Outcome
from ranwatch.engine.scorer import NO_CLUSTER
from ranwatch.events import Result
from ranwatch.records import Records

encoder = msgspec.json.Encoder()
_MILLION = 1e6  # six decimals: float32 holds little more, and the rest would only fill the wire


def results(records: Records, outcome: Outcome, model: str) -> Iterator[Result]:
    """One for each accepted record. A NaN among them stands for null, and is encoded so."""
    scores, accepted = outcome.scores, outcome.tracked.accepted
    if len(accepted) < len(records):
        records = records[accepted]
    signals = (scores.cluster_confidence, scores.energy, scores.reconstruction_error)
    millionths = np.array((*signals, scores.ae_error, scores.score), np.float64) * _MILLION
    # The score is rounded down, so that it never reaches 1 without being an anomaly.
    millionths[-1] = np.floor(millionths[-1])
    clusters = scores.cluster.tolist()
    return map(
        Result,
        records.ts.tolist(),
        records.cell,
        records.ue,
        repeat(model),
        map({NO_CLUSTER: None}.get, clusters, clusters) if NO_CLUSTER in clusters else clusters,
        *(np.rint(millionths) / _MILLION).tolist(),
        (scores.score >= 1).tolist(),
        scores.unusual.tolist(),
    )


class _Native(msgspec.Struct, gc=False, omit_defaults=True):
    ts: int
    cell: str
    ue: str | None = None
    kpis: msgspec.Struct | None = None


def encode_records(records: Records, kpis: Sequence[str]) -> list[bytes]:
    """Native records, with null for each missing value."""
    values: list[msgspec.Struct | None] = [None] * len(records)
    if kpis:
        values = list(map(kpi_struct(tuple(kpis)), *records.values.T.tolist()))
    for row in np.flatnonzero(records.heartbeat).tolist():
        values[row] = None
    native = map(_Native, records.ts.tolist(), records.cell, records.ue, values)
    return list(map(encoder.encode, native))
