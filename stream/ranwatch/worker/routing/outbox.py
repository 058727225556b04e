"""Sends input on to its cells' homes, and tells every home how far each partition has got."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from ranwatch.kafka.sender import Sender
from ranwatch.worker.routing import envelopes
from ranwatch.worker.routing.envelopes import Envelope, Forwarded, Progress

_ENVELOPE_BYTES = 2**19
_AHEAD_BYTES = 2**22  # that a partition may forward past the slowest, before it waits
_IN_TRANSIT_MS = 250  # from a producer's timestamp until we have fetched its message


@dataclass
class _Source:
    until_ms: int = 0
    ahead: deque[tuple[int, int]] = field(default_factory=deque)  # each message's time and size
    ahead_bytes: int = 0


class Outbox:
    def __init__(
        self, sender: Sender, topic: str, key: bytes, homes: int, topic_partitions: int
    ) -> None:
        """The input has `homes` partitions, and `topic` has `topic_partitions`."""
        self._sender, self._topic, self._key = sender, topic, key
        self._homes, self._topic_partitions = homes, topic_partitions
        self._sources: dict[int, _Source] = defaultdict(_Source)
        self._queued: dict[int, list[Forwarded]] = defaultdict(list)  # by home
        self._queued_bytes: dict[int, int] = defaultdict(int)
        self.has_changes = False  # since the last progress was sent

    def add(self, home: int, message: Forwarded) -> None:
        size = len(message.value) + len(message.key or b"") + 32 * (1 + len(message.cells))
        if self._queued_bytes[home] + size > _ENVELOPE_BYTES:
            self._send(home)
        self._queued[home].append(message)
        self._queued_bytes[home] += size
        source = self._sources[message.partition]
        source.ahead.append((message.sent_ms, size))
        source.ahead_bytes += size
        self.has_changes = True

    def note_read(self, partition: int, sent_ms: int) -> None:
        """The partition has been read up to a message with this timestamp."""
        source = self._sources[partition]
        source.until_ms = max(source.until_ms, sent_ms)

    def note_end(self, partition: int, at_ms: int) -> None:
        self.note_read(partition, at_ms - _IN_TRANSIT_MS)

    def is_too_far_ahead(self, partition: int, until_ms: int) -> bool:
        """Whether a partition must pause, since too many of its messages wait for a slower one."""
        source = self._sources[partition]
        while source.ahead and source.ahead[0][0] < until_ms:
            source.ahead_bytes -= source.ahead.popleft()[1]
        return source.ahead_bytes > _AHEAD_BYTES and source.until_ms > until_ms

    def send_progress(self, is_keeping_up: Mapping[int, bool], asks: bool) -> None:
        """Tells every home how far this worker's partitions have been forwarded."""
        progress = [Progress(n, self._sources[n].until_ms, it) for n, it in is_keeping_up.items()]
        for home in range(self._homes):
            self._send(home, progress, asks)
        self.has_changes = False

    def send_queued(self) -> None:
        for home in list(self._queued):
            self._send(home)

    def _send(self, home: int, progress: list[Progress] | None = None, asks: bool = False) -> None:
        messages, self._queued_bytes[home] = self._queued.pop(home, []), 0
        if messages or progress:
            value = envelopes.encode(Envelope(home, self._homes, messages, progress or [], asks))
            partition = home % self._topic_partitions
            self._sender.send(self._topic, [self._key], [value], partition=partition)
