"""Checks that a contender's results are those of `ranwatch score`."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from benchmarks.compare.contenders import Contender
from benchmarks.compare.rig import Rig
from benchmarks.compare.workloads import Backlog, Workload, ranwatch
from ranwatch.events import Result
from ranwatch.kafka.reader import read_topic
from tests.frames import unpacked
from tests.servers.process import eventually

TOLERANCE = 1e-3  # absolute up to 1, and relative above
_NUMBERS = ("cluster_confidence", "energy", "reconstruction_error", "ae_error", "score")
_decoder = msgspec.json.Decoder(Result)


@dataclass(frozen=True)
class Reference:
    backlogs: dict[bool, Backlog]  # as frames, or not
    results: list[Result]


def make_reference(rig: Rig, ues: int) -> Reference:
    """Ten seconds that hold a fault, a gap and repeated records, and their offline results."""
    backlogs = {frames: Backlog(rig, Workload(ues), frames) for frames in (False, True)}
    backlog = backlogs[False]
    batches = []
    for records in backlog.network.batches(seconds=10):
        millisecond = records.ts % 10_000
        copies = np.where((millisecond >= 2000) & (millisecond < 2500), 0, 1 + (millisecond == 900))
        batches.append(records[np.repeat(np.arange(len(records)), copies)])
        for each in backlogs.values():
            each.send(batches[-1])
    capture = backlog.network.write(rig.folder / "reference.jsonl", batches)
    scored = rig.folder / "reference-results.jsonl"
    ranwatch("score", capture, "--model", backlog.model, "--out", scored)
    return Reference(backlogs, _decoder.decode_lines(scored.read_bytes()))


def streamed(rig: Rig, contender: Contender, reference: Reference) -> list[Result]:
    backlog, expected = reference.backlogs[contender.frames], len(reference.results)
    with rig.running(contender, backlog.topic, backlog.model, contender.low_latency) as run:
        run.wait_for(backlog.messages if contender.frames else expected)
        eventually(lambda: run.results(None, run.ends()) >= expected, what="all results")
        batches = read_topic(rig.kafka, run.scores)
        return results_in(message.value() for batch in batches for message in batch)


def results_in(payloads: Iterable[bytes]) -> list[Result]:
    return [Result(**result) for payload in payloads for result in unpacked(payload)]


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
