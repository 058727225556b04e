"""Commits the partitions' state together with their offsets, and restores it for a new owner."""

import logging
import time

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition

from ranwatch.bundle.reload import LiveModel
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker.checkpoints import Checkpoint, Checkpoints, UnusableState, decode, read_pointer
from ranwatch.worker.migrations import from_format_1
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing.service import Routing
from ranwatch.worker.scoring import Scoring
from ranwatch.worker.topics import Topics

log = logging.getLogger(__name__)

_ASK_SECONDS = 5


class Recovery:
    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        topics: Topics,
        model: LiveModel,
        routing: Routing,
        metrics: Metrics,
    ) -> None:
        self._topic, self._topics = kafka.topic, topics
        self._model, self._routing, self._metrics = model, routing, metrics
        self.checkpoints = Checkpoints(kafka, group)

    def commit(self, consumer: Consumer, scoring: Scoring, partitions: list[Partition]) -> None:
        """Call it once all output is confirmed. The state is confirmed before the offset moves."""
        if not (due := [partition for partition in partitions if partition.uncommitted]):
            return
        input_partitions, method = self._topics.input_partitions, self._method()
        pointers = self.checkpoints.write(
            ((p.number, scoring.checkpoint(p, input_partitions, method)) for p in due),
            self._topics.checkpoint_partitions,
            self._topics.input_id,
        )
        offsets = []
        for partition, pointer in zip(due, pointers, strict=True):
            partition.pointers.append(pointer)
            place = self._topic, partition.number, partition.next_offset
            offsets.append(TopicPartition(*place, msgspec.json.encode(pointer).decode()))
        # If this raises, the commit may still have succeeded: no checkpoint is deleted.
        _checked(consumer.commit(offsets=offsets, asynchronous=False))
        self._metrics.commits.labels("done").inc()
        for partition in due:
            while len(partition.pointers) > 1:
                self.checkpoints.delete(partition.pointers.pop(0))
            partition.uncommitted, partition.unsaved_seconds = False, 0

    def committed(self, consumer: Consumer, numbers: list[int]) -> list[TopicPartition]:
        places = [TopicPartition(self._topic, number) for number in numbers]
        return _checked(consumer.committed(places, _ASK_SECONDS)) if places else []

    def restore(self, consumer: Consumer, scoring: Scoring, committed: TopicPartition) -> Partition:
        """Restores a partition from its last commit, or gives it a fresh start."""
        number, offset = committed.partition, committed.offset
        oldest, end = consumer.get_watermark_offsets(committed, _ASK_SECONDS)
        is_in_topic, pointers = oldest <= offset <= end, []
        try:
            if offset >= 0:
                pointer = read_pointer(committed.metadata, self._topics.checkpoint_partitions)
                pointers = [pointer]
                is_in_topic = is_in_topic and pointer.topic_id == self._topics.input_id
                if not is_in_topic:
                    raise UnusableState(
                        "input_deleted", f"offset {offset} was deleted before it was read"
                    )
                checkpoint = self._decode(self.checkpoints.read(pointer), pointer.version)
                partition = Partition(number, offset, pointers=pointers, repeats_until=end)
                scoring.restore(partition, checkpoint)
                self._note_changes(partition, checkpoint, end)
                return partition
        except UnusableState as why:
            log.warning(
                "Fresh start for %s[%d]: %s. Its windows start empty, and its incidents close.",
                self._topic,
                number,
                why,
            )
            self._metrics.fresh_starts.labels(why.cause).inc()
        start = offset if is_in_topic else oldest
        partition = Partition(number, start, pointers=pointers, uncommitted=True, audit_offset=end)
        if pointers:
            partition.inbox.next_offset = pointers[0].forwarded_offset
        elif offset >= 0:  # what was forwarded before the offsets were reset is not wanted
            self._routing.skip_forwarded(consumer, partition)
        return partition

    def _decode(self, payload: bytes, version: int) -> Checkpoint:
        if version == 1:
            return from_format_1(payload, self._model.bundle)
        return decode(payload)  # format 2 only lacks some parts, which then start empty

    def _note_changes(self, partition: Partition, checkpoint: Checkpoint, end: int) -> None:
        """Notes changes since the checkpoint was written: added partitions, or another method."""
        if checkpoint.unaudited or checkpoint.method != self._method():
            partition.audit_offset, partition.uncommitted = end, True
        if checkpoint.partitions < self._topics.input_partitions:
            log.warning(
                "%s has grown from %d to %d partitions. Each cell that leaves partition %d starts "
                "with empty windows, and its incidents close as silent.",
                self._topic,
                checkpoint.partitions,
                self._topics.input_partitions,
                partition.number,
            )
            self._metrics.fresh_starts.labels("partitions_added").inc()
            partition.grown_at, partition.uncommitted = time.time(), True

    def _method(self) -> str:
        """Changes with whatever would make a repeat of the same input open other incidents."""
        scattered = len(self._routing.route_log.routes.scattered)
        return f"{self._model.method}/{scattered}" if scattered else self._model.method


def _checked(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
