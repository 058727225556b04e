"""Reads incidents back from their topic."""

from collections.abc import Callable, Iterable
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
        """Returns the events that were not known before."""
        added = []
        for message in messages:
            with suppress(msgspec.DecodeError, UnicodeError):  # another program's message
                event = self._decode(message.value() or b"")
                known = self.latest.get(event.id)
                if known is None or (known.event, event.event) == ("open", "close"):
                    self.latest[event.id] = event
                    added.append(event)
        return added


def latest_incidents(kafka: KafkaSettings) -> list[Incident]:
    """The latest event of each incident on the topic."""
    incidents = IncidentLog()
    for batch in read_topic(kafka, kafka.incidents_topic):
        incidents.add(batch)
    return list(incidents.latest.values())


def unclosed_incidents(
    kafka: KafkaSettings, group: str, sources: list[bytes], alive: Callable[[], None]
) -> list[list[Incident]]:
    """For each source, the incidents that it opened and that nobody has closed."""
    incidents = IncidentLog()
    opened: dict[object, list[str]] = {source: [] for source in sources}
    for batch in read_topic(kafka, kafka.incidents_topic, group=group):
        alive()  # so that reading a long history is not taken for a hang
        for message in batch:
            ids = opened.get(dict(message.headers() or []).get(SOURCE_HEADER), [])
            ids += [event.id for event in incidents.add([message]) if event.event == "open"]
    latest = incidents.latest
    return [[latest[id] for id in ids if latest[id].event == "open"] for ids in opened.values()]
