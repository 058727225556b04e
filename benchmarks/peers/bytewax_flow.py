"""Bytewax. Each fetched batch becomes one item, and windows and baselines are one key's state.

With --state, Bytewax's recovery snapshots that state and the offsets. Its own Kafka connectors
make an object of each message; --by-hand swaps them for connectors that carry whole batches.
"""

import pickle
from argparse import Namespace
from datetime import timedelta

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition
from bytewax.outputs import FixedPartitionedSink, StatefulSinkPartition
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.peers.job import (
    CHECKPOINT_SECONDS,
    CONSUMER,
    PRODUCER,
    Job,
    read_arguments,
    reduce_garbage_collection,
)
from benchmarks.peers.windows import ArrayWindows
from ranwatch.kafka.sender import Sender
from ranwatch.settings import KafkaSettings

_WHOLE_TOPIC = "all"  # the cheapest key for one worker; several would need one each


class ScoringLogic(op.StatefulBatchLogic):
    def __init__(self, job: Job, snapshot: bytes | None) -> None:
        self._job = job
        self._windows = pickle.loads(snapshot) if snapshot else ArrayWindows(job)

    def on_batch(self, values):
        return [self._windows.score(self._job, payloads) for payloads in values], self.RETAIN

    def snapshot(self):
        return pickle.dumps(self._windows, pickle.HIGHEST_PROTOCOL)


class BatchReader(StatefulSourcePartition):
    def __init__(self, arguments: Namespace, offsets: dict[int, int] | None) -> None:
        self._topic, self._batch = arguments.topic, arguments.batch
        self._consumer = Consumer(
            CONSUMER | {"bootstrap.servers": arguments.broker, "group.id": arguments.group}
        )
        numbers = self._consumer.list_topics(self._topic).topics[self._topic].partitions
        self._offsets = offsets or dict.fromkeys(numbers, OFFSET_BEGINNING)
        self._consumer.assign([TopicPartition(self._topic, *at) for at in self._offsets.items()])

    def next_batch(self):
        # Bytewax asks that a source never block, and calls an idle one again in a millisecond.
        messages = self._consumer.consume(self._batch, 0)
        return [(_WHOLE_TOPIC, list(map(Message.value, messages)))] if messages else []

    def snapshot(self):
        for place in self._consumer.position(self._consumer.assignment()):
            if place.offset >= 0:
                self._offsets[place.partition] = place.offset
        return dict(self._offsets)


class BatchSource(FixedPartitionedSource):
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments

    def list_parts(self):
        return [_WHOLE_TOPIC]

    def build_part(self, step_id, for_part, resume_state):
        return BatchReader(self._arguments, resume_state)


class BatchWriter(StatefulSinkPartition):
    def __init__(self, arguments: Namespace) -> None:
        self._topic, self._hurry = arguments.scores, arguments.low_latency
        self._sender = Sender(KafkaSettings(broker=arguments.broker))

    def write_batch(self, values):
        for keys, results in values:
            self._sender.send(self._topic, keys, results)
        if self._hurry:
            self._sender.send_now()

    def snapshot(self):
        self._sender.flush()  # at least once: an epoch closes only when its output is confirmed


class BatchSink(FixedPartitionedSink):
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments

    def list_parts(self):
        return [_WHOLE_TOPIC]

    def build_part(self, step_id, for_part, resume_state):
        return BatchWriter(self._arguments)


def _by_partition(messages: list) -> list[tuple[str, list[bytes]]]:
    payloads: dict[int, list[bytes]] = {}
    for message in messages:
        payloads.setdefault(message.partition, []).append(message.value)
    return [(str(number), values) for number, values in payloads.items()]


def build_flow(arguments: Namespace) -> Dataflow:
    job = Job(arguments.model, arguments.frames)
    flow = Dataflow("scores")
    brokers = [arguments.broker]
    if arguments.by_hand:
        batches = op.input("read", flow, BatchSource(arguments))
    else:
        source = KafkaSource(
            brokers, [arguments.topic], add_config=CONSUMER, batch_size=arguments.batch
        )
        batches = op.flat_map_batch("gather", op.input("read", flow, source), _by_partition)
    scored = op.stateful_batch("score", batches, lambda snapshot: ScoringLogic(job, snapshot))
    if arguments.by_hand:
        op.output("write", scored, BatchSink(arguments))
    else:
        messages = op.flat_map("spread", scored, lambda item: map(KafkaSinkMessage, *item[1]))
        op.output("write", messages, KafkaSink(brokers, arguments.scores, PRODUCER))
    return flow


if __name__ == "__main__":
    arguments = read_arguments()
    recovery = None
    if arguments.state:
        if not arguments.state.exists():
            arguments.state.mkdir()
            init_db_dir(arguments.state, 1)
        recovery = RecoveryConfig(arguments.state)
    flow = build_flow(arguments)
    reduce_garbage_collection()
    cli_main(flow, epoch_interval=timedelta(seconds=CHECKPOINT_SECONDS), recovery_config=recovery)
