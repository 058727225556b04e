"""A producer that knows whether the broker has confirmed all that it was given."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from operator import length_hint
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from ranwatch import limits
from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import client_config
from ranwatch.settings import KafkaSettings

PRODUCER_CONFIG = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's and kafka-python's: a cell keeps to one partition
    "compression.type": "lz4",
    "linger.ms": 1,
    "batch.size": 900_000,  # under a broker's default limit, even where nothing compresses
    "message.max.bytes": 2 * limits.MESSAGE_BYTES,
    "queue.buffering.max.kbytes": 65_536,
}
_ACL_ADVICE = "Check that its user has a Write ACL for the topic."


class Sender:
    """After one failed delivery every later call raises, so that nothing is committed past it."""

    # Rises whenever a sender of this process waits and Kafka confirms something: slow is not stuck.
    confirmations = 0

    def __init__(
        self, settings: KafkaSettings, patience_seconds: int = 60, report_success: bool = False
    ) -> None:
        """A message not confirmed in `patience_seconds` has failed; with 0 it waits for ever."""
        self._failure: str | None = None
        self._left = 0  # unconfirmed messages, after the last wait
        self.producer = Producer(
            client_config(settings, PRODUCER_CONFIG)
            | {
                "message.timeout.ms": patience_seconds * 1000,
                "on_delivery": self.note_delivery,
                "delivery.report.only.error": not report_success,
            }
        )

    def send(self, topic: str, keys: Iterable[Any], values: Sequence[Any], **options: Any) -> None:
        """Queues messages, and waits while the queue is full. `options` apply to each."""
        produce = self.producer.produce
        if options:
            produce = partial(produce, **options)
        keys = keys if isinstance(keys, list) else list(keys)
        while values:
            remaining = iter(values)
            try:
                deque(map(produce, repeat(topic), remaining, keys), 0)  # the loop runs in C
                break
            except BufferError:
                refused = len(values) - length_hint(remaining) - 1
                keys, values = keys[refused:], values[refused:]
                self._wait(0.05)
            except KafkaException as error:
                self._fail(topic, error.args[0])
                break
        self.poll()

    def poll(self, seconds: float = 0) -> None:
        """Takes in the broker's answers so far."""
        self._serve(self.producer.poll, seconds)
        if self._failure:
            raise BrokerError(self._failure)

    def send_now(self) -> None:
        """Sends what is queued now, where the client would linger for more."""
        if len(self.producer):
            # With no wait, it is over before the client's thread wakes.
            self._serve(self.producer.flush, 0.001)

    def flush(self) -> None:
        """Returns once the broker has confirmed everything."""
        while self._wait(0.2):  # in short waits, so that Ctrl-C works
            pass

    def _wait(self, seconds: float) -> int:
        """Returns how many messages are still unconfirmed."""
        left = self._serve(self.producer.flush, seconds)
        Sender.confirmations += left != self._left
        self._left = left
        self.poll()
        return left

    def _serve(self, call: Callable[[float], int], seconds: float) -> int:
        try:
            return call(seconds)
        except KafkaException as error:  # a fatal one, as for a user who may write to no topic
            self._failure = self._failure or (
                f"Kafka takes no messages from this client: {error.args[0].str()}. {_ACL_ADVICE}"
            )
            raise BrokerError(self._failure) from error

    def note_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._fail(message.topic(), error)

    def _fail(self, topic: str | None, error: KafkaError) -> None:
        advice = "Check that the broker is up, and the topic's limits and permissions."
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            advice = _ACL_ADVICE
        self._failure = self._failure or (
            f"Kafka did not accept a message for topic {topic}: {error.str()}. {advice}"
        )
