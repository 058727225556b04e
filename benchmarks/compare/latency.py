"""The time from a record's send to its result's arrival, both on this process's clock."""

import gc
import time
from contextlib import closing
from dataclasses import dataclass

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.compare.contenders import LONGEST_WARM_UP, Contender
from benchmarks.compare.rig import PARTITIONS, Rig
from benchmarks.compare.workloads import Workload, model, periods
from ranwatch.codecs.frame_output import record_encoder
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.sender import Sender
from ranwatch.simulator import KPIS
from ranwatch.simulator.population import PERIOD_MS, START_TS, STEPS_PER_SECOND

Step = tuple[list[str], list[bytes]]  # the keys and values of one period's messages

_GRACE_SECONDS = 1  # a contender that is this far behind at the end is saturated
_SLOWEST_PACE = 1.05  # of the schedule: past it, the machine could not offer the load


class _Stamp(msgspec.Struct, gc=False):
    ts: int
    ues: list[msgspec.Raw] | None = None


@dataclass(frozen=True)
class Latencies:
    milliseconds: np.ndarray  # (results,)
    cpu_share: float  # of one core
    saturated: bool


def make_steps(network: Workload, seconds: float) -> dict[bool, list[Step]]:
    """As frames and not. Encoded beforehand, so that the sender takes little of the machine."""
    steps = list(periods(network, seconds + LONGEST_WARM_UP))
    return {it: list(map(record_encoder(network.names, it), steps)) for it in (False, True)}


def trial(rig: Rig, contender: Contender, steps: list[Step]) -> Latencies:
    """Every UE reports at the same instant of each period."""
    warm_up = contender.warm_up_seconds * STEPS_PER_SECOND
    skipped = LONGEST_WARM_UP * STEPS_PER_SECOND - warm_up  # all are measured on the same steps
    steps = steps[skipped:]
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
        listener.listen(time.monotonic() + 0.3)

        sent = np.zeros(len(steps))
        gc.disable()
        origin = time.monotonic()
        for step in range(1, len(steps)):
            listener.listen(origin + step / STEPS_PER_SECOND)
            if step == warm_up:
                [cpu_before] = run.cpu_seconds()
            sent[step] = time.monotonic()
            sender.send(topic, *steps[step])
        elapsed = time.monotonic() - sent[warm_up]
        cpu_share = (run.cpu_seconds()[0] - cpu_before) / elapsed
        listener.listen(time.monotonic() + _GRACE_SECONDS)
        gc.enable()
        run.ends()  # raises if the contender has died

        scheduled = (len(steps) - warm_up) / STEPS_PER_SECOND
        saturated = listener.expected > 0 or elapsed > _SLOWEST_PACE * scheduled
    rig.delete_topics(topic)

    step, arrived = listener.arrivals(contender.frames)
    step -= skipped
    milliseconds = 1000 * (arrived - sent[step])[step >= warm_up]
    return Latencies(milliseconds, cpu_share, saturated)


class _Listener:
    def __init__(self, consumer: Consumer, expected: int) -> None:
        self.expected = expected  # messages still to come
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

    def arrivals(self, frames: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each result's step, and when it came."""
        decode = (msgspec.msgpack if frames else msgspec.json).Decoder(_Stamp).decode
        stamps = [decode(payload) for batch in self._batches for payload in batch]
        results = [len(stamp.ues) if frames else 1 for stamp in stamps]
        step = (np.array([stamp.ts for stamp in stamps], int) - START_TS) // PERIOD_MS
        arrived = np.repeat(self._times, list(map(len, self._batches)))
        return step.repeat(results), arrived.repeat(results)
