"""Writes operators' actions to the control topic, and reads them back."""

import logging
from collections.abc import Iterable, Sequence

import msgspec
from confluent_kafka import Message

from ranwatch.actions import Action
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 15


class ActionLog:
    """The actions on the topic, by id. Repeats change nothing, and a tombstone removes one."""

    def __init__(self) -> None:
        self.by_id: dict[str, Action] = {}
        self.skipped = 0  # messages that are no action
        self._decode = msgspec.json.Decoder(Action).decode

    def add(self, messages: Iterable[Message]) -> list[Action]:
        """Returns the actions that are new."""
        added, first_skip = [], None
        for message in messages:
            if (payload := message.value()) is None:
                self.by_id.pop((message.key() or b"").decode(errors="replace"), None)
                continue
            try:
                action = self._decode(payload)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self.skipped += 1
                place = message.topic(), message.partition(), message.offset()
                first_skip = first_skip or (*place, str(error))
                continue
            if action.id not in self.by_id:
                self.by_id[action.id] = action
                added.append(action)
        if first_skip:
            log.warning("Skipped %s[%d] at offset %d, which is not an action: %.200r", *first_skip)
        return added

    def actions(self) -> list[Action]:
        """The oldest first."""
        return sorted(self.by_id.values(), key=lambda action: action.ts)


def read_actions(kafka: KafkaSettings) -> list[Action]:
    """All actions on the topic, the oldest first. `actions.in_force` says which still count."""
    found = ActionLog()
    if kafka.control_topic in list_topics(kafka):
        for batch in read_topic(kafka, kafka.control_topic):
            found.add(batch)
    return found.actions()


def write_actions(kafka: KafkaSettings, actions: Sequence[Action]) -> None:
    """Returns once Kafka has confirmed them. Creates the topic if it is missing."""
    ensure_topics(kafka, [kafka.control_topic])
    sender = Sender(kafka, _PATIENCE_SECONDS)
    keys = [action.id for action in actions]
    # One partition keeps them in order, and is one that every reader knows of.
    sender.send(kafka.control_topic, keys, list(map(msgspec.json.encode, actions)), partition=0)
    sender.flush()
