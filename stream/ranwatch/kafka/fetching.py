"""The group consumer: fetches batches, and hands partitions to the worker and takes them back."""

import logging

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.worker import Worker

log = logging.getLogger(__name__)

BATCH = 4096
CONSUMER_CONFIG = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 5,  # the default of a second drains a backlog in fits
    "fetch.error.backoff.ms": 100,
    "queued.min.messages": 4 * BATCH,
    "queued.max.messages.kbytes": 16_384,
    "max.partition.fetch.bytes": 2**19,  # compressed; it bounds the memory that a backlog takes
    "fetch.max.bytes": 2**21,
}
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


class Fetching:
    """Runs on one thread with the worker, so a rebalance never meets half a batch."""

    def __init__(self, worker: Worker) -> None:
        session_ms = int(worker.settings.session_seconds * 1000)
        self._worker = worker
        self._topic = worker.kafka.topic
        self._client = Consumer(
            client_config(worker.kafka)
            | CONSUMER_CONFIG
            | {
                "group.id": worker.settings.group,
                "auto.offset.reset": "error",  # never skip input in silence
                "partition.assignment.strategy": "roundrobin",
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(1000, session_ms // 3),
            }
        )
        self._rebalanced = False
        self._assigned: list[int] | None = None  # by a rebalance, and not yet taken up
        self._sound = True  # until the worker fails; then its state must never be committed
        self._reported: set[int] = set()

    def subscribe(self) -> None:
        self._client.subscribe(
            [self._topic],
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def fetch(self) -> list[Message]:
        """Waits briefly for one message, then takes all that are ready: batches grow with lag."""
        self._worker.between_batches(self._client)
        first = self._client.poll(0.1)
        messages = [] if first is None else [first, *self._client.consume(BATCH - 1, 0)]
        if self._rebalanced:
            # The callbacks run inside those calls, so the messages may be from before them.
            self._rebalanced = False
            if self._assigned is not None:
                self._worker.take_up(self._client, self._assigned)
                self._assigned = None
                self._seek()
            return []
        if any(map(Message.error, messages)):
            return self._without_errors(messages)
        return messages

    def close(self, sound: bool) -> None:
        """Leaves the group, with a last commit if the worker is `sound`."""
        self._sound = sound
        if sound:
            self._worker.commit(self._client)
            self._worker.close()
        self._client.close()

    def _seek(self) -> None:
        positions = self._worker.positions().items()
        self._client.assign([TopicPartition(self._topic, *position) for position in positions])

    def _without_errors(self, messages: list[Message]) -> list[Message]:
        lost = set()
        for message in messages:
            if (error := message.error()) is None:
                continue
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                lost.add(message.partition() or 0)
            elif error.fatal() or error.code() in _FORBIDDEN:
                raise BrokerError(
                    f"Cannot read {self._topic} as group {self._worker.settings.group}: "
                    f"{error.str()}. Check --topic, --group and this user's permissions."
                )
            elif error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise BrokerError(
                    f"{error.str()}. Give a --session-seconds that the broker allows."
                )
            elif error.code() not in self._reported:
                self._reported.add(error.code())
                log.warning("While reading %s: %s", self._topic, error.str())
        good = [message for message in messages if message.error() is None]
        if not lost:
            return good
        if good:
            self._worker.process(good)  # all that was fetched before the hole still counts
        for number in lost:
            self._worker.skip_lost_input(number)
        self._seek()
        return []

    def _on_assign(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        client.assign([])  # nothing is fetched until the state is restored
        self._rebalanced, self._assigned = True, sorted(place.partition for place in partitions)

    def _on_revoke(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        if self._sound:
            self._worker.commit(client)
        self._on_lost(client, partitions)

    def _on_lost(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced, self._assigned = True, None
        self._worker.give_up()
