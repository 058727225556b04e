"""Times every way in but the worker, on a small and a large input, and prints Markdown.

python -m benchmarks.interfaces

`benchmarks.reading` times the bridge and each format.
"""

import gzip
import logging
import os
import subprocess
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from timeit import timeit
from types import SimpleNamespace
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from kafka import KafkaProducer

import ranwatch
from benchmarks.reading import RANWATCH, cost
from ranwatch.bundle.store import demo_bundle
from ranwatch.codecs.json_output import encode_records
from ranwatch.engine.pipeline import Engine
from ranwatch.kafka.sender import Sender
from ranwatch.metrics.exporter import Metrics
from ranwatch.metrics.server import serving
from ranwatch.settings import KafkaSettings, WorkerSettings
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.tools.replay import send_records
from tests.servers.kafka import Kafka
from tests.servers.process import free_port

SIZES = {"small": ("--seconds=18", "--cells=3"), "large": ("--seconds=600", "--cells=9")}
AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


def command(*arguments: object) -> str:
    started = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    cpu, _ = cost(subprocess.Popen([*RANWATCH, *map(str, arguments)], **quiet))
    return f"{time.monotonic() - started:.2f} s, {cpu:.2f} s CPU"


def commands(folder: Path, broker: str) -> None:
    captures = [folder / f"{size}.csv" for size in SIZES]
    made = [command("simulate", "--seed=77", "--out", path, *SIZES[path.stem]) for path in captures]
    rows = [f"{path.read_bytes().count(10) - 1:,} records" for path in captures]
    print(f"| command | {' | '.join(rows)} |\n| --- | --- | --- |")
    print(f"| `simulate` | {' | '.join(made)} |")
    scoring = ("--model", demo_bundle(), "--out", os.devnull)
    for name, arguments in {
        "inspect": (),
        "train": ("--out", folder / "model"),
        "score": scoring,
        "score --report": (folder / "report.html", *scoring),
        "replay --speed 0": ("--broker", broker),
    }.items():
        verb, *flags = name.split()
        times = [command(verb, path, *flags, *arguments) for path in captures]
        print(f"| `{name}` | {' | '.join(times)} |", flush=True)
    print(f"\n`ranwatch --help`: {command('--help')}.\n")


def cpu_seconds(work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def in_process(capture: Path, broker: str) -> None:
    bundle = ranwatch.load_bundle(demo_bundle())
    simulation = Simulation(SimulationSettings(seconds=20, cells=10, ues=20, seed=78))
    messages = [
        m for records in simulation.batches() for m in encode_records(records, simulation.kpis)
    ]
    print("| call | records per CPU-second |\n| --- | --- |")

    def row(name: str, records: int, work) -> None:
        print(f"| {name} | {records / cpu_seconds(work):,.0f} |", flush=True)

    frame = pd.read_csv(capture, dtype={"fault": str})
    for part, which in ((frame[:2000], ", the first call"), (frame[:2000], ""), (frame, "")):
        name = f"`score` on {len(part):,} rows of pandas{which}"
        row(name, len(part), partial(ranwatch.score, part, bundle))
    for size in (1, 20, 200, 4000):
        batches = [messages[at : at + size] for at in range(0, len(messages), size)][:3000]
        fed = map(ranwatch.Detector(bundle).feed, batches)
        row(f"`Detector.feed`, {size:,} at a time", sum(map(len, batches)), partial(deque, fed, 0))

    kafka = KafkaSettings(broker=broker)
    ours, theirs = Sender(kafka), KafkaProducer(bootstrap_servers=broker, linger_ms=5)
    read = ranwatch.read_capture(capture)
    replayed = send_records(ours, kafka.topic, read.batches(), read.kpis)
    row("`replay`, once it has read its capture", read.records, partial(sum, replayed))
    keys = [b"c1"] * len(messages)
    row(
        "Sending with librdkafka",
        len(keys),
        lambda: (ours.send(kafka.topic, keys, messages), ours.flush()),
    )
    sends = (theirs.send(kafka.topic, message, b"c1") for message in messages[:30_000])
    row("Sending with kafka-python", 30_000, lambda: (all(sends), theirs.flush()))
    theirs.close()


def scraping(cells: int) -> None:
    bundle = ranwatch.load_bundle(demo_bundle())
    metrics = Metrics("ranwatch", worst_ues=5)
    metrics.show_model(bundle.manifest, refused=False)
    engine, meter = Engine(bundle), metrics.new_meter()
    for records in Simulation(SimulationSettings(seconds=1, cells=cells)).batches():
        meter.add(engine, engine.process(records))
    seen = dict.fromkeys(engine.tracker.cells.by_name, 0.0)
    metrics.cells = meter.gauges(engine, seen, np.zeros(cells))
    port, probes = free_port(), SimpleNamespace(is_healthy=bool, is_ready=bool)
    request = Request(f"http://127.0.0.1:{port}/metrics", headers=AS_PROMETHEUS)
    batches = iter(list(Simulation(SimulationSettings(seconds=30, cells=25)).batches(200)))
    process = Engine(bundle).process

    def scrape() -> bytes:
        return urlopen(request).read()

    def batch_ms() -> float:
        time.sleep(0.02)
        return 1000 * timeit(partial(process, next(batches)), number=1)

    with serving(metrics, probes, WorkerSettings(metrics_port=port)), ThreadPoolExecutor() as pool:
        lines, seconds = gzip.decompress(scrape()).count(10), cpu_seconds(scrape)
        usual, slowed = max(batch_ms() for _ in range(50)), []
        scrapes = pool.submit(lambda: [scrape() for _ in range(3)])
        while not scrapes.done():
            slowed.append(batch_ms())
    print(
        f"\nA scrape at {cells:,} cells: {lines:,} lines, {seconds:.2f} s CPU. Meanwhile the "
        f"engine's longest time for 200 records goes from {usual:.1f} to {max(slowed):.1f} ms."
    )


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch, Kafka(Path(scratch, "kafka")) as server:
        commands(Path(scratch), server.address)
        in_process(Path(scratch, "large.csv"), server.address)
    scraping(100)
    scraping(1000)
