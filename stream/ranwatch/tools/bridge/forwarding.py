"""The bridge's loop. It never waits for Kafka, since a gNB does not wait for it."""

import logging
import time
from collections import Counter
from threading import Event

import msgspec

from ranwatch.errors import BrokerError
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from ranwatch.tools.bridge.links import link
from ranwatch.tools.bridge.translator import Translator

log = logging.getLogger(__name__)

# What is held while Kafka is away. Both are short of the producer's limits, at which it would wait.
MOST_WAITING = 40_000  # records
_MOST_WAITING_BYTES = 48 * 2**20
_LOG_SECONDS = 60
_FLUSH_SECONDS = 10


def forward(source: str, site: str | None, kafka: KafkaSettings, stop: Event) -> str:
    """Runs until `stop` is set, and gives the final account."""
    dropped: Counter[str] = Counter()
    sent: Counter[str] = Counter()
    heard = link(source, stop, dropped)
    ensure_topics(kafka, [kafka.topic])
    sender, translator = Sender(kafka, patience_seconds=0), Translator(site, dropped)
    encode = msgspec.json.Encoder().encode

    def account() -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.items() if count)
        return (
            f"Sent {sent['records']:,} records and {sent['heartbeats']:,} heartbeats to "
            f"{kafka.topic}; ignored {translator.ignored:,} other messages; "
            f"dropped {causes or 'nothing'}"
        )

    logged = time.monotonic()
    for batch in heard:
        keys: list[str] = []
        payloads: list[bytes] = []
        for reports in translator.reports(batch):
            encoded = list(map(encode, reports))
            room = min(MOST_WAITING, _MOST_WAITING_BYTES // max(map(len, encoded), default=1))
            if reports and len(sender.producer) + len(payloads) + len(reports) > room:
                if not dropped["records_kafka_away"]:
                    log.warning("Kafka is not taking records. New ones are dropped until it does.")
                dropped["records_kafka_away"] += len(reports)
                continue
            keys += [it.cell for it in reports]
            payloads += encoded
            beats = [it.kpis for it in reports].count(None)
            sent["records"] += len(reports) - beats
            sent["heartbeats"] += beats
        sender.send(kafka.topic, keys, payloads)
        if time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            log.info("%s", account())
    translator.finish()
    if lost := sender.producer.flush(_FLUSH_SECONDS):
        raise BrokerError(f"{account()}.\nKafka is away, and the last {lost:,} never reached it.")
    sender.poll()
    return account()
