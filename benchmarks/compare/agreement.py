"""Checks that a contender's results are those of `ranwatch score`."""

from dataclasses import dataclass

import msgspec
import numpy as np

from benchmarks.compare.contenders import Contender
from benchmarks.compare.rig import Rig
from benchmarks.compare.workloads import Backlog, Network, ranwatch
from ranwatch.events import Result
from ranwatch.kafka.reader import read_topic

TOLERANCE = 1e-3  # absolute up to 1, and relative above
_NUMBERS = ("cluster_confidence", "energy", "reconstruction_error", "ae_error", "score")
_decoder = msgspec.json.Decoder(Result)


@dataclass(frozen=True)
class Reference:
    backlog: Backlog
    results: list[Result]


def make_reference(rig: Rig, ues: int) -> Reference:
    """Ten seconds that hold a fault, a gap and repeated records, and their offline results."""
    backlog = Backlog(rig, Network(ues))
    batches = []
    for records in backlog.network.batches(seconds=10):
        millisecond = records.ts % 10_000
        copies = np.where((millisecond >= 2000) & (millisecond < 2500), 0, 1 + (millisecond == 900))
        batches.append(records[np.repeat(np.arange(len(records)), copies)])
        backlog.send(batches[-1])
    capture = backlog.network.write(rig.folder / "reference.jsonl", batches)
    scored = rig.folder / "reference-results.jsonl"
    ranwatch("score", capture, "--model", backlog.model, "--out", scored)
    return Reference(backlog, _decoder.decode_lines(scored.read_bytes()))


def streamed(rig: Rig, contender: Contender, reference: Reference) -> list[Result]:
    backlog = reference.backlog
    with rig.running(contender, backlog.topic, backlog.model, contender.low_latency) as run:
        run.wait_for(len(reference.results))
        batches = read_topic(rig.kafka, run.scores)
        return [_decoder.decode(message.value()) for batch in batches for message in batch]


def difference(results: list[Result], expected: list[Result]) -> float:
    """The largest, in the terms of TOLERANCE. It is infinite if more than rounding differs."""
    (labels, numbers), (expected_labels, expected_numbers) = _split(results), _split(expected)
    if labels != expected_labels or (np.isnan(numbers) != np.isnan(expected_numbers)).any():
        return np.inf
    return np.nanmax(abs(numbers - expected_numbers) / np.maximum(abs(expected_numbers), 1))


def _split(results: list[Result]) -> tuple[list[tuple], np.ndarray]:
    results = sorted(results, key=lambda result: (result.cell, result.ue, result.ts))
    labels = [(r.cell, r.ue, r.ts, r.model, r.cluster, r.anomaly, r.unusual) for r in results]
    return labels, np.array([[getattr(r, name) for name in _NUMBERS] for r in results], float)
