"""What each stage of the worker costs, with no Kafka: `python -m benchmarks.stages`."""

import time
from collections import Counter
from collections.abc import Callable

from benchmarks.compare.sections import table
from benchmarks.compare.workloads import Network
from benchmarks.peers.job import calm_collector
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.codecs.results import encode_records, encoder, results
from ranwatch.codecs.wire import Decoder
from ranwatch.engine.pipeline import Engine
from ranwatch.kafka.batches import BATCH
from ranwatch.metrics.exporter import Metrics

NETWORK = Network(200)
REPEATS = 5


def microseconds(payloads: list[bytes], size: int) -> dict[str, float]:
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
    engine = Engine(bundle)
    engine.tracker.push = timed("series, clocks and windows", engine.tracker.push)
    bundle.scorer.run = timed("the ONNX graph", bundle.scorer.run)
    engine.detection.process = timed("baselines and the score", engine.detection.process)
    engine.incidents.update = timed("incidents", engine.incidents.update)
    decode = timed("decoding", Decoder(bundle.manifest.kpis).decode)
    encode = timed("encoding", lambda *made: list(map(encoder.encode, results(*made))))
    count = timed("metrics", Metrics("", worst_ues=0).new_meter().add)
    for start in range(0, len(payloads), size):
        records = decode(payloads[start : start + size]).records
        outcome = engine.process(records)
        encode(records, outcome, bundle.manifest.id)
        count(engine, records, outcome)
    return {stage: 1e6 * seconds / len(payloads) for stage, seconds in spent.items()}


if __name__ == "__main__":
    batches = NETWORK.batches(seconds=30)
    payloads = [line for records in batches for line in encode_records(records, NETWORK.names)]
    calm_collector()
    sizes = BATCH, NETWORK.ues
    best = [
        min((microseconds(payloads, size) for _ in range(REPEATS)), key=lambda r: sum(r.values()))
        for size in sizes
    ]
    best = [run | {"all": sum(run.values())} for run in best]
    rows = [[stage, *(f"{run[stage]:.2f}" for run in best)] for stage in best[0]]
    print(table("Microseconds a record", ["stage", *(f"in batches of {n:,}" for n in sizes)], rows))
