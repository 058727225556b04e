"""The console's cost and page times in a large network: `python -m benchmarks.console`.

A store is filled with past incidents and a full history of each cell. Then the real command runs on
Apache Kafka, while every cell sends a summary each second and a client asks for each page.
"""

import argparse
import os
import random
import statistics
import tempfile
import threading
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import get_args
from urllib.request import urlopen

import msgspec

from ranwatch.actions import acknowledge
from ranwatch.console import history, store
from ranwatch.console.ingest import Ingest
from ranwatch.events import Blame, Cause, KpiSummary, Severity
from ranwatch.kafka.action_log import write_actions
from ranwatch.simulator import KPIS
from tests.console.building import START, ConsoleProcess, entries, excerpt, incident, summary
from tests.servers.kafka import Kafka
from tests.servers.process import eventually
from tests.worker.rig import Rig

BLAMED = [Blame(name, 1.0, 20.0) for name in ("sinr", "cqi", "bler")]
MONTH_SECONDS = 29 * 86_400
OPEN, OPEN_OF_UES, ACTIONS = 300, 2000, 1000


def summaries(second, cells, chance):
    """With the simulator's KPIs."""
    kpis = {name: KpiSummary(round(chance.gauss(20, 1), 4), 20.1, 15.1, 25.1) for name in KPIS}
    for cell in range(cells):
        yield summary(second, f"cell-{cell}", score=chance.random(), kpis=kpis)


def incidents(number, cells, chance):
    """Half are of cells, and each of those has one of a UE. The newest are open."""
    drawn = excerpt([f"ue-{ue}" for ue in range(8)], kpis=3, points=60)
    for n in range(number):
        left = number - n
        is_open = left <= 2 * (OPEN_OF_UES if n % 2 else OPEN)
        seconds_ago = 60 + (chance.randrange(200) if is_open else MONTH_SECONDS * left // number)
        yield incident(
            f"i{n}",
            "open" if is_open else "close",
            START - 1000 * seconds_ago,
            cell=f"cell-{n // 2 % cells}",
            ue=f"ue-{n}" if n % 2 else None,
            parent=f"i{n - 1}" if n % 2 else None,
            cause=chance.choice(get_args(Cause)),
            severity=chance.choice(get_args(Severity)),
            kpis=BLAMED,
            excerpt=drawn,
        )


def fill(path, cells, chance):
    """Writes each slot of every ring, as a week of running would."""
    seconds = {
        -slot * ring.step_ms // 1000 for ring in history.rings(1000) for slot in range(ring.slots)
    }
    with store.owning(path), closing(store.connect(path)) as database:
        ingest = Ingest(database)
        for second in sorted(seconds):
            ingest.add("cells", entries(summaries(second, cells, chance)))
        with database:
            database.execute("DELETE FROM positions")  # these did not come from the topic


def used(process):
    """Its CPU seconds, the bytes that it has written, and its memory in bytes."""
    folder = Path("/proc", str(process.pid))
    fields = (folder / "stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    written = int((folder / "io").read_text().split()[3])
    return cpu, written, int(fields[21]) * os.sysconf("SC_PAGE_SIZE")


def feed(rig, cells, chance, stop):
    """Two hundred cells at a time, all of them each second."""
    began = time.monotonic()
    for second in count(1):
        made = summaries(second, cells, chance)
        for sent in range(0, cells, 200):
            if stop.wait(began + second - 1 + sent / cells - time.monotonic()):
                return
            send(rig, rig.kafka.cells_topic, islice(made, 200))


def send(rig, topic, events):
    for event in events:
        rig.sender.send(topic, [event.cell], [msgspec.json.encode(event)])


def pages(number):
    last = (number - 2) // 2 * 2
    return {
        "The network": "/",
        "The network, with every cell listed": "/?all=1",
        "An open incident": f"/incidents/i{last}",
        "A closed incident": f"/incidents/i{last // 4 * 2}",
        "A cell, 10 minutes": "/cells/cell-0",
        "A cell, 7 days": "/cells/cell-0?span=7d",
        "The newest incidents": "/incidents",
        "A search by cause and severity": "/incidents?cause=coverage&severity=minor",
        "A search that matches nothing": "/incidents?cell=none&of=all",
        "The actions": "/actions",
    }


def timed(address):
    began = time.perf_counter()
    with urlopen(address) as answer:
        answer.read()
    return 1000 * (time.perf_counter() - began)


def measure(rig, process, options):
    def wait_until_live():
        eventually(lambda: 'class="live"' in process.client.request("/actions").html, 600)

    wait_until_live()
    print(f"Reading the incidents, and catching up: {used(process.process)[0]:.1f} CPU-seconds")
    time.sleep(3)
    before = used(process.process)
    time.sleep(options.seconds)
    after = used(process.process)
    cpu, written = ((after[n] - before[n]) / options.seconds for n in (0, 1))
    print(
        f"Following {options.cells:,} summaries a second: {cpu:.1%} of a core, "
        f"{written / 1e6:.1f} MB/s written, {after[2] / 1e6:.0f} MB of memory"
    )
    size = sum(file.stat().st_size for file in process.folder.glob("store.sqlite*"))
    print(f"The store: {size / 1e6:.0f} MB\n\n| page | median ms | slowest ms | CPU ms |")
    print("| --- | --: | --: | --: |")
    for name, path in pages(options.incidents).items():
        before = used(process.process)[0]
        times = [timed(process.client.address + path) for _ in range(options.requests)]
        cpu = 1000 * (used(process.process)[0] - before) / options.requests
        print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} | {cpu:.0f} |")
    print(f"\nAll of /api/incidents: {timed(process.client.address + '/api/incidents'):.0f} ms")
    wait_until_live()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=60, help="of measuring the ingest")
    parser.add_argument("--requests", type=int, default=30, help="of each page")
    options, chance, stop = parser.parse_args(), random.Random(0), threading.Event()
    with (
        tempfile.TemporaryDirectory(prefix="ranwatch-") as scratch,
        Kafka(Path(scratch, "kafka")) as kafka,
        Rig(kafka.address, Path(scratch), partitions=6) as rig,
    ):
        process = ConsoleProcess(rig.folder / "console", rig.kafka)
        fill(process.folder / "store.sqlite", options.cells, chance)
        send(rig, rig.kafka.incidents_topic, incidents(options.incidents, options.cells, chance))
        rig.sender.flush()
        taken = range(max(options.incidents - ACTIONS, 0), options.incidents)
        write_actions(rig.kafka, [acknowledge(incident(f"i{n}")) for n in taken])
        feeder = threading.Thread(target=feed, args=(rig, options.cells, chance, stop))
        with process:
            feeder.start()
            try:
                measure(rig, process, options)
            finally:
                stop.set()
                feeder.join()


if __name__ == "__main__":
    main()
