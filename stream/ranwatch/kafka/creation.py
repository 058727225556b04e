"""Asks Kafka to create one topic, with kafka-python or with librdkafka."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from logging.handlers import BufferingHandler
from typing import Protocol

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import admin_config, client_config
from ranwatch.kafka.properties import client_properties
from ranwatch.settings import KafkaSettings

_PATIENCE_SECONDS = 30


class NotCreated(BrokerError):
    """A topic was not created. The message gives the cause."""


class TopicExists(NotCreated):
    pass


class SettingsRejected(NotCreated):
    pass


# By the error codes of Kafka's protocol, which both libraries report.
_ERRORS: dict[int | None, type[NotCreated]] = {
    KafkaError.TOPIC_ALREADY_EXISTS: TopicExists,
    KafkaError.POLICY_VIOLATION: SettingsRejected,
    KafkaError.INVALID_CONFIG: SettingsRejected,
    KafkaError.INVALID_REQUEST: SettingsRejected,
}


class Create(Protocol):
    def __call__(self, name: str, config: dict[str, str], *, validate_only: bool) -> None:
        """Returns once each partition has a leader, or raises NotCreated."""


def creating_topics(settings: KafkaSettings, replicas: int) -> AbstractContextManager[Create]:
    """Further properties are librdkafka's own, and a connection may be impossible without them."""
    client = _librdkafka if client_properties(settings) else _kafka_python
    return client(settings, replicas)


@contextmanager
def _kafka_python(settings: KafkaSettings, replicas: int) -> Iterator[Create]:
    from kafka import KafkaAdminClient, errors  # slow to import, and seldom needed

    def create(name: str, config: dict[str, str], *, validate_only: bool) -> None:
        topic = {"num_partitions": settings.partitions, "replication_factor": replicas}
        [answer] = admin.create_topics(
            {name: topic | {"configs": config}}, validate_only=validate_only, raise_errors=False
        )["topics"]
        if code := answer["error_code"]:
            cause = answer.get("error_message") or KafkaError(code).str()
            raise _ERRORS.get(code, NotCreated)(cause)
        if not validate_only:
            admin.wait_for_topics([name])

    # Its error for a failed connection says only that time ran out. The cause is in its log.
    library, logged = logging.getLogger("kafka"), BufferingHandler(capacity=1000)
    library.handlers, library.propagate = [logged], False
    library.setLevel(logging.WARNING)
    try:
        with closing(KafkaAdminClient(**admin_config(settings))) as admin:
            yield create
    except (errors.KafkaError, ValueError) as error:
        causes = [str(error), *(record.getMessage() for record in logged.buffer[:1])]
        raise NotCreated("; ".join(causes)) from error


@contextmanager
def _librdkafka(settings: KafkaSettings, replicas: int) -> Iterator[Create]:
    admin = AdminClient(client_config(settings))

    def has_leaders(name: str) -> bool:
        partitions = admin.list_topics(name, _PATIENCE_SECONDS).topics[name].partitions
        return bool(partitions) and all(it.leader >= 0 for it in partitions.values())

    def create(name: str, config: dict[str, str], *, validate_only: bool) -> None:
        topic = NewTopic(name, settings.partitions, replicas, config=config)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            admin.create_topics(
                [topic], validate_only=validate_only, request_timeout=_PATIENCE_SECONDS
            )[name].result()
            while not (validate_only or has_leaders(name)):
                if time.monotonic() > deadline:
                    raise NotCreated(f"it has no leaders after {_PATIENCE_SECONDS} s")
                time.sleep(0.1)
        except KafkaException as error:
            raise _ERRORS.get(error.args[0].code(), NotCreated)(error.args[0].str()) from error

    yield create
