"""A worker's memory and recovery time over long runs, on Apache Kafka. Linux only.

python -m benchmarks.endurance backlog | churn | flood | soak
"""

import os
import re
import resource
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from statistics import median

from ranwatch.records import Records
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.simulator.population import PERIOD_MS
from ranwatch.tools.replay import laps, paced, send_records
from tests.servers.kafka import Kafka
from tests.worker.rig import Rig, WorkerProcess

CAP_BYTES = 2**30  # of private writable memory, thread stacks included
STEPS = 10


def network() -> Iterator[Records]:
    """Up to 200 UEs in 10 cells, for ever."""
    batches = list(Simulation(SimulationSettings(seconds=40, cells=10, ues=20)).batches())
    return laps(lambda: batches, PERIOD_MS)


def send(rig: Rig, batches: Iterable[Records], count: int) -> int:
    sent = 0
    for size in send_records(rig.sender, rig.kafka.topic, batches, KPIS):
        if (sent := sent + size) >= count:
            break
    rig.sender.flush()
    return sent


def start(rig: Rig) -> WorkerProcess:
    worker = rig.worker(commit_seconds=5, session_seconds=18, cell_timeout_seconds=60)
    resource.prlimit(worker.process.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    return worker


def footprint(worker: WorkerProcess) -> str:
    assert worker.process.poll() is None, worker.said
    folder = Path(f"/proc/{worker.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return (
        f"{int(status['VmRSS']) // 1024} MiB resident (peak {int(status['VmHWM']) // 1024}), "
        f"{status['Threads']} threads, {len(list((folder / 'fd').iterdir()))} files"
    )


def cpu_seconds(worker: WorkerProcess) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def drain(rig: Rig, records: int, steps: int = STEPS) -> float:
    """Returns the CPU seconds that it took, start-up aside."""
    worker = start(rig)
    before = cpu_seconds(worker)
    for step in range(1, steps + 1):
        while (done := worker.total("records_total")) < records * step / steps:
            time.sleep(1)
        print(f"{done:12,.0f} records: {footprint(worker)}", flush=True)
    spent = cpu_seconds(worker) - before
    worker.stop()
    return spent


def recovery(rig: Rig) -> None:
    """From a new worker's joining of the group until it has restored every partition."""
    seconds = []
    for _ in range(3):
        worker = start(rig).ready()
        began, restored = (
            datetime.fromisoformat(line[:23]) for line in worker.said.splitlines()[:2]
        )
        seconds.append((restored - began).total_seconds())
        worker.stop()
    series = re.findall(r"resumed (\d+) series", worker.said)[0]
    print(f"Restored {series} series in {median(seconds):.2f} s, after {sum(rig.ends()):,} records")


def backlog(rig: Rig) -> None:
    batches = network()
    for count, steps in ((100_000, 1), (10_000_000, STEPS)):
        drain(rig, send(rig, batches, count), steps)
        recovery(rig)


def churn(rig: Rig) -> None:
    """Each UE makes three reports, and is never heard again."""

    def renamed(records: Records) -> Records:
        lives = (records.ts // int(3 * PERIOD_MS)).tolist()
        ues = [f"{ue}-{life}" for ue, life in zip(records.ue, lives, strict=True)]
        return replace(records, ue=ues)

    drain(rig, send(rig, map(renamed, network()), 3_000_000))
    recovery(rig)


def flood(rig: Rig) -> None:
    """What a bad message costs beside a good one."""
    batches, count = network(), 300_000

    def among_bad() -> Iterator[Records]:
        for records in batches:
            rig.sender.send(rig.kafka.topic, records.cell, [b'{"ts": oops'] * len(records))
            yield records

    for name, feed in (("alone", batches), ("with one bad message for each", among_bad())):
        sent = send(rig, feed, count)
        print(f"Good records {name}: {sent / drain(rig, sent, 1):,.0f} a CPU-second")


def soak(rig: Rig, minutes: int = 20) -> None:
    """The simulator at its own pace, with faults, UEs that come and go, scrapes and bad input."""
    worker = start(rig)
    simulation = Simulation(SimulationSettings(seconds=60 * minutes + 1, cells=6))
    began, second = time.monotonic(), 0
    for _ in send_records(rig.sender, rig.kafka.topic, paced(simulation.batches(), 1), KPIS):
        if time.monotonic() - began > second + 1:
            second += 1
            rig.sender.send(rig.kafka.topic, ["bad"], [b"{"])
            done = worker.total("records_total")
            if second % (60 * minutes // STEPS) == 0:
                print(
                    f"{second // 60:3} min, {done:10,.0f} records: {footprint(worker)}", flush=True
                )
    rig.drained()
    print(f"{worker.total('records_total'):,.0f} of {simulation.records:,} records were scored")


def main() -> None:
    runs = {run.__name__: run for run in (backlog, churn, flood, soak)}
    parser = ArgumentParser(prog="python -m benchmarks.endurance")
    parser.add_argument("runs", nargs="+", choices=runs)
    names = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder, "kafka")) as kafka:
        for name in names:
            print(f"== {name}", flush=True)
            with Rig(kafka.address, Path(folder, name), partitions=6) as rig:
                runs[name](rig)


if __name__ == "__main__":
    main()
