"""Each cell's baselines, saved in a compacted topic so that they outlive a checkpoint.

They are written only from committed state, and used only for a cell that is new to the engine. So
the records that a crash repeats meet the same baselines again.
"""

import logging
import time
import zlib
from collections.abc import Callable, Container, Iterator, Mapping

import msgspec

from ranwatch.engine import layouts
from ranwatch.engine.baselines import stored
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.engine.feedback import acceptance
from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.optional_topic import OptionalTopic
from ranwatch.kafka.reader import read_topic
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_SAVE_SECONDS = 600
_LARGEST_BYTES = 2**24  # decompressed; far more than the most KPIs need


def encode(cell: StoredCell) -> bytes:
    """MessagePack in zlib's format, which has a checksum."""
    return zlib.compress(msgspec.msgpack.encode(cell), 1)


def decode(payload: bytes) -> StoredCell:
    """Raises ValueError for anything that the engine could not load."""
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(payload, _LARGEST_BYTES)
        cell = msgspec.msgpack.decode(packed, type=StoredCell)
        acceptance.decode(cell.feedback)
    except (zlib.error, msgspec.MsgspecError) as error:
        raise ValueError("it cannot be decoded") from error
    if cell.version != stored.FORMAT_VERSION:
        raise ValueError(f"it has format version {cell.version}")
    sizes = {
        "cells": layouts.STATE.itemsize,
        "baselines": len(cell.groups) * len(cell.signals) * layouts.BASELINE.itemsize,
    }
    fits = sizes == {name: len(array) for name, array in cell.arrays.items()}
    if not (inflater.eof and fits and set(cell.groups) <= set(layouts.GROUPS)):
        raise ValueError("its parts do not fit")
    return cell


def learned_baselines(kafka: KafkaSettings, group: str | None) -> dict[str, StoredCell]:
    """By cell, what a group of workers has saved. Empty if the topic is missing or hidden."""
    if kafka.baselines_topic not in list_topics(kafka):
        return {}
    entries = _read_entries(kafka, group or kafka.output_prefix, lambda: None)
    return {cell: decode(payload) for cell, (_, payload) in entries.items()}


def required_baselines(kafka: KafkaSettings, group: str | None) -> dict[str, StoredCell]:
    if found := learned_baselines(kafka, group):
        return found
    raise BrokerError(
        f"{kafka.baselines_topic} at {kafka.broker} holds no baselines of group "
        f"{group or kafka.output_prefix} for {kafka.topic}. "
        "Give the workers' own --output-prefix, --group and --topic."
    )


def _prefix(kafka: KafkaSettings, group: str) -> bytes:
    return f"{group}/{kafka.topic}/".encode()


def _read_entries(
    kafka: KafkaSettings, group: str, alive: Callable[[], None]
) -> dict[str, tuple[float, bytes]]:
    """By cell: when it was saved, and a payload that can be decoded."""
    prefix, latest, entries = _prefix(kafka, group), {}, {}
    for batch in read_topic(kafka, kafka.baselines_topic, group=group):
        alive()
        for message in batch:
            if (key := message.key() or b"").startswith(prefix):
                latest[key] = message.timestamp()[1] / 1000, message.value() or b""
    for key, (saved_at, payload) in latest.items():
        cell = key.removeprefix(prefix).decode(errors="replace")
        try:
            if payload:  # none where the entry was deleted
                decode(payload)
                entries[cell] = saved_at, payload
        except ValueError as error:
            log.warning("The saved baselines of cell %r are skipped: %s.", cell, error)
    return entries


class SavedBaselines(Mapping[str, StoredCell]):
    """The saved baselines by cell, for one consumer group and one input topic."""

    def __init__(self, kafka: KafkaSettings, group: str, metrics: Metrics) -> None:
        self._kafka = kafka
        self._group = group
        self._prefix = _prefix(kafka, group)
        self._entries: dict[str, tuple[float, bytes]] = {}  # with the epoch seconds of the saving
        self.topic = OptionalTopic(
            kafka,
            kafka.baselines_topic,
            "a fresh start will lose what the cells have learned",
            metrics.topic_unusable.labels(kafka.baselines_topic).set,
        )

    def __getitem__(self, cell: str) -> StoredCell:
        return decode(self._entries[cell][1])

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def read(self, visible: Container[str], alive: Callable[[], None]) -> None:
        """A topic that cannot be read is not written either: that would overwrite better ones."""
        if not self.topic.open(visible):
            return
        try:
            self._entries = _read_entries(self._kafka, self._group, alive)
        except Unreachable:
            self.topic.postpone()
            raise
        except BrokerError:
            self.topic.close("it cannot be read")

    def due(self, last_seen: Mapping[str, float], is_last: bool) -> list[str]:
        """The cells that have reported since they were saved, if that was long enough ago."""
        if not self.topic.is_open:
            return []
        before = time.time() - (0 if is_last else _SAVE_SECONDS)
        return [
            cell for cell, seen in last_seen.items() if self._saved_at(cell) <= min(seen, before)
        ]

    def _saved_at(self, cell: str) -> float:
        return self._entries[cell][0] if cell in self._entries else 0.0

    def save_soon(self, cell: str) -> None:
        """Makes the cell due at the next commit."""
        if cell in self._entries:
            self._entries[cell] = 0.0, self._entries[cell][1]

    def write(self, cells: Mapping[str, StoredCell]) -> None:
        payloads = list(map(encode, cells.values()))
        self.topic.send([self._prefix + cell.encode() for cell in cells], payloads)
        now = time.time()
        if self.topic.is_open:
            self._entries |= {cell: (now, it) for cell, it in zip(cells, payloads, strict=True)}
