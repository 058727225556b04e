"""Reads a few messages from each of some partitions, in bounded memory whatever they hold."""

import time
from collections.abc import Callable, Container, Iterable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from ranwatch.kafka.batches import CONSUMER_CONFIG
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.fetch_size import SMALL_FETCHES
from ranwatch.kafka.offsets import offset_at
from ranwatch.settings import KafkaSettings

_MOST_BYTES = 2**21  # of each partition
_PATIENCE_SECONDS = 5


def peek(
    kafka: KafkaSettings,
    group: str,
    partitions: Iterable[int],
    most: int,
    alive: Callable[[], None],
    since_ms: int | None = None,
    earlier: int = 0,
    keys: Container[bytes | None] | None = None,
) -> list[Message]:
    """Up to `most` messages of each partition of the input: its first, or those from
    `earlier` messages before a time. With `keys`, other messages are counted but not returned.

    A partition ends early at anything that cannot be read.
    """
    config = client_config(kafka) | CONSUMER_CONFIG | SMALL_FETCHES
    config |= {"group.id": group, "enable.partition.eof": True, "auto.offset.reset": "earliest"}
    config |= {"fetch.wait.max.ms": 1, "queued.min.messages": 1}
    found: list[Message] = []
    with closing(Consumer(config)) as consumer:
        for number in partitions:
            place = TopicPartition(kafka.topic, number, OFFSET_BEGINNING)
            if since_ms is not None:
                place.offset = max(offset_at(consumer, place, since_ms) - earlier, 0)
            consumer.assign([place])
            count, size, deadline = 0, 0, time.monotonic() + _PATIENCE_SECONDS
            while count < most and size < _MOST_BYTES:
                message = consumer.poll(max(deadline - time.monotonic(), 0))
                if message is None or message.error():
                    break
                count += 1
                if keys is None or message.key() in keys:
                    found.append(message)
                    size += len(message)
            alive()
    return found
