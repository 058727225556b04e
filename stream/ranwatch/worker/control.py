"""Gives operators' actions to the engine, each at one offset of each partition.

An action applies before the first input that was sent after it, or at once where none is waiting.
So a backlog is scored as it would have been live. The state is then committed, before anything
is published under it: a replay after a crash begins with the action in force.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from confluent_kafka import Message

from ranwatch.actions import Action, now_ms
from ranwatch.kafka.action_feed import ActionFeed
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker.baselines import SavedBaselines
from ranwatch.worker.partition import Partition
from ranwatch.worker.scoring import Scoring

_KEPT_MS = 30 * 86_400_000  # after the end of maintenance
_REPEATED_COMMITS = 3  # the work of an earlier owner has been repeated within this many


@dataclass
class _Queue:
    """The actions that one partition has not applied yet."""

    partition: Partition
    assigned_at: float = field(default_factory=time.monotonic)
    waiting: list[Action] = field(default_factory=list)  # the oldest first
    due_ms: float = math.inf  # when the next was given, or the next maintenance ends
    is_stale: bool = True  # those two must be computed again


class Control:
    _commit: Callable[[], object]

    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        metrics: Metrics,
        baselines: SavedBaselines,
        commit_seconds: float,
    ) -> None:
        self.feed = ActionFeed(kafka, group, metrics.topic_unusable.labels(kafka.control_topic).set)
        self._topic = kafka.topic
        self._baselines = baselines
        self._repeating_seconds = _REPEATED_COMMITS * commit_seconds
        self._queues: dict[int, _Queue] = {}

    def open(
        self,
        partition_counts: dict[str, int],
        alive: Callable[[], None],
        commit: Callable[[], object],
    ) -> None:
        """Reads the actions so far. Call it before each assignment's input is read."""
        self._commit = commit
        self.feed.open(partition_counts, alive)

    def note_assigned(self, partition: Partition) -> None:
        self._queues[partition.number] = _Queue(partition)

    def split(self, scoring: Scoring, messages: list[Message]) -> Iterator[list[Message]]:
        """The batch in parts, with the actions that fall between them applied and committed."""
        self._poll()
        while found := self._first_due(scoring, messages):
            position, queue, sent_ms = found
            if position:
                yield messages[:position]
            messages = messages[position:]
            self._apply(scoring, queue, [it for it in queue.waiting if it.ts <= sent_ms], sent_ms)
            self._commit()
        yield messages

    def _first_due(
        self, scoring: Scoring, messages: list[Message]
    ) -> tuple[int, _Queue, int] | None:
        """The first message that must wait for an action, with its queue and its timestamp."""
        now = now_ms()
        queues = (self._queue(scoring, partition) for partition in scoring.partitions.values())
        due = {(self._topic, it.partition.number): it for it in queues if it.due_ms <= now}
        if not due:
            return None
        for position, message in enumerate(messages):
            queue = due.get((message.topic() or "", message.partition() or 0))
            if queue and (sent_ms := message.timestamp()[1]) >= queue.due_ms:
                return position, queue, min(sent_ms, now)
        return None

    def catch_up(self, scoring: Scoring, partition: Partition, is_at_end: bool) -> bool:
        """Applies what need not wait for any input. True if that changed the state."""
        self._poll()
        queue, feedback = self._queue(scoring, partition), scoring.engine.detection.feedback
        is_repeating = partition.next_offset < partition.repeats_until and (
            time.monotonic() - queue.assigned_at < self._repeating_seconds
        )
        if is_at_end:
            ready, reached_ms = queue.waiting, now_ms()
        elif is_repeating:
            ready, reached_ms = [], 0
        else:  # maintenance by the wall clock waits for the input that was sent before it
            ready = [it for it in queue.waiting if not self._subject(it).is_by_wall_clock]
            reached_ms = 0
        changed = bool(ready) or queue.due_ms <= reached_ms
        if changed:
            self._apply(scoring, queue, ready, reached_ms)
        if cells := feedback.reach_maintenance(partition.number, scoring.silent_ms):
            scoring.apply_controls(partition, cells)
        return changed or bool(cells)

    def _apply(self, scoring: Scoring, queue: _Queue, ready: list[Action], reached_ms: int) -> None:
        """The partition's input is scored up to `reached_ms`, so some maintenance may be over."""
        partition, feedback = queue.partition, scoring.engine.detection.feedback
        silent_ms, cells = scoring.silent_ms, []
        for action in ready:
            cells += feedback.apply(action, partition.number, reached_ms, silent_ms)
            if action.incident:
                self._baselines.save_soon(action.cell)
        cells += feedback.end_holds(partition.number, reached_ms, silent_ms)
        feedback.drop(partition.number, partial(self._is_obsolete, now=now_ms()))
        scoring.apply_controls(partition, cells)
        if partition.next_offset < partition.repeats_until:
            partition.audit_offset = max(partition.audit_offset or 0, partition.repeats_until)
        queue.is_stale = True

    def _poll(self) -> None:
        self.feed.poll()
        if self.feed.has_changes:
            self.feed.has_changes = False
            for queue in self._queues.values():
                queue.is_stale = True

    def _queue(self, scoring: Scoring, partition: Partition) -> _Queue:
        queue = self._queues.get(partition.number)
        if queue is None or queue.partition is not partition:
            queue = self._queues[partition.number] = _Queue(partition)
        if queue.is_stale:
            queue.is_stale = False
            feedback, now = scoring.engine.detection.feedback, now_ms()
            queue.waiting = [
                action
                for action in self.feed.log.actions()
                if action.kind != "acknowledge" and not self._is_obsolete(action, now)
                if not feedback.has(action, partition.number)
            ]
            end = feedback.holds_until(partition.number)
            first = queue.waiting[0].ts if queue.waiting else math.inf
            queue.due_ms = min(first, math.inf if end is None else end)
        return queue

    def _subject(self, action: Action) -> Action:
        """An undo is treated as what it undoes."""
        return self.feed.log.by_id.get(action.undoes or "", action)

    def _is_obsolete(self, action: Action, now: int) -> bool:
        subject = self._subject(action)
        return subject.kind == "maintenance" and max(subject.ts, subject.span[1]) < now - _KEPT_MS
