"""The group consumer: fetches batches, and hands partitions to the worker and takes them back."""

import time

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ranwatch.errors import BrokerError
from ranwatch.kafka.batches import CONSUMER_CONFIG, take
from ranwatch.kafka.connection import client_config
from ranwatch.worker.worker import Worker

_RETRY_SECONDS = 0.5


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
                "group.id": worker.group,
                "auto.offset.reset": "error",  # never skip input in silence
                "partition.assignment.strategy": "roundrobin",
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(1000, session_ms // 3),
            }
        )
        self._rebalanced = False
        self._assigned: list[int] | None = None  # by a rebalance, and not yet taken up
        self._sound = True  # until the worker fails; then its state must never be committed
        self._failure: Exception | None = None  # in a callback
        self._hole = False  # an offset that we asked for is no longer in the log
        self._unreadable: dict[int | None, Message] = {}  # by partition, the error that blocks it

    def subscribe(self) -> None:
        self._client.subscribe(
            [self._topic],
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def fetch(self) -> list[Message]:
        if self._hole:  # taking the partitions up again finds out which, and starts those afresh
            places = self._client.assignment()
            self._on_revoke(self._client, places)
            self._on_assign(self._client, places)
        while self._unreadable:  # all before it has now been processed
            self._client.seek(self._worker.skip(self._unreadable.popitem()[1]))
        self._worker.between_batches(self._client)
        messages = take(self._client)
        if self._failure:
            raise self._failure
        if self._rebalanced or self._assigned is not None:
            # The callbacks run inside those calls, so the messages may be from before them.
            self._rebalanced = False
            if self._assigned is not None:
                self._assign(self._assigned)
            return []
        if any(map(Message.error, messages)):
            self._note_errors(messages)
            return [message for message in messages if message.error() is None]
        return messages

    def close(self, sound: bool) -> None:
        """Leaves the group, with a last commit if the worker is `sound`."""
        self._sound = sound
        if sound:
            self._worker.commit(self._client)
            self._worker.close()
        self._client.close()

    def _assign(self, numbers: list[int]) -> None:
        if self._worker.assign(self._client, numbers):
            self._assigned = None
            positions = self._worker.positions().items()
            self._client.assign([TopicPartition(self._topic, *place) for place in positions])
        else:
            time.sleep(_RETRY_SECONDS)

    def _note_errors(self, messages: list[Message]) -> None:
        for message in messages:
            if (error := message.error()) is None:
                continue
            self._worker.raise_if_final(error)
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._hole = True
            elif error.code() == KafkaError._BAD_COMPRESSION:
                self._unreadable[message.partition()] = message
            elif error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise BrokerError(
                    f"{error.str()}. Give a --session-seconds that the broker allows."
                )
            else:
                self._worker.health.warn(f"Trouble in reading {self._topic}", error.str())

    def _on_assign(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        client.assign([])  # nothing is fetched until the state is restored
        self._rebalanced, self._assigned = True, sorted(place.partition for place in partitions)

    def _on_revoke(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        try:
            if self._sound:
                self._worker.commit(client)
        except Exception as error:  # the client would turn it into a SystemError
            self._sound, self._failure = False, error
        self._on_lost(client, partitions)

    def _on_lost(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced, self._assigned, self._hole = True, None, False
        self._unreadable.clear()
        self._worker.revoke()
