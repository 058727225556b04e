"""Owns the partitions that the group gives this process: restores, feeds and commits them."""

import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TypeVar

import msgspec
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    TopicPartition,
)

from ranwatch.errors import Unreachable
from ranwatch.kafka.checkpoints import Checkpoints, Unusable, read_pointer
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.health import Health
from ranwatch.kafka.outputs import Outputs
from ranwatch.kafka.partition import Partition
from ranwatch.kafka.topics import ensure_topics, topic_configs
from ranwatch.live_model import LiveModel
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings, WorkerSettings

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
T = TypeVar("T")


class Worker:
    def __init__(self, kafka: KafkaSettings, settings: WorkerSettings, model: LiveModel) -> None:
        self.kafka = kafka
        self.settings = settings
        self.metrics = Metrics(settings.group, settings.worst_ues)
        self.metrics.show_model(model.bundle.manifest, refused=False)
        ensure_topics(kafka, list(topic_configs(kafka)))
        topics = list_topics(kafka)
        self.health = Health(kafka, topics[kafka.topic], self.metrics)
        self._model = model
        self._outputs = Outputs(kafka, settings.group, self.metrics)
        self._checkpoints = Checkpoints(kafka, settings.group, topics[kafka.checkpoints_topic])
        self._partitions: dict[int, Partition] = {}
        self._ends: dict[int, int] = {}  # each partition's end at the last tick
        self._last_tick = self._last_commit = time.monotonic()

    def process(self, messages: list[Message]) -> None:
        self.metrics.batch_size.observe(len(messages))
        keys = None
        if self.health.partitions > 1:
            keys = [partition.keys for partition in self._partitions.values()]
        by_partition: dict[int | None, list[Message]] = {}
        for number, stretch in groupby(messages, Message.partition):
            by_partition.setdefault(number, []).extend(stretch)
        for number, batch in by_partition.items():
            if ignored := self._partitions[number or 0].process(batch, keys):
                self.metrics.ignored.inc(ignored)
            self.metrics.latency.observe(max(time.time() - batch[0].timestamp()[1] / 1000, 0))

    def positions(self) -> dict[int, int]:
        """The offset to fetch next, by partition."""
        return {number: partition.next_offset for number, partition in self._partitions.items()}

    def take_up(self, consumer: Consumer, numbers: list[int]) -> None:
        """Restores newly assigned partitions to their last commit."""
        wanted = [TopicPartition(self.kafka.topic, number) for number in numbers]
        for committed in _patiently(lambda: _committed(consumer, wanted)):
            if committed.offset < 0:
                self._start(committed.partition, OFFSET_BEGINNING)
                continue
            partition = self._start(committed.partition, committed.offset)
            try:
                pointer = partition.pointer = read_pointer(committed.metadata)
                partition.restore(_patiently(partial(self._checkpoints.read, pointer)))
            except Unusable as error:
                self._note_fresh_start(partition.number, error)
            self.health.last_turn = time.monotonic()
        resumed = sum(
            len(partition.engine.tracker.series) for partition in self._partitions.values()
        )
        log.info(
            "Reading partitions %s of %s; resumed %d series.", numbers, self.kafka.topic, resumed
        )
        self.health.joined = True

    def skip_lost_input(self, number: int) -> None:
        """The next offset is no longer in the log, so the windows would have a hole in them."""
        old = self._partitions[number]
        old.meter.settle(old.engine)
        self._start(number, OFFSET_BEGINNING).pointer = old.pointer
        why = f"its input at offset {old.next_offset} was deleted before it was read"
        self._note_fresh_start(number, Unusable("input_deleted", why))

    def give_up(self) -> None:
        """Forgets all partitions. Whatever is not committed, their next owner does again."""
        for partition in self._partitions.values():
            partition.meter.settle(partition.engine)
        self._partitions.clear()
        self._ends.clear()
        self.health.joined = False
        self.metrics.show_partitions({}, {})

    def between_batches(self, consumer: Consumer) -> None:
        now = self.health.last_turn = time.monotonic()
        if now - self._last_tick < _TICK_SECONDS:
            return
        self._outputs.sender.poll()
        self._tick(consumer, min(now - self._last_tick, 2 * _TICK_SECONDS))  # a pause is no silence
        self._last_tick = now
        if now - self._last_commit >= self.settings.commit_seconds:
            self.commit(consumer)
            if self._model.take_up_change():
                for partition in self._partitions.values():
                    partition.change_engine(self._model.new_engine())
            self.metrics.show_model(self._model.bundle.manifest, self._model.refused)
            self._last_commit = time.monotonic()

    def commit(self, consumer: Consumer) -> None:
        """Output is confirmed, then the state, and only then is the offset committed."""
        due = [p for p in self._partitions.values() if p.uncommitted and p.next_offset >= 0]
        self._outputs.sender.flush()
        if not due:
            return
        pointers = self._checkpoints.write({p.number: p.checkpoint() for p in due})
        offsets = [
            TopicPartition(
                self.kafka.topic,
                p.number,
                p.next_offset,
                msgspec.json.encode(pointers[p.number]).decode(),
            )
            for p in due
        ]
        try:
            _checked(consumer.commit(offsets=offsets, asynchronous=False))
        except KafkaException as error:
            # It may have got through all the same, so neither checkpoint is deleted.
            log.log(
                logging.WARNING if self.health.connected else logging.DEBUG,
                "A commit was refused (%s). Some output may be repeated; none is lost.",
                error.args[0].str(),
            )
            self.metrics.commits.labels("refused").inc()
            return
        self.metrics.commits.labels("done").inc()
        for partition in due:
            if partition.pointer:
                self._checkpoints.delete(partition.pointer)
            partition.pointer, partition.uncommitted = pointers[partition.number], False

    def close(self) -> None:
        self._checkpoints.flush()

    def _start(self, number: int, offset: int) -> Partition:
        self._partitions[number] = Partition(
            number,
            offset,
            self._model.new_engine(),
            self._outputs,
            self.metrics.new_meter(),
            only_changes=self.settings.publish == "changes",
        )
        return self._partitions[number]

    def _note_fresh_start(self, number: int, why: Unusable) -> None:
        log.warning(
            "Fresh start for %s[%d]: %s. Its series warm up afresh, and its open incidents close.",
            *(self.kafka.topic, number, why),
        )
        self.metrics.fresh_starts.labels(why.cause).inc()
        _patiently(lambda: self._outputs.close_orphans(number))
        self._partitions[number].uncommitted = True

    def _tick(self, consumer: Consumer, seconds: float) -> None:
        """Expires silent cells and refreshes the gauges, from what the client already knows."""
        lags = {}
        places = [TopicPartition(self.kafka.topic, number) for number in self._partitions]
        for place in consumer.position(places):
            partition = self._partitions[place.partition]
            end = consumer.get_watermark_offsets(place, cached=True)[1]
            # The client's position also passes the markers that end transactions.
            position = max(place.offset, partition.next_offset)
            lags[place.partition] = max(end - position, 0) if position >= 0 else 0
            kept_up = end >= 0 and position >= self._ends.get(place.partition, end)
            self._ends[place.partition] = end
            watching = seconds if kept_up and self.health.is_ready() else 0
            partition.pass_time(watching, self.settings.cell_timeout_seconds)
        gauges = {
            number: partition.meter.gauges(partition.engine, partition.last_seen)
            for number, partition in self._partitions.items()
        }
        self.metrics.show_partitions(gauges, lags)


def _checked(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions


def _committed(consumer: Consumer, wanted: list[TopicPartition]) -> list[TopicPartition]:
    try:
        return _checked(consumer.committed(wanted, timeout=5)) if wanted else []
    except KafkaException as error:
        raise Unreachable(error.args[0].str()) from error


def _patiently(attempt: Callable[[], T]) -> T:
    """An absent broker is no reason to give up state."""
    while True:
        try:
            return attempt()
        except Unreachable:
            time.sleep(1)
