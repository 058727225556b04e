"""Carries scattered cells' messages between partitions, through the topic of forwarded messages.

The worker that has an input partition also has the home of that number. One checkpoint holds both.
"""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np
from confluent_kafka import Consumer, Message, TopicPartition

from ranwatch.actions import now_ms
from ranwatch.codecs.wire import Decoded, Decoder
from ranwatch.kafka.offsets import offset_at
from ranwatch.kafka.sender import Sender
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing import envelopes
from ranwatch.worker.routing.envelopes import Forwarded
from ranwatch.worker.routing.outbox import Outbox

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 1  # for which progress is sent after a home has asked for it
_STALLED_SECONDS = 2
_ON_TIME_MS = 200  # between two reports
_ASK_SECONDS = 5
_REBALANCE_MS = 20_000
_STARTED_MS = now_ms()  # offsets can be reset only while no worker runs


class Forwarding:
    """Sends and receives forwarded messages. It lasts from one rebalance to the next."""

    def __init__(
        self,
        kafka: KafkaSettings,
        sender: Sender,
        metrics: Metrics,
        owner: bytes,
        partition_counts: Mapping[str, int],
    ) -> None:
        self.topic, self._input = kafka.forwarded_topic, kafka.topic
        self._owner, self._metrics = owner, metrics
        self._topic_partitions = partition_counts.get(self.topic, 1)
        self.outbox = Outbox(
            sender, self.topic, owner, partition_counts[kafka.topic], self._topic_partitions
        )
        self._reported_ms = 0
        self._asked_at = -np.inf  # monotonic seconds, like the next
        self._moved_at: dict[int, float] = {}  # when each home last had nothing overdue
        self._ends: dict[int, int] = {}  # by home: where its partition ended at the last tick

    def positions(self, partitions: Collection[Partition]) -> dict[int, int]:
        """The offset to fetch next. Homes share a partition if the topic has fewer than they."""
        places = sorted(
            (p.inbox.next_offset, p.number % self._topic_partitions) for p in partitions
        )
        return {number: offset for offset, number in reversed(places)}

    def resume(self, consumer: Consumer, partition: Partition) -> None:
        """Makes sure that the topic holds the home's next offset."""
        inbox, place = partition.inbox, self._place_of(partition)
        oldest, end = consumer.get_watermark_offsets(place, _ASK_SECONDS)
        if not oldest <= inbox.next_offset <= end:
            if inbox.next_offset:
                log.warning(
                    "Input in %s[%d] was deleted before it was read.", self.topic, place.partition
                )
                self._metrics.fresh_starts.labels("input_deleted").inc()
            inbox.next_offset = oldest

    def skip(self, consumer: Consumer, partition: Partition) -> None:
        """Skips what was forwarded to the home before the workers started again."""
        since_ms = max(now_ms() - _REBALANCE_MS, _STARTED_MS)
        partition.inbox.next_offset = offset_at(consumer, self._place_of(partition), since_ms)

    def _place_of(self, home: Partition) -> TopicPartition:
        return TopicPartition(self.topic, home.number % self._topic_partitions)

    def send(self, forwarded: list[tuple[int, Forwarded]]) -> None:
        for home, message in forwarded:
            self.outbox.add(home, message)
        self._metrics.forwarded.inc(len(forwarded))

    def receive(
        self, messages: list[Message], partitions: Collection[Partition], decoder: Decoder
    ) -> tuple[list[Forwarded], list[int], Decoded]:
        """The input messages that are now due, the home of each, and their records in order."""
        due: list[Forwarded] = []
        homes: list[int] = []
        turns: list[int] = []  # the envelope that made each due: the sort keeps this order
        for turn, message in enumerate(messages):
            envelope = envelopes.decode(message.value()) if message.key() == self._owner else None
            for partition in partitions:
                inbox, offset = partition.inbox, message.offset() or 0
                is_ours = partition.number % self._topic_partitions == message.partition()
                if not is_ours or offset < inbox.next_offset:
                    continue
                inbox.next_offset, partition.uncommitted = offset + 1, True
                if envelope and envelope.home == partition.number:
                    if envelope.asks:
                        self._asked_at = time.monotonic()
                    found = inbox.add(envelope)
                    if found or not inbox.held:
                        self._moved_at[partition.number] = time.monotonic()
                    due += sorted(found, key=lambda it: (it.partition, it.offset))
                    homes += [partition.number] * len(found)
                    turns += [turn] * len(found)
        return due, homes, _in_order(decoder.decode([it.value for it in due]), due, turns)

    def as_input(self, messages: list[Forwarded]) -> list[Message]:
        """The messages as they were in the input topic, so that dead letters name that place."""
        return [Message(self._input, it.partition, it.offset, it.key, it.value) for it in messages]

    def is_keeping_up(self, partition: Partition, reader: Consumer) -> bool:
        """Whether the home has been given all its records, so that a cell's silence is real."""
        inbox, number = partition.inbox, partition.number
        end = reader.get_watermark_offsets(self._place_of(partition), cached=True)[1]
        has_read = end >= 0 and inbox.next_offset >= self._ends.get(number, end)
        self._ends[number] = end
        has_waited = time.monotonic() - self._moved_at.get(number, -np.inf) > _STALLED_SECONDS
        return has_read and not (inbox.is_behind or (inbox.held and has_waited))

    def report(self, partitions: Collection[Partition], at_end: Collection[int]) -> None:
        """Sends the progress if some home needs it, and pauses partitions that are far ahead."""
        # While the worker is held up, the client's queue fills and it stops fetching. So a
        # partition's end may be as old as the last report.
        known_ms = min(now_ms(), self._reported_ms + _ON_TIME_MS)
        self._reported_ms = now_ms()
        until_ms = max((partition.inbox.until_ms for partition in partitions), default=0)
        for partition in partitions:
            if partition.number in at_end and not partition.is_paused:
                self.outbox.note_end(partition.number, known_ms)
            partition.is_paused = self.outbox.is_too_far_ahead(partition.number, until_ms)
        asks = self.outbox.has_changes or any(
            it.inbox.held or it.inbox.is_behind or it.is_paused for it in partitions
        )
        if asks or time.monotonic() - self._asked_at < _ANSWER_SECONDS:
            self.outbox.send_progress({it.number: it.reads_promptly for it in partitions}, asks)


def _in_order(decoded: Decoded, messages: list[Forwarded], turns: list[int]) -> Decoded:
    """The records of the forwarded cells, in the order of sending.

    It has no refusals, because the worker that forwarded a message has published those.
    """
    records, position = decoded.records, decoded.message
    wanted = [messages[at].cells for at in position.tolist()]
    names = list(map(dict.get, wanted, records.cell))
    is_wanted = [name is not None for name in names]
    rows = np.flatnonzero(is_wanted)
    records = replace(records[rows], cell=list(compress(names, is_wanted)))  # type: ignore[arg-type]
    position = position[rows]
    sent_ms = np.array([message.sent_ms for message in messages], np.int64)
    order = np.lexsort((records.ts, sent_ms[position], np.array(turns, np.int64)[position]))
    return Decoded(records[order], position[order], [], 0)
