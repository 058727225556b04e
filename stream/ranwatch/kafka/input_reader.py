"""Reads the input topic outside any consumer group, with the worker's limits on fetch size.

Any collector can write to that topic. `fetch_size` explains the small and the large fetches.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.batches import CONSUMER_CONFIG, Batches
from ranwatch.kafka.connection import client_config, list_topics, read_error
from ranwatch.kafka.fetch_size import SMALL_FETCHES, FetchTrial
from ranwatch.kafka.offsets import Offsets, find_offsets, total_lag
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

OLDEST, END = OFFSET_BEGINNING, OFFSET_END
_PATIENCE_SECONDS = 30


class NoTopic(BrokerError):
    """The input topic does not exist, or is hidden from this user."""


def offsets_at(kafka: KafkaSettings, *times: int) -> list[Offsets]:
    """`find_offsets` for all partitions of the input topic, with a client of its own.

    A time may also be OLDEST or END.
    """
    count = list_topics(kafka).get(kafka.topic)
    if not count:
        raise NoTopic(f"There is no topic {kafka.topic} at {kafka.broker}. Check --topic.")
    with closing(Consumer(client_config(kafka) | {"group.id": "ranwatch"})) as consumer:
        try:
            return find_offsets(consumer, kafka.topic, range(count), times, timeout_seconds=10)
        except KafkaException as error:
            raise read_error(kafka.topic, error.args[0]) from None


class InputReader:
    """`before_large_fetches` may save what was read, in case such a fetch exhausts the memory."""

    def __init__(
        self,
        kafka: KafkaSettings,
        start: Mapping[int, int],
        before_large_fetches: Callable[[], None] = lambda: None,
    ) -> None:
        self.positions = dict(start)  # the offset to read next
        self.unreadable = 0  # messages that could not be decompressed
        self._kafka, self._before_large_fetches = kafka, before_large_fetches
        self._config = client_config(kafka) | CONSUMER_CONFIG
        self._config |= {"group.id": "ranwatch", "auto.offset.reset": "earliest"}
        self._config["enable.partition.eof"] = True
        self._client = self._assigned(SMALL_FETCHES)
        self._batches = Batches()
        self._heard = time.monotonic()
        self._trial: FetchTrial | None = FetchTrial(self._heard)

    def read(self, ends: Mapping[int, int] | None = None) -> list[Message]:
        """The messages that are ready, which may be none.

        Messages are known to wait before the offsets `ends`, so a long silence then is an error.
        """
        if self._trial and self._trial.is_over(time.monotonic()):
            self._choose_fetch_size(self._trial)
        asked, fetched = time.monotonic(), self._batches.take(self._client)
        if self._trial:
            self._trial.note(fetched, time.monotonic())
        if fetched or self.has_reached(ends or {}) or asked - self._heard > 2 * _PATIENCE_SECONDS:
            self._heard = time.monotonic()  # the last case is a pause of the caller's
        elif asked - self._heard > _PATIENCE_SECONDS:
            kafka = self._kafka
            raise Unreachable(f"Kafka at {kafka.broker} stopped answering for {kafka.topic}.")
        return self._usable(fetched)

    def has_reached(self, ends: Mapping[int, int]) -> bool:
        return all(self.positions.get(number, end) >= end for number, end in ends.items())

    def close(self) -> None:
        self._client.close()

    def _usable(self, fetched: Iterable[Message]) -> list[Message]:
        messages, blocked = [], set()
        for message in fetched:
            number, offset = message.partition() or 0, message.offset() or 0
            if number in blocked:
                continue  # it is fetched again
            if (error := message.error()) is None:
                messages.append(message)
                self.positions[number] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:  # also past a transaction's marker
                self.positions[number] = offset
            elif error.code() == KafkaError._BAD_COMPRESSION:
                blocked.add(number)
                self._skip(number, max(offset, self.positions[number]))
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise read_error(self._kafka.topic, error)
        return messages

    def _skip(self, number: int, offset: int) -> None:
        if not self.unreadable:
            log.warning(
                "Skipped partition %d offset %d: it cannot be decompressed.", number, offset
            )
        self.unreadable += 1
        self.positions[number] = offset + 1
        self._client.seek(TopicPartition(self._kafka.topic, number, offset + 1))

    def _choose_fetch_size(self, trial: FetchTrial) -> None:
        lag = total_lag(self._client, self._places())
        self._trial = FetchTrial(time.monotonic())
        if trial.needs_large_fetches(lag):
            self._before_large_fetches()
            self._client.close()
            self._client, self._trial = self._assigned({}), None

    def _assigned(self, config: Mapping[str, int]) -> Consumer:
        client = Consumer({**self._config, **config})
        client.assign(self._places())
        return client

    def _places(self) -> list[TopicPartition]:
        return [TopicPartition(self._kafka.topic, *place) for place in self.positions.items()]
