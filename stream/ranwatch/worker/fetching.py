"""The group consumer: fetches batches, and hands partitions to the worker and takes them back."""

import time

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ranwatch.errors import BrokerError
from ranwatch.kafka.batches import CONSUMER_CONFIG, Batches
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.fetch_size import SMALL_FETCHES, FetchTrial
from ranwatch.kafka.offsets import total_lag
from ranwatch.worker.worker import Worker

_RETRY_SECONDS = 0.5


class Fetching:
    """Runs on one thread with the worker, so a rebalance never meets half a batch."""

    def __init__(self, worker: Worker) -> None:
        session_ms = int(worker.settings.session_seconds * 1000)
        self._worker = worker
        self._topic = worker.kafka.topic
        self._config = client_config(worker.kafka) | CONSUMER_CONFIG
        self._config["group.id"] = worker.group
        self._config["auto.offset.reset"] = "error"  # never skip input silently
        self._client = Consumer(
            self._config
            | SMALL_FETCHES
            | {
                "partition.assignment.strategy": "roundrobin",
                "session.timeout.ms": session_ms,
                "coordinator.query.interval.ms": 1000,  # a frozen one cannot say that it has moved
                "heartbeat.interval.ms": min(1000, session_ms // 3),
            }
        )
        # A client's fetch size is fixed, so large fetches take a second one, outside the group.
        self._large: Consumer | None = None
        self._reader = self._client  # whichever of the two fetches now
        self._trial = FetchTrial(time.monotonic())
        self._batches = Batches()
        self._rebalanced = False
        self._assigned: list[int] | None = None  # by a rebalance, and not yet restored
        self._numbers: list[int] = []  # of the input partitions that the group has given us
        self._fetched: set[tuple[str, int]] = set()  # the partitions that the reader was given
        self._may_commit = True  # until the worker fails; then its state must never be committed
        self._failure: Exception | None = None  # in a callback
        self._is_out_of_range = False  # an offset that we asked for is no longer in the log
        self._unreadable: dict[int | None, Message] = {}  # by partition, the error that blocks it

    def subscribe(self) -> None:
        self._client.subscribe(
            [self._topic],
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def fetch(self) -> list[Message]:
        if self._is_out_of_range:
            # Restoring all partitions finds those whose input was deleted, for a fresh start.
            places = [TopicPartition(self._topic, number) for number in self._numbers]
            self._on_revoke(self._client, places)
            self._on_assign(self._client, places)
        while self._unreadable:  # all before it has now been processed
            self._reader.seek(self._worker.skip(self._unreadable.popitem()[1]))
        self._worker.between_batches(self._client, self._reader)
        if self._reader is self._client and self._trial.is_over(time.monotonic()):
            self._choose_fetch_size()
        if self._assigned is None and self._worker.positions().keys() != self._fetched:
            self._fetch_from_positions()  # one was paused or resumed, or forwarding has begun
        messages = self._batches.take(self._reader)
        if self._reader is self._client:
            self._trial.note(messages, time.monotonic())
        else:  # the member has no input, but this serves its callbacks and its errors
            messages += filter(Message.error, self._client.consume(1, 0))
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

    def close(self, may_commit: bool) -> None:
        """Leaves the group, with a last commit if `may_commit`."""
        self._may_commit = may_commit
        if may_commit:
            self._worker.commit(self._client, is_last=True)
            self._worker.close()
        self._client.close()
        if self._large:
            self._large.close()

    def _assign(self, numbers: list[int]) -> None:
        if self._worker.assign(self._client, numbers):
            self._assigned, self._numbers = None, numbers
            self._fetch_from_positions()
            self._trial = FetchTrial(time.monotonic())
        else:
            time.sleep(_RETRY_SECONDS)

    def _positions(self) -> list[TopicPartition]:
        return [
            TopicPartition(*place, offset) for place, offset in self._worker.positions().items()
        ]

    def _fetch_from_positions(self) -> None:
        places = self._positions()
        self._reader.assign(places)
        self._fetched = {(place.topic, place.partition) for place in places}

    def _choose_fetch_size(self) -> None:
        trial, self._trial = self._trial, FetchTrial(time.monotonic())
        if self._assigned is not None:
            return
        lag = total_lag(self._client, self._positions())
        # Commit first: if a large fetch exhausts the memory, the work so far is not repeated.
        if trial.needs_large_fetches(lag) and self._worker.commit(self._client):
            self._client.assign([])
            self._reader = self._large = self._large or Consumer(self._config)
            self._fetch_from_positions()

    def _note_errors(self, messages: list[Message]) -> None:
        for message in messages:
            if (error := message.error()) is None:
                continue
            self._worker.raise_if_final(error, message.topic())
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._is_out_of_range = True
            elif error.code() == KafkaError._BAD_COMPRESSION and message.topic() == self._topic:
                self._unreadable[message.partition()] = message
            elif error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise BrokerError(
                    f"{error.str()}. Give a --session-seconds that the broker allows."
                )
            else:
                self._worker.health.warn(f"Cannot read {self._topic}", error.str())

    def _on_assign(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        client.assign([])  # nothing is fetched until the state is restored
        self._rebalanced, self._assigned = True, sorted(place.partition for place in partitions)

    def _on_revoke(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        try:
            if self._may_commit:
                self._worker.commit(client, is_last=True)
        except Exception as error:  # the client would turn it into a SystemError
            self._may_commit, self._failure = False, error
        self._on_lost(client, partitions)

    def _on_lost(self, client: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced, self._assigned, self._is_out_of_range = True, None, False
        self._unreadable.clear()
        self._fetched = set()
        if self._reader is not self._client:
            self._reader.unassign()
            self._reader = self._client
        self._worker.revoke()
