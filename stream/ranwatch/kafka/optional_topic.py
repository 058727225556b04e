"""A topic that the worker can do without, because its ACLs may not cover it yet."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError

from ranwatch.errors import BrokerError
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
UNUSABLE = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
)


class _Sender(Sender):
    """Notes that its topic is forbidden or missing. Any other failure raises, as usual."""

    refusal: str | None = None

    def _fail(self, topic: str | None, error: KafkaError) -> None:
        if error.code() in UNUSABLE:
            self.refusal = error.str()
        elif not self.refusal:
            super()._fail(topic, error)


class TopicState(ABC):
    """Whether a topic can be used. While it cannot, it is tried again each minute."""

    def __init__(
        self, kafka: KafkaSettings, name: str, loss: str, show: Callable[[bool], None]
    ) -> None:
        """`loss` says what is lost without the topic, and `show` is told whether it is unusable."""
        self.name = name
        self._kafka = kafka
        self._loss = loss
        self._show = show
        self._is_unusable = False
        self._retry_at = 0.0
        show(False)
        with suppress(BrokerError):  # `open` says that it is missing
            ensure_topics(kafka, [name])

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @property
    def is_due(self) -> bool:
        """Whether it is time to try `open` again."""
        return not self.is_open and time.monotonic() >= self._retry_at

    def close(self, cause: str) -> None:
        if not self._is_unusable:
            log.warning(
                "Cannot use topic %s: %s. Scoring continues, but %s. Create the topic, and add the "
                "ACLs that docs/operating.md lists.",
                self.name,
                cause,
                self._loss,
            )
        self.postpone()
        self._is_unusable = True
        self._show(True)

    def postpone(self) -> None:
        """Closes the topic until the next try, with no warning."""
        self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _note_usable(self) -> None:
        if self._is_unusable:
            log.info("Topic %s can now be used.", self.name)
            self._is_unusable = False
            self._show(False)


class OptionalTopic(TopicState):
    """An optional topic that is written to. While it cannot be used, messages are dropped."""

    _sender: _Sender | None = None  # None while the topic is closed
    _has_sent = False  # since the last flush

    @property
    def is_open(self) -> bool:
        return self._sender is not None

    def open(self, visible: Container[str]) -> bool:
        """`visible` holds the topics that this user can see."""
        if self.name not in visible:
            self.close("it is missing or hidden, and cannot be created")
        elif not self._sender:
            self._sender = _Sender(self._kafka, patience_seconds=0)
        return self.is_open

    def postpone(self) -> None:
        if self._sender:
            self._sender.producer.purge()
        self._sender, self._has_sent = None, False
        super().postpone()

    def send(self, keys: list[Any], values: Sequence[bytes], **options: Any) -> None:
        if self._sender and values:
            self._sender.send(self.name, keys, values, **options)
            self._has_sent = True
            if self._sender.refusal:
                self.close(self._sender.refusal)

    def flush(self) -> None:
        """Returns once Kafka has confirmed all that was sent, or has refused the topic."""
        if not (self._sender and self._has_sent):
            return
        self._sender.flush()
        self._has_sent = False
        if self._sender.refusal:
            self.close(self._sender.refusal)
        else:
            self._note_usable()
