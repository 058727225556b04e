"""The time from a record's send to its result's arrival, both on this process's clock."""

import gc
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.compare.contenders import Contender
from benchmarks.compare.rig import PARTITIONS, Rig
from benchmarks.compare.workloads import Network, model
from ranwatch.codecs.results import encode_records
from ranwatch.engine import groups
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.sender import Sender
from ranwatch.simulator import KPIS
from ranwatch.simulator.population import PERIOD_MS, START_TS, STEPS_PER_SECOND

Step = tuple[list[str], list[bytes]]  # the keys and values of one period's records

_WARM_UP_STEPS = STEPS_PER_SECOND
_GRACE_SECONDS = 1  # a contender that is this far behind at the end is saturated
_SLOWEST_PACE = 1.05  # of the schedule: past it, the machine could not offer the load


class _Stamp(msgspec.Struct, gc=False):
    ts: int


@dataclass(frozen=True)
class Trial:
    milliseconds: np.ndarray  # (results,)
    per_second: float  # records sent
    cpu_share: float  # of one core
    idle_share: float | None
    saturated: bool


def make_steps(network: Network, seconds: float) -> list[Step]:
    """Encoded beforehand, so that the sender takes little of the machine."""
    steps = []
    for records in network.batches(seconds + _WARM_UP_STEPS / STEPS_PER_SECOND):
        payloads = encode_records(records, network.names)
        starts = np.flatnonzero(groups.firsts(records.ts)).tolist()
        for rows in map(slice, starts, [*starts[1:], None]):
            steps.append((records.cell[rows], payloads[rows]))
    return steps


def trial(rig: Rig, contender: Contender, steps: list[Step], idle_seconds: float = 0) -> Trial:
    """Every UE reports at the same instant of each period. Then nothing is sent, if asked."""
    topic, sender = rig.new_topic("kpis"), Sender(rig.kafka)
    config = client_config(rig.kafka) | {"group.id": "bench", "enable.auto.commit": False}
    with (
        rig.running(contender, topic, model(rig, len(KPIS)), contender.low_latency) as run,
        closing(Consumer(config | {"fetch.queue.backoff.ms": 1})) as consumer,
    ):
        sender.send(topic, *steps[0])
        run.wait_for(len(steps[0][0]))
        consumer.assign(
            [TopicPartition(run.scores, n, OFFSET_BEGINNING) for n in range(PARTITIONS)]
        )
        listener = _Listener(consumer, expected=sum(len(keys) for keys, _ in steps))
        listener.listen(time.monotonic() + 1)

        sent = np.zeros(len(steps))
        gc.disable()
        origin = time.monotonic()
        for step in range(1, len(steps)):
            listener.listen(origin + step / STEPS_PER_SECOND)
            if step == _WARM_UP_STEPS:
                [cpu_before] = run.cpu_seconds()
            sent[step] = time.monotonic()
            sender.send(topic, *steps[step])
        elapsed = time.monotonic() - sent[_WARM_UP_STEPS]
        cpu_share = (run.cpu_seconds()[0] - cpu_before) / elapsed
        listener.listen(time.monotonic() + _GRACE_SECONDS)
        gc.enable()
        run.results()  # raises if the contender has died

        scheduled = (len(steps) - _WARM_UP_STEPS) / STEPS_PER_SECOND
        saturated = listener.expected > 0 or elapsed > _SLOWEST_PACE * scheduled
        idle_share = None
        if idle_seconds and not saturated:
            time.sleep(1)
            [cpu_before] = run.cpu_seconds()
            time.sleep(idle_seconds)
            idle_share = (run.cpu_seconds()[0] - cpu_before) / idle_seconds
    rig.delete_topics(topic)

    step, arrived = listener.arrivals()
    milliseconds = 1000 * (arrived - sent[step])[step >= _WARM_UP_STEPS]
    records = sum(len(keys) for keys, _ in steps[_WARM_UP_STEPS:])
    return Trial(milliseconds, records / elapsed, cpu_share, idle_share, saturated)


class _Listener:
    def __init__(self, consumer: Consumer, expected: int) -> None:
        self.expected = expected  # results still to come
        self._consumer = consumer
        self._times: list[float] = []
        self._batches: list[list[bytes]] = []

    def listen(self, until: float) -> None:
        """Takes what has arrived, even if `until` has passed."""
        while self.expected > 0:
            first = self._consumer.poll(max(until - time.monotonic(), 0))
            if first is not None:
                messages = [first, *self._consumer.consume(10_000, 0)]
                self._times.append(time.monotonic())
                self._batches.append(list(map(Message.value, messages)))
                self.expected -= len(messages)
            if time.monotonic() >= until:
                break

    def arrivals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each result's step, and when it came."""
        decode = msgspec.json.Decoder(_Stamp).decode
        ts = np.array([decode(payload).ts for batch in self._batches for payload in batch])
        return (ts - START_TS) // PERIOD_MS, np.repeat(self._times, list(map(len, self._batches)))


def plot(curves: dict[Contender, list[Trial]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, percentile in zip(panels, (50, 99), strict=True):
        for contender, trials in curves.items():
            loads = [point.per_second for point in trials]
            delays = [np.percentile(point.milliseconds, percentile) for point in trials]
            axes.loglog(loads, delays, "o-", markersize=4, label=contender.label)
        axes.axhline(PERIOD_MS, color="grey", linestyle=":", label="One reporting period")
        axes.set(title=f"p{percentile}", xlabel="Records a second, up to the last load sustained")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(EngFormatter(sep=""))
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Send to result, ms")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
