"""Follows the control topic for a worker, which can do without it."""

import time
from collections.abc import Callable, Mapping

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from ranwatch.errors import Unreachable
from ranwatch.kafka.action_log import ActionLog
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.optional_topic import UNUSABLE, TopicState
from ranwatch.settings import KafkaSettings

_PATIENCE_SECONDS = 30


class ActionFeed(TopicState):
    def __init__(self, kafka: KafkaSettings, group: str, show: Callable[[bool], None]) -> None:
        self._consumer: Consumer | None = None
        super().__init__(kafka, kafka.control_topic, "accept and maintenance are ignored", show)
        self.log = ActionLog()
        self.has_changes = False  # the log has a new action; its reader clears this
        self._group = group
        self._unfinished: set[int] = set()  # partitions that have not yet been read to their end

    @property
    def is_open(self) -> bool:
        return self._consumer is not None

    def open(self, partition_counts: Mapping[str, int], alive: Callable[[], None]) -> None:
        """Reads all that is on the topic. `partition_counts` has each visible topic."""
        if self.name not in partition_counts:
            self.close("it is missing or hidden, and cannot be created")
        elif not self._consumer:
            config = {
                "group.id": self._group,  # neither joined nor committed to
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.queue.backoff.ms": 10,
            }
            self._consumer = Consumer(client_config(self._kafka) | config)
            self._unfinished = set(range(partition_counts[self.name]))
            self._consumer.assign(
                [TopicPartition(self.name, number, OFFSET_BEGINNING) for number in self._unfinished]
            )
            self._read_all(alive)

    def _read_all(self, alive: Callable[[], None]) -> None:
        heard = time.monotonic()
        while self._consumer and self._unfinished:
            alive()
            if self.poll(0.05):
                heard = time.monotonic()
            elif time.monotonic() - heard > _PATIENCE_SECONDS:
                self.postpone()
                raise Unreachable(f"Kafka at {self._kafka.broker} does not answer for {self.name}.")
        if self._consumer:
            self._note_usable()

    def poll(self, seconds: float = 0) -> bool:
        """True if anything has been read."""
        if not (self._consumer and (messages := self._consumer.consume(10_000, seconds))):
            return False
        found: list[Message] = []
        for message in messages:
            if (error := message.error()) is None:
                found.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard(message.partition())
            elif error.code() in UNUSABLE:
                self.close(error.str())
        self.has_changes |= bool(self.log.add(found))
        return bool(found)

    def postpone(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer = None
        super().postpone()
