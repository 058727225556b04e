"""librdkafka's built-in broker, for the demo. It speaks Kafka's protocol on loopback, but keeps
only the last 5 MiB of each partition, in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from ranwatch.kafka.topics import topic_configs
from ranwatch.settings import KafkaSettings


@contextmanager
def embedded_broker() -> Iterator[KafkaSettings]:
    host = Producer({"test.mock.num.brokers": 1, "log_level": 2})  # the broker lives inside it
    for topic in topic_configs(KafkaSettings()):
        metadata = host.list_topics(topic, timeout=10)  # it has no CreateTopics, but this makes one
    (broker,) = metadata.brokers.values()
    yield KafkaSettings(broker=f"{broker.host}:{broker.port}")
