"""Reads a few messages from each of some partitions, in bounded memory whatever they hold."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from ranwatch.kafka.batches import CONSUMER_CONFIG
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.fetch_size import SMALL_FETCHES
from ranwatch.settings import KafkaSettings

_MOST_BYTES = 2**21  # of each partition
_PATIENCE_SECONDS = 5


def peek(
    kafka: KafkaSettings,
    group: str,
    partitions: Iterable[int],
    most: int,
    alive: Callable[[], None],
    around_ms: int | None = None,
) -> list[Message]:
    """Up to `most` messages of each partition of the input: its first, or those around a time.

    A partition ends early at anything that cannot be read.
    """
    config = client_config(kafka) | CONSUMER_CONFIG | SMALL_FETCHES
    config |= {"group.id": group, "enable.partition.eof": True, "auto.offset.reset": "earliest"}
    config |= {"fetch.wait.max.ms": 1, "queued.min.messages": 1}
    found: list[Message] = []
    with closing(Consumer(config)) as consumer:
        for number in partitions:
            place = TopicPartition(kafka.topic, number, OFFSET_BEGINNING)
            if around_ms is not None:
                place.offset = max(_offset_at(consumer, place, around_ms) - most // 2, 0)
            consumer.assign([place])
            count, size, deadline = 0, 0, time.monotonic() + _PATIENCE_SECONDS
            while count < most and size < _MOST_BYTES:
                message = consumer.poll(max(deadline - time.monotonic(), 0))
                if message is None or message.error():
                    break
                found.append(message)
                count, size = count + 1, size + len(message)
            alive()
    return found


def _offset_at(consumer: Consumer, place: TopicPartition, time_ms: int) -> int:
    asked = TopicPartition(place.topic, place.partition, time_ms)
    (answer,) = consumer.offsets_for_times([asked], _PATIENCE_SECONDS)
    if answer.offset >= 0:
        return answer.offset
    return consumer.get_watermark_offsets(place, _PATIENCE_SECONDS)[1]
