"""Owns the partitions that the group gives this process: restores, feeds and commits them."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ranwatch.bundle.reload import LiveModel
from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.connection import is_final, list_topics
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings, WorkerSettings
from ranwatch.worker.baselines import SavedBaselines
from ranwatch.worker.control import Control
from ranwatch.worker.health import Health
from ranwatch.worker.keeping_up import KeepingUp
from ranwatch.worker.outputs import Outputs
from ranwatch.worker.partition import Partition
from ranwatch.worker.recovery import Recovery
from ranwatch.worker.routing.service import Routing
from ranwatch.worker.scoring import Scoring
from ranwatch.worker.topics import Topics

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_RENEW_SECONDS = 3600  # an idle partition's checkpoint is written again before it expires


class Worker:
    def __init__(
        self,
        kafka: KafkaSettings,
        settings: WorkerSettings,
        model: LiveModel,
        health: type[Health] = Health,
    ) -> None:
        self._topics = Topics(kafka)
        self.kafka = kafka
        self.settings = settings
        self.group = settings.group or kafka.output_prefix
        self.metrics = Metrics(self.group, settings.worst_ues)
        self.metrics.show_model(model.bundle.manifest, refused=False)
        self.health = health(kafka, self.metrics)
        self._model = model
        self._outputs = Outputs(kafka, self.group, self.metrics, settings.frames)
        self._baselines = SavedBaselines(kafka, self.group, self.metrics)
        self._routing = Routing(
            kafka, self.group, self.metrics, self._outputs.sender, self.health.note_turn
        )
        self._recovery = Recovery(
            kafka, self.group, self._topics, model, self._routing, self.metrics
        )
        self._control = Control(
            kafka, self.group, self.metrics, self._baselines, settings.commit_seconds
        )
        self._scoring = self._new_scoring()
        self._scoring.engine.release()
        self._scoring.engine.drop_cells()  # compiles the engine now, before records wait for it
        self._keeping_up = KeepingUp()
        self._commit_queue: list[Partition] = []  # those whose regular commit is due
        self._has_scored = False  # since the last call of `between_batches`
        self._last_tick = self._last_commit = self._last_renewal = time.monotonic()

    def process(self, messages: list[Message]) -> None:
        for part in self._control.split(self._scoring, messages):
            self._scoring.process(part)
        self._has_scored = True

    def skip(self, error: Message) -> TopicPartition:
        """Refuses one message that cannot be decompressed, and returns where to go on from."""
        partition = self._scoring.partitions[error.partition() or 0]
        offset = max(error.offset() or 0, partition.next_offset)  # an error names its batch's first
        self._outputs.unreadable(partition.number, offset)
        partition.next_offset, partition.uncommitted = offset + 1, True
        return TopicPartition(self.kafka.topic, partition.number, offset + 1)

    def positions(self) -> dict[tuple[str, int], int]:
        """The offset to fetch next, by topic and partition, of those that are to be fetched."""
        partitions = self._scoring.partitions.values()
        wanted = {
            (self.kafka.topic, p.number): p.next_offset for p in partitions if not p.is_paused
        }
        return wanted | self._routing.positions(partitions)

    def assign(self, consumer: Consumer, numbers: list[int]) -> bool:
        """Restores newly assigned partitions to their last commit. If False, ask again."""
        scoring, alive = self._scoring, self.health.note_turn
        try:
            self._topics.check(self.health)
            partition_counts = self._topics.partition_counts
            self._outputs.cells.open(partition_counts)
            self._baselines.read(partition_counts, alive)
            self._routing.open(partition_counts, self._topics.input_id, scoring.decoder)
            self._routing.survey_if_new(consumer)
            self._control.open(partition_counts, alive, lambda: self.commit(consumer))
            wanted = [number for number in numbers if number not in scoring.partitions]
            for committed in self._recovery.committed(consumer, wanted):
                partition = self._recovery.restore(consumer, scoring, committed)
                scoring.partitions[partition.number] = partition
                self._control.note_assigned(partition)
                alive()
            self._routing.resume(consumer, scoring.partitions.values())
        except (KafkaException, Unreachable) as error:
            self._warn_or_raise(error, "Cannot restore the partitions yet")
            return False
        # A fresh start is committed before it gives any output, so the next owner knows of it.
        if not self.commit(consumer):
            return False
        resumed = len(self._scoring.engine.tracker.series)
        log.info(
            "Reading partitions %s of %s; resumed %d series.", numbers, self.kafka.topic, resumed
        )
        self.health.joined = True
        return True

    def revoke(self) -> None:
        """Forgets all partitions. Whatever is not committed, their next owner does again."""
        self._scoring.flush_counts()
        self._scoring = self._new_scoring()
        self._keeping_up = KeepingUp()
        self._commit_queue = []
        self.health.joined = False
        self.metrics.cells, self.metrics.lags = {}, {}

    def between_batches(self, consumer: Consumer, reader: Consumer) -> None:
        """`consumer` is the group's member, and `reader` is the client that fetches."""
        self.health.note_turn()
        if self._commit_queue:
            self._commit_next(consumer)
        self._has_scored = False
        if self._routing.tick() and self.health.joined:
            self._route(consumer, reader)
        now = time.monotonic()
        if now - self._last_tick < _TICK_SECONDS:
            return
        self._outputs.sender.poll()
        # If the input topic is deleted or created again, the consumer just receives nothing, or
        # reads the new topic from the old offsets. It may have lost its partitions too, so the
        # check in `assign` is not enough.
        if self._topics.input_id not in ("", self.health.topic_id):
            with suppress(KafkaException, Unreachable):
                self._topics.check(self.health)
        self._retry_optional_topics()
        # A pause of the process does not count.
        seconds = min(now - self._last_tick, 2 * _TICK_SECONDS)
        self._last_tick = now
        # No replay would repeat what the wall clock decides, so that is committed at once.
        changed = self._tick(consumer, reader, seconds)
        if changed or now - self._last_commit >= self.settings.commit_seconds:
            self._begin_regular_commit(consumer, now, at_once=changed)

    def _begin_regular_commit(self, consumer: Consumer, now: float, at_once: bool) -> None:
        """Loads a new model, if there is one. Then commits all partitions, or queues them."""
        if self._model.reload():
            self._scoring.change_engine(self._model.new_engine())
            at_once = True
        if now - self._last_renewal >= _RENEW_SECONDS:
            self._last_renewal = now
            for partition in self._scoring.partitions.values():
                partition.uncommitted = True
        if at_once or self._commit_queue:
            self.commit(consumer)
        else:
            self._commit_queue = list(self._scoring.partitions.values())
        self.metrics.show_model(self._model.bundle.manifest, self._model.refused)
        self._last_commit = time.monotonic()

    def commit(self, consumer: Consumer, is_last: bool = False) -> bool:
        """Commits all partitions. `is_last` before they are given up."""
        self._commit_queue = []
        return self._commit(consumer, list(self._scoring.partitions.values()), is_last)

    def _commit_next(self, consumer: Consumer) -> None:
        """While input arrives, one partition is committed after each batch. That fits in the time
        between two reports, where a commit of all would delay several."""
        count = 1 if self._has_scored else len(self._commit_queue)
        partitions, self._commit_queue = self._commit_queue[:count], self._commit_queue[count:]
        self._commit(consumer, partitions, is_last=False)

    def _commit(self, consumer: Consumer, partitions: list[Partition], is_last: bool) -> bool:
        for partition in partitions:
            partition.uncommitted |= is_last and partition.unsaved_seconds > 0
        if not self._commit_state(consumer, partitions):
            return False
        for partition in partitions:
            self._scoring.send_unsent(partition)
            if due := self._baselines.due(partition.last_seen, is_last):
                self._baselines.write(self._scoring.learned(partition, due))
            partition.dropped.clear()
        self._baselines.topic.flush()
        return self._commit_state(consumer, partitions)  # or the next owner would send `unsent`

    def _commit_state(self, consumer: Consumer, partitions: list[Partition]) -> bool:
        self._routing.flush()
        self._outputs.flush()
        try:
            self._recovery.commit(consumer, self._scoring, partitions)
        except KafkaException as error:
            self.metrics.commits.labels("refused").inc()
            self._warn_or_raise(
                error, "A commit was refused. Some output may be repeated; none is lost"
            )
            return False
        return True

    def close(self) -> None:
        self._recovery.checkpoints.flush()
        self._routing.route_log.close()
        self._control.feed.postpone()

    def _retry_optional_topics(self) -> None:
        cells, baselines = self._outputs.cells, self._baselines
        routes = self._routing.route_log.topic
        optional = cells, baselines.topic, routes, self._control.feed
        if any(topic.is_due for topic in optional) and self.health.is_ready():
            with suppress(KafkaException, Unreachable):
                visible = list_topics(self.kafka)
                cells.open(visible)
                self._control.feed.open(visible, self.health.note_turn)
                if not baselines.topic.is_open:
                    baselines.read(visible, self.health.note_turn)
                if not routes.is_open:
                    self._routing.open(visible, self._topics.input_id, self._scoring.decoder)

    def _new_scoring(self) -> Scoring:
        only_changes = self.settings.publish == "changes"
        engine = self._model.new_engine()
        return Scoring(
            engine, self._outputs, self.metrics, only_changes, self._baselines, self._routing
        )

    def _progress(self, reader: Consumer) -> Iterator[tuple[Partition, int, int]]:
        """Each partition, the offset that it has reached, and its end as last fetched."""
        places = [TopicPartition(self.kafka.topic, number) for number in self._scoring.partitions]
        for place in reader.position(places):
            partition = self._scoring.partitions[place.partition]
            end = reader.get_watermark_offsets(place, cached=True)[1]
            # The client's position also passes the markers that end transactions.
            yield partition, max(place.offset, partition.next_offset), end

    def _route(self, consumer: Consumer, reader: Consumer) -> None:
        partitions = self._scoring.partitions.values()
        # What was scored here is committed first, so that no later owner forwards it as well.
        if (outdated := self._routing.outdated(partitions)) and self.commit(consumer):
            for partition in outdated:
                partition.forget_local_cells()
        if self._routing.is_forwarding:
            at_end = []
            if self.health.is_ready():
                at_end = [p.number for p, at, end in self._progress(reader) if 0 <= end <= at]
            self._routing.forwarding.report(partitions, at_end)

    def _tick(self, consumer: Consumer, reader: Consumer, seconds: float) -> bool:
        """Counts the cells' silence and refreshes the gauges. True if that changed the state."""
        lags, audits, changed = {}, [], False
        for partition, position, end in self._progress(reader):
            lags[partition.number] = max(end - position, 0)
            kept_up = self._keeping_up.check(partition.number, position, end)
            partition.reads_promptly = (
                kept_up and self.health.is_ready() and not partition.is_paused
            )
            is_watching = self._routing.is_keeping_up(partition, reader) & partition.reads_promptly
            changed |= self._control.catch_up(self._scoring, partition, is_watching)
            changed |= self._scoring.pass_time(partition, seconds if is_watching else 0)
            is_audit_due = partition.audit_offset is not None and position >= partition.audit_offset
            if is_audit_due and (is_watching or not self._routing.is_forwarding):
                audits.append(partition)
        self.metrics.cells, self.metrics.lags = self._scoring.gauges(), lags
        if audits and not changed and self.health.is_ready():  # what changed is published first
            self._audit(consumer, audits)
        return changed

    def _audit(self, consumer: Consumer, partitions: list[Partition]) -> None:
        """Closes the incidents that earlier owners opened, and that no state here will close."""
        try:
            unclosed = self._outputs.unclosed([p.number for p in partitions], self.health.note_turn)
        except Unreachable as error:
            self._warn_or_raise(error, "Cannot read the incidents yet")
            return
        for partition, events in zip(partitions, unclosed, strict=True):
            partition.uncommitted = True
            if orphans := partition.orphans(self._scoring.engine, events):
                if not self.commit(consumer):  # the partition, and those, may be another's by now
                    return
                self._outputs.incidents(partition.number, orphans)
                log.info("Closed %d incidents whose state was lost.", len(orphans))
            partition.audit_offset, partition.uncommitted = None, True

    def _warn_or_raise(self, error: Exception, what: str) -> None:
        """Raises a permanent error, and logs any other."""
        cause = error.args[0]
        if isinstance(cause, KafkaError):
            self.raise_if_final(cause)
            cause = cause.str()
        self.health.warn(what, cause)

    def raise_if_final(self, error: KafkaError, topic: str | None = None) -> None:
        if is_final(error):
            raise BrokerError(
                f"Cannot read {topic or self.kafka.topic} as group {self.group}: {error.str()}. "
                "Check --topic, --group and this user's permissions."
            )
