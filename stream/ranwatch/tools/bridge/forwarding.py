"""The bridge's loop. It never waits for Kafka, since a gNB does not wait for it."""

import logging
import time
from collections import Counter, deque
from functools import lru_cache, partial
from threading import Event

from ranwatch.codecs.frame_output import record_encoder
from ranwatch.errors import BrokerError
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from ranwatch.tools.bridge.links import link
from ranwatch.tools.bridge.translator import Translator

log = logging.getLogger(__name__)

# What is held while Kafka is unreachable. Both are short of the producer's limits, at which it
# would wait.
MOST_WAITING = 40_000  # messages
_MOST_WAITING_BYTES = 48 * 2**20
_LOG_SECONDS = 60
_FLUSH_SECONDS = 10


class _QueueLimit:
    """Counts what waits in the producer, whose own count is of messages and not of their bytes."""

    def __init__(self) -> None:
        self._sends: deque[tuple[int, int]] = deque()  # messages and bytes, the oldest first
        self._messages = self._bytes = 0

    def take(self, payloads: list[bytes], waiting: int) -> bool:
        """Whether these fit beside the `waiting` messages, which are taken to be the newest."""
        while self._sends and self._messages - self._sends[0][0] >= waiting:
            messages, size = self._sends.popleft()
            self._messages, self._bytes = self._messages - messages, self._bytes - size
        size = sum(map(len, payloads))
        if waiting + len(payloads) > MOST_WAITING or self._bytes + size > _MOST_WAITING_BYTES:
            return False
        self._sends.append((len(payloads), size))
        self._messages, self._bytes = self._messages + len(payloads), self._bytes + size
        return True


def forward(
    source: str, site: str | None, kafka: KafkaSettings, stop: Event, frames: bool = False
) -> str:
    """Runs until `stop` is set, and returns the totals as a sentence."""
    dropped: Counter[str] = Counter()
    sent: Counter[str] = Counter()
    heard = link(source, stop, dropped)
    ensure_topics(kafka, [kafka.topic])
    sender, translator = Sender(kafka, patience_seconds=0), Translator(site, dropped)
    encoder_for = lru_cache(64)(partial(record_encoder, frames=frames))
    room = _QueueLimit()

    def totals() -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.items() if count)
        return (
            f"Sent {sent['records']:,} records and {sent['heartbeats']:,} heartbeats to "
            f"{kafka.topic}; ignored {translator.ignored:,} other messages; "
            f"dropped {causes or 'nothing'}"
        )

    logged = time.monotonic()
    for batch in heard:
        for kpis, records in translator.records(batch):
            keys, payloads = encoder_for(tuple(kpis))(records)
            if not room.take(payloads, waiting=len(sender.producer)):
                if not dropped["records_kafka_away"]:
                    log.warning(
                        "Kafka is not accepting records. New ones are dropped until it does."
                    )
                dropped["records_kafka_away"] += len(records)
                continue
            sender.send(kafka.topic, keys, payloads)
            beats = int(records.heartbeat.sum())
            sent["records"] += len(records) - beats
            sent["heartbeats"] += beats
        sender.poll()
        if time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            log.info("%s", totals())
    translator.finish()
    if lost := sender.producer.flush(_FLUSH_SECONDS):
        raise BrokerError(
            f"{totals()}.\nKafka is unreachable, and the last {lost:,} never reached it."
        )
    sender.poll()
    return totals()
