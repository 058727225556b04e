"""What each stage of the worker costs, with no Kafka: `python -m benchmarks.stages`."""

import time
from collections import Counter
from collections.abc import Callable

from benchmarks.compare.page import table
from benchmarks.compare.workloads import Workload, periods
from benchmarks.peers.job import reduce_garbage_collection
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.codecs.frame_output import record_encoder, result_frames
from ranwatch.codecs.json_output import result_messages
from ranwatch.codecs.wire import Decoder
from ranwatch.engine.pipeline import Engine
from ranwatch.metrics.exporter import Metrics

REPEATS = 3
_LARGE_BATCH = 4000  # records


def microseconds(batches: list[list[bytes]], frames: bool) -> dict[str, float]:
    """For each record, by this thread's CPU clock."""
    spent: Counter[str] = Counter()

    def timed(stage: str, work: Callable) -> Callable:
        def run(*arguments):
            start = time.thread_time()
            answer = work(*arguments)
            spent[stage] += time.thread_time() - start
            return answer

        return run

    bundle = load_bundle(demo_bundle())
    engine, count = Engine(bundle), 0
    bundle.scorer.run = timed("the ONNX graph", bundle.scorer.run)
    engine.detection.process = timed("baselines and the score", engine.detection.process)
    process = timed("series, windows and incidents", engine.receive)
    decode = timed("decoding", Decoder(bundle.manifest.kpis).decode)
    encode = timed("encoding", result_frames if frames else result_messages)
    add = timed("metrics", Metrics("", worst_ues=0).new_meter().add)
    for payloads in batches:
        received = process(decode(payloads).records)
        records, outcome = received.records, received.outcome
        encode(records, outcome, bundle.manifest.id)
        add(engine, outcome)
        count += len(records)
    inner = spent["the ONNX graph"] + spent["baselines and the score"]
    spent["series, windows and incidents"] -= inner
    spent["all"] = spent.total()
    return {stage: 1e6 * seconds / count for stage, seconds in spent.items()}


def graph_alone(network: Workload) -> float:
    """Records per CPU-second, on windows that are ready. No program with this model does more."""
    bundle = load_bundle(demo_bundle())
    records = next(network.batches(seconds=_LARGE_BATCH / network.ues))[:_LARGE_BATCH]
    windows = Engine(bundle).process(records).tracked.windows
    start, count = time.thread_time(), 0
    while (spent := time.thread_time() - start) < 0.5:
        bundle.scorer.run(windows)
        count += len(windows)
    return count / spent


def report(network: Workload, seconds: float) -> str:
    steps, heads, runs = list(periods(network, 3 * seconds)), [], []
    reduce_garbage_collection()
    for frames in (True, False):
        encode = record_encoder(network.names, frames)
        sent = [encode(records)[1] for records in steps]
        for size in (max(_LARGE_BATCH // network.ues, 1), 1):
            starts = range(0, len(sent), size)
            batches = [[it for step in sent[at : at + size] for it in step] for at in starts]
            repeats = [microseconds(batches, frames) for _ in range(REPEATS)]
            runs.append(min(repeats, key=lambda run: run["all"]))
            heads.append(f"{'frames' if frames else 'JSON'}, {size * network.ues:,} at a time")
    rows = [[stage, *(f"{run[stage]:.2f}" for run in runs)] for stage in runs[0]]
    return table("Microseconds for each record", ["stage", *heads], rows)


if __name__ == "__main__":
    print(report(Workload(200), seconds=5))
