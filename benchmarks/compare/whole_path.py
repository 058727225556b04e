"""A steady feed from srsRAN's UDP reports to results: what bridge, broker and worker each spend."""

import logging
import socket
import time
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.compare.contenders import LONGEST_WARM_UP, Contender
from benchmarks.compare.rig import Broker, Rig, cpu_seconds
from benchmarks.compare.workloads import Workload, model, periods
from ranwatch.simulator.population import STEPS_PER_SECOND
from tests.commands import RANWATCH
from tests.servers.process import Command, free_port

log = logging.getLogger(__name__)

_WARM_UP_STEPS = LONGEST_WARM_UP * STEPS_PER_SECOND

Step = tuple[list[bytes], int]  # one period's datagrams, and the records in them


class Cost(NamedTuple):
    """For each record. Bytes are those of Kafka's compressed batches, as sent and as stored."""

    bridge_us: float
    broker_us: float
    worker_us: float
    input_bytes: float
    result_bytes: float


class _Bridge(Command):
    ready_line = "Listening"


def make_steps(network: Workload, seconds: float) -> list[Step]:
    """A datagram for each cell, laid out as srsRAN 25.04 does."""
    steps, names = [], network.names
    for records in periods(network, seconds + _WARM_UP_STEPS / STEPS_PER_SECOND):
        cells: dict[str, list[dict]] = {}
        for cell, ue, row in zip(records.cell, records.ue, records.values.tolist(), strict=True):
            ids = {"pci": int(cell[1:]), "rnti": int(ue)}
            kpis = dict(zip(names, row, strict=True))
            cells.setdefault(cell, []).append({"ue_container": ids | kpis})
        reports = ({"timestamp": records.ts.item(0) / 1000, "ue_list": it} for it in cells.values())
        steps.append(
            ([msgspec.json.format(msgspec.json.encode(it)) for it in reports], len(records))
        )
    return steps


def measure(rig: Rig, broker: Broker, worker: Contender, steps: list[Step], kpis: int) -> Cost:
    topic, address = rig.new_topic("kpis"), ("127.0.0.1", free_port())
    command = [*RANWATCH, "bridge", "udp://{}:{}".format(*address), "--site=bench"]
    command += [f"--broker={rig.kafka.broker}", f"--topic={topic}", *["--frames"] * worker.frames]
    with (
        _Bridge(rig.folder / topic, command) as bridge,
        rig.running(worker, topic, model(rig, kpis)) as run,
        socket.socket(type=socket.SOCK_DGRAM) as gnb,
    ):

        def send(some: list[Step]) -> None:
            origin = time.monotonic()
            for step, (datagrams, _) in enumerate(some, 1):
                for datagram in datagrams:
                    gnb.sendto(datagram, address)
                time.sleep(max(origin + step / STEPS_PER_SECOND - time.monotonic(), 0))

        def reading() -> tuple[list[int], np.ndarray]:
            """Once the worker has finished with what was sent."""
            ends = None
            while ends != (ends := run.ends()):
                time.sleep(0.1)
            processes = bridge.process, broker.process, *run.processes
            stored = map(broker.stored_bytes, (topic, run.scores))
            return ends, np.array([*(1e6 * cpu_seconds(it) for it in processes), *stored])

        send(steps[:1])
        run.wait_for(1)
        send(steps[1:_WARM_UP_STEPS])
        start, before = reading()
        send(steps[_WARM_UP_STEPS:])
        end, after = reading()
        results = run.results(start, end)
    rig.delete_topics(topic)
    if results != (sent := sum(records for _, records in steps[_WARM_UP_STEPS:])):
        log.warning("%s gave %d results for %d records.", worker.label, results, sent)
    return Cost(*(after - before) / results)
