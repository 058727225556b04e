"""Follows the topics, outside any consumer group. Incidents and cell summaries go to the store,
and the operators' actions, which are few, stay in memory."""

import logging
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from ranwatch.actions import Action, now_ms
from ranwatch.console import store
from ranwatch.console.ingest import Ingest, Kind, TopicMessage, checksum
from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.action_log import ActionLog
from ranwatch.kafka.connection import client_config, describe_cluster
from ranwatch.settings import KafkaSettings
from ranwatch.terminal import printable

log = logging.getLogger(__name__)

# Of one partition's summaries: a week of one cell. A week of 1,000 cells would take hours to read.
MOST_BACKLOG = 600_000
_BATCH, _BATCH_SECONDS = 5000, 0.5
_PROBE_SECONDS = 2
_PATIENCE_SECONDS = 5
_OVERDUE_SECONDS = 15  # with no answer from Kafka, whatever the follower is stuck in

Place = tuple[Kind, int]  # with the partition


class Status(NamedTuple):
    problem: str | None = None  # why nothing is being read
    missing: tuple[str, ...] = ()  # topics
    behind: int | None = None  # messages; None until Kafka has answered
    at: float = 0.0  # when it last did, by time.monotonic

    @property
    def is_current(self) -> bool:
        return self.problem is None and self.behind == 0


class _RestartReading(Exception):
    """The topics have changed, or the process was paused."""


class Follower:
    def __init__(self, kafka: KafkaSettings, path: Path) -> None:
        self._kafka = kafka
        self._path = path
        self._config = client_config(kafka) | {
            "group.id": kafka.output_prefix,  # neither joined nor committed to
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 200,
            "fetch.min.bytes": 2**16,
            "fetch.queue.backoff.ms": 10,
            # These bound the memory that a backlog takes. The last two count compressed bytes.
            "queued.min.messages": 2 * _BATCH,
            "queued.max.messages.kbytes": 16_384,
            "max.partition.fetch.bytes": 2**18,
            "fetch.max.bytes": 2**20,
        }
        self._topics: dict[Kind, str] = {
            "incidents": kafka.incidents_topic,
            "cells": kafka.cells_topic,
            "actions": kafka.control_topic,
        }
        self._actions: dict[str, Action] = {}  # replaced and never changed, as pages read it
        self._unread_actions: dict[str, Action] = {}  # given here, and not yet read back
        self._status = Status()
        self._has_warned = False

    @property
    def status(self) -> Status:
        status = self._status
        if status.behind is not None and time.monotonic() - status.at > _OVERDUE_SECONDS:
            return Status(f"Kafka at {self._kafka.broker} has stopped answering.")
        return status

    def actions(self) -> list[Action]:
        """The oldest first."""
        return sorted((self._unread_actions | self._actions).values(), key=lambda action: action.ts)

    def note_given(self, action: Action) -> None:
        """Remembers an action at once, so that the next page already shows it."""
        self._unread_actions[action.id] = action

    def run(self, stop: threading.Event) -> None:
        """Keeps trying until `stop` is set. `status` says how it goes."""
        while not stop.is_set():
            try:
                with closing(store.connect(self._path)) as database:
                    self._follow(Ingest(database), stop)
            except _RestartReading:
                self._status = Status()
            except (BrokerError, KafkaException, sqlite3.OperationalError) as error:
                self._note_problem(error)
                stop.wait(1)

    def _note_problem(self, error: Exception) -> None:
        problem = str(error)
        if isinstance(error, KafkaException):
            problem = f"Kafka at {self._kafka.broker} does not answer: {error.args[0].str()}."
        elif isinstance(error, sqlite3.Error):
            problem = f"Cannot write to the store {self._path}: {error}."
        if self._status.problem is None:
            log.warning("%s The console keeps trying.", printable(problem.replace("\n", " ")))
        self._status = Status(problem)

    def _follow(self, ingest: Ingest, stop: threading.Event) -> None:
        ingest.expire(now_ms())
        describe_cluster(self._kafka)  # if Kafka is unreachable, this gives the clearest error
        # A request on the reader would wait for its fetch, so another client is used.
        with (
            closing(Consumer(self._config)) as reader,
            closing(Consumer(self._config)) as metadata_client,
        ):
            ranges = self._ranges(metadata_client)
            reading = _Reading(reader, ingest, self._topics, ranges)
            kinds = {kind for kind, _ in ranges}
            missing = tuple(topic for kind, topic in self._topics.items() if kind not in kinds)
            asked = time.monotonic()
            while not stop.is_set():
                if time.monotonic() - asked > _OVERDUE_SECONDS:
                    raise _RestartReading  # the process was paused, so what comes next is not new
                if time.monotonic() - asked > _PROBE_SECONDS:
                    reading.note_ranges(self._ranges(metadata_client))
                    ingest.expire(now_ms())
                    asked = time.monotonic()
                if reading.read() and not self._has_warned:
                    self._has_warned = True
                    log.warning("Skipping messages that are not incidents or cell summaries.")
                if not reading.lag("actions"):
                    self._actions = dict(reading.actions.by_id)
                    for id in self._unread_actions.copy().keys() & self._actions.keys():
                        del self._unread_actions[id]
                if self._status.problem:
                    log.info("Reading from Kafka again.")
                self._status = Status(None, missing, reading.behind, asked)

    def _ranges(self, metadata_client: Consumer) -> dict[Place, range]:
        """The offsets that each partition has."""
        known = metadata_client.list_topics(timeout=_PATIENCE_SECONDS).topics
        for topic in self._topics.values():
            if topic in known and (error := known[topic].error):
                raise Unreachable(f"Cannot read topic {topic}: {error.str()}.")
        places = [
            (kind, partition)
            for kind, topic in self._topics.items()
            if topic in known
            for partition in known[topic].partitions
        ]

        def ends(which: int) -> list[int]:
            asked = [TopicPartition(self._topics[kind], number, which) for kind, number in places]
            answers = metadata_client.offsets_for_times(asked, _PATIENCE_SECONDS) if asked else []
            for answer in answers:
                if answer.error:
                    raise Unreachable(f"Cannot read topic {answer.topic}: {answer.error.str()}.")
            return [answer.offset for answer in answers]

        return dict(zip(places, map(range, ends(OFFSET_BEGINNING), ends(OFFSET_END)), strict=True))


