"""Reads a range of a topic, outside any consumer group."""

import time
from collections.abc import Generator, Mapping
from contextlib import closing

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Message,
    TopicPartition,
)

from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.connection import client_config, list_topics, read_error
from ranwatch.settings import KafkaSettings

_PATIENCE_SECONDS = 30


def read_topic(
    settings: KafkaSettings,
    topic: str,
    *,
    start: int | Mapping[int, int] = OFFSET_BEGINNING,
    follow: bool = False,
    group: str = "ranwatch",
) -> Generator[list[Message], None, None]:
    """Batches of messages up to the topic's end or, with `follow`, for ever; some are empty.

    `start` is one offset (OFFSET_BEGINNING, OFFSET_END) for all partitions, or the offset of each
    partition to read. `group` is neither joined nor committed to, but the client must name one.
    """
    if isinstance(start, int):
        partitions = list_topics(settings).get(topic)
        if not partitions:
            raise BrokerError(
                f"There is no topic {topic} at {settings.broker}. Check --topic or --output-prefix."
            )
        start = dict.fromkeys(range(partitions), start)
    config = client_config(settings) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": not follow,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100 if follow else 10,
        "fetch.queue.backoff.ms": 10,
    }
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, *place) for place in start.items()])
        unfinished = set(start)
        heard = time.monotonic()
        while unfinished:
            batch = []
            for message in consumer.consume(10_000, 0.05):
                heard = time.monotonic()
                if (error := message.error()) is None:
                    batch.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise read_error(topic, error)
            if not follow and unfinished and time.monotonic() - heard > _PATIENCE_SECONDS:
                raise Unreachable(f"Kafka at {settings.broker} stopped answering for {topic}.")
            yield batch
