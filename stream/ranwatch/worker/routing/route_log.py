"""Keeps the claims in the first partition of a compacted topic, and follows those of others."""

import uuid
from collections.abc import Callable, Container, Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import client_config, is_final
from ranwatch.kafka.optional_topic import OptionalTopic
from ranwatch.kafka.topics import ensure_topics
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker.routing.routes import FORMAT_VERSION, Claim, Naming, Routes

_ENTRIES = msgspec.json.Decoder(Claim | Naming)


class RouteLog:
    """While the topic cannot be used, `routes` holds only this worker's own claims."""

    def __init__(
        self, kafka: KafkaSettings, group: str, metrics: Metrics, alive: Callable[[], None]
    ) -> None:
        self.routes = Routes()
        self.topic = OptionalTopic(
            kafka,
            kafka.routes_topic,
            "a message with no key, or with a key that scatters its cell, is refused",
            metrics.topic_unusable.labels(kafka.routes_topic).set,
        )
        with suppress(BrokerError):  # `open` says that it is missing
            ensure_topics(kafka, [kafka.forwarded_topic])
        self._kafka, self._group, self._alive = kafka, group, alive
        self._prefix = b""
        self._reader: Consumer | None = None

    def open(self, visible: Container[str], owner: bytes) -> None:
        """Reads all that was claimed so far. `owner` names the group and the input topic."""
        if self._reader:
            return self.follow()
        if self._kafka.forwarded_topic not in visible:
            return self.topic.close(f"{self._kafka.forwarded_topic}, which goes with it, is hidden")
        if not self.topic.open(visible):
            return None
        config = {"group.id": self._group, "enable.auto.commit": False}
        config |= {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
        self._reader = Consumer(client_config(self._kafka) | config)
        self._reader.assign([TopicPartition(self.topic.name, 0, OFFSET_BEGINNING)])
        self._prefix = owner + b"/"
        own_routes, self.routes = self.routes, Routes()
        self._read_until(lambda message: _is_end(message.error()))
        if not self._reader:  # the topic could not be read
            self.routes = own_routes
        return None

    def follow(self) -> None:
        """Reads the claims that have arrived."""
        if self._reader:
            for message in self._reader.consume(10_000, 0):
                self._take(message)

    def add(self, entries: Sequence[Claim | Naming]) -> None:
        """Returns once `routes` holds them, and all that other workers wrote before them."""
        if self._reader and entries:
            # No key is used twice, so compaction never changes the order of the claims.
            keys = [self._prefix + uuid.uuid4().hex.encode() for _ in entries]
            self.topic.send(keys, list(map(msgspec.json.encode, entries)), partition=0)
            self.topic.flush()
            self._read_until(lambda message: message.key() == keys[-1])
        if not self._reader:
            for entry in entries:
                self.routes.add(entry)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _read_until(self, is_last: Callable[[Message], bool]) -> None:
        while self._reader and self.topic.is_open:
            if (message := self._reader.poll(0.5)) is not None:
                self._alive()
                self._take(message)
                if is_last(message) and self.topic.is_open:
                    return
        self.close()

    def _take(self, message: Message) -> None:
        if error := message.error():
            if is_final(error) and error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                self.topic.close(error.str())
        elif (message.key() or b"").startswith(self._prefix):
            with suppress(msgspec.DecodeError, UnicodeError):  # another program's message
                entry = _ENTRIES.decode(message.value() or b"")
                if entry.version == FORMAT_VERSION:
                    self.routes.add(entry)


def _is_end(error: KafkaError | None) -> bool:
    return error is not None and error.code() == KafkaError._PARTITION_EOF