class _Reading:
    """One reading session, which lasts as long as the partitions stay the same."""

    def __init__(
        self, reader: Consumer, ingest: Ingest, topics: dict[Kind, str], ranges: dict[Place, range]
    ) -> None:
        self._reader, self._ingest, self._topics = reader, ingest, topics
        self._kinds = {topic: kind for kind, topic in topics.items()}
        self._next: dict[Place, int] = {}
        self._to_verify: dict[Place, int] = {}  # the checksum of the first message that comes
        self._assigned: set[Kind] = set()
        self._ends = {place: offsets.stop for place, offsets in ranges.items()}
        self.behind: int | None = None
        self.actions = ActionLog()
        for kind in topics:
            self._resume(kind, {number: it for (k, number), it in ranges.items() if k == kind})
        self._trim(ranges)
        self._assign("actions")
        self._assign("incidents")

    def _resume(self, kind: Kind, ranges: dict[int, range]) -> None:
        stored = self._ingest.positions(kind)
        is_past_end = any(it.offset >= ranges.get(p, range(0)).stop for p, it in stored.items())
        # The topic is new or gone. If it is gone, only incidents are deleted: they hold UE ids.
        if is_past_end and (ranges or kind == "incidents"):
            self._ingest.clear(kind)
            stored = {}
        for partition, offsets in ranges.items():
            wanted = offsets[-MOST_BACKLOG:] if kind == "cells" else offsets
            self._next[kind, partition] = wanted.start
            if partition in stored and stored[partition].offset in wanted:
                self._next[kind, partition], self._to_verify[kind, partition] = stored[partition]

    def _assign(self, kind: Kind) -> None:
        self._assigned.add(kind)
        starts = [(number, start) for (k, number), start in self._next.items() if k == kind]
        if starts:
            topic = self._topics[kind]
            self._reader.incremental_assign([TopicPartition(topic, *start) for start in starts])

    def _trim(self, ranges: dict[Place, range]) -> None:
        self._ingest.trim({n: it.start for (kind, n), it in ranges.items() if kind == "incidents"})

    def lag(self, kind: Kind) -> int:
        return sum(max(end - self._next[at], 0) for at, end in self._ends.items() if at[0] == kind)

    def note_ranges(self, ranges: dict[Place, range]) -> None:
        if ranges.keys() != self._ends.keys() or any(
            offsets.stop < self._ends[place] for place, offsets in ranges.items()
        ):
            raise _RestartReading
        self._trim(ranges)
        self.behind = sum(map(self.lag, self._topics))  # of the last probe's ends
        self._ends = {place: offsets.stop for place, offsets in ranges.items()}

    def read(self) -> int:
        """Stores one batch. Returns how many of its messages were skipped."""
        # The incidents come first, so that each can keep its cell's history as that goes by.
        if "cells" not in self._assigned and not self.lag("incidents"):
            self._assign("cells")
        entries: defaultdict[Kind, list[TopicMessage]] = defaultdict(list)
        is_live = self.behind == 0
        messages = self._reader.consume(_BATCH, _BATCH_SECONDS if is_live else 0.1)
        now = now_ms()
        for message in filter(self._is_new, messages):
            kind, sent = self._kinds[message.topic() or ""], message.timestamp()[1]
            if kind == "actions":
                self.actions.add([message])
                continue
            # By our own clock where we can, since the worker's may be set differently.
            published = now if (is_live and kind == "cells") or sent < 0 else min(sent, now)
            place = message.partition() or 0, message.offset() or 0
            entries[kind].append(TopicMessage(*place, published, message.value() or b""))
        skipped = sum(self._ingest.add(kind, batch) for kind, batch in entries.items())
        if not is_live:
            self.behind = sum(map(self.lag, self._topics))
        return skipped

    def _is_new(self, message: Message) -> bool:
        error = message.error()
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return False  # we need no group
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise BrokerError(f"Cannot read from Kafka: {error.str()}. Check the topics and ACLs.")
        kind = self._kinds[message.topic() or ""]
        place = kind, message.partition() or 0
        self._next[place] = (message.offset() or 0) + (error is None)
        if error or place not in self._to_verify:
            return not error
        if self._to_verify.pop(place) != checksum(message.value() or b""):
            log.warning("Topic %s is not the one that was read. Starting again.", message.topic())
            self._ingest.clear(kind)
            raise _RestartReading
        return False
