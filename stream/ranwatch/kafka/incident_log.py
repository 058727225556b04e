"""Reads incidents back from their topic."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from ranwatch.events import Incident
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings

SOURCE_HEADER = "source"  # group/topic/partition of the records that an incident came from


class IncidentLog:
    """Each incident's close if it has one, and else its open. Repeats change nothing."""

    def __init__(self) -> None:
        self.latest: dict[str, Incident] = {}
        self._decode = msgspec.json.Decoder(Incident).decode

    def add(self, messages: Iterable[Message]) -> list[Incident]:
        """Returns the events that are news."""
        news = []
        for message in messages:
            with suppress(msgspec.DecodeError, UnicodeError):  # another program's message
                event = self._decode(message.value() or b"")
                known = self.latest.get(event.id)
                if known is None or (known.event, event.event) == ("open", "close"):
                    self.latest[event.id] = event
                    news.append(event)
        return news


def latest_incidents(
    kafka: KafkaSettings, group: str = "ranwatch", source: bytes | None = None
) -> list[Incident]:
    """The latest event of each incident on the topic, or of those from one `source`."""
    incidents = IncidentLog()
    for batch in read_topic(kafka, kafka.incidents_topic, group=group):
        incidents.add(
            message
            for message in batch
            if source is None or (SOURCE_HEADER, source) in (message.headers() or [])
        )
    return list(incidents.latest.values())
