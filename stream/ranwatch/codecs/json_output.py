"""Arrays out to JSON: results, cell summaries and native records."""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.codecs.conversion import ConvertedTable, arrival_order
from ranwatch.codecs.native_parser import kpi_struct
from ranwatch.engine.models.scorer import NO_CLUSTER
from ranwatch.engine.pipeline import Outcome, Summaries
from ranwatch.events import CellSummary, KpiSummary, Result
from ranwatch.records import Records

Messages = tuple[list[str], list[bytes]]  # the cell of each, which is its key; and its value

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


def result_messages(
    records: Records, outcome: Outcome, model: str, wanted: np.ndarray | None = None
) -> Messages:
    """The results that `wanted` marks, or all."""
    accepted, made = outcome.tracked.accepted, results(records, outcome, model)
    if wanted is not None:
        made, accepted = compress(made, wanted.tolist()), accepted[wanted]
    cells = records.cell
    if len(accepted) < len(records):
        cells = list(map(cells.__getitem__, accepted.tolist()))
    return cells, encoder.encode_lines(made).split(b"\n")[:-1]  # quicker than one at a time


def summaries(found: Summaries, manifest: Manifest) -> Iterator[CellSummary]:
    """One summary for each cell and interval. A NaN stands for null."""
    if not found.cells:
        return iter(())
    headers = found.headers
    ranges = map(KpiSummary, *_rounded(found.values).reshape(-1, 4).T.tolist())
    return map(
        CellSummary,
        headers["ts"].tolist(),
        [name for _, name in found.cells],
        headers["ms"].tolist(),
        headers["ues"].tolist(),
        _rounded(headers["expected_ues"]).tolist(),
        (np.floor(headers["score"] * _MILLION) / _MILLION).tolist(),
        headers["learning"].tolist(),
        repeat(manifest.id),
        (dict(zip(manifest.kpis, ranges, strict=False)) for _ in found.cells),
    )


def _rounded(values: np.ndarray) -> np.ndarray:
    """To six significant figures, or to a whole number if that has more."""
    with np.errstate(divide="ignore"):
        scale = 10.0 ** np.clip(5 - np.floor(np.log10(np.abs(values))), 0, 22)
    return np.rint(values * scale) / scale + 0.0


class NativeRecord(msgspec.Struct, gc=False, omit_defaults=True):
    """A record in ranwatch's own JSON format. With neither `ue` nor `kpis`, it is a heartbeat."""

    ts: int  # epoch milliseconds
    cell: str
    ue: str | None = None
    kpis: Any = None


def encode_records(records: Records, kpis: Sequence[str]) -> list[bytes]:
    """Native records, with null for each missing value."""
    values: list[Any] = [None] * len(records)
    try:
        if kpis:
            values = list(map(kpi_struct(tuple(kpis)), *records.values.T.tolist()))
    except ValueError:  # a name that needs an escape in JSON cannot be a field
        values = _by_name(records, kpis)
    return list(map(encoder.encode, _native(records, values)))


def as_sent(tables: list[ConvertedTable]) -> list[NativeRecord]:
    """The usable records in order of arrival, each with only the KPIs that its message had."""
    found: list[NativeRecord] = []
    for table in tables:
        values = _by_name(table.records, table.kpis)
        for row, column in np.argwhere(table.absent).tolist():
            del values[row][table.kpis[column]]
        found += _native(table.records, values)
    return [found[row] for row in arrival_order(tables)[0].tolist()]


def _by_name(records: Records, kpis: Sequence[str]) -> list[dict[str, float]]:
    return [dict(zip(kpis, row, strict=True)) for row in records.values.tolist()]


def _native(records: Records, values: list[Any]) -> Iterator[NativeRecord]:
    for row in np.flatnonzero(records.heartbeat).tolist():
        values[row] = None
    return map(NativeRecord, records.ts.tolist(), records.cell, records.ue, values)
