"""Watches the broker and the worker's own loop, and says once when either stops or resumes."""

import logging
import threading
import time

from confluent_kafka import KafkaException, Producer

from ranwatch.kafka.connection import client_config
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2
_STALLED_SECONDS = 10
_HUNG_SECONDS = 300


class Health:
    def __init__(self, kafka: KafkaSettings, partitions: int, metrics: Metrics) -> None:
        self.partitions = partitions  # of the input topic
        self.connected = True
        self.joined = False  # a member of the group, with its partitions restored
        self.last_turn = time.monotonic()  # of the worker's loop
        self._kafka = kafka
        self._metrics = metrics
        self._stalled = False
        metrics.ready.set_function(self.is_ready)
        metrics.healthy.set_function(self.is_healthy)

    def is_ready(self) -> bool:
        return self.connected and self.joined and not self._stalled

    def is_healthy(self) -> bool:
        """False only where a restart might help: waiting for an absent broker is healthy."""
        return time.monotonic() - self.last_turn < _HUNG_SECONDS or not self.connected

    def watch(self, stop: threading.Event) -> None:
        """Runs on a thread of its own, since the worker's blocks while the broker is away."""
        probe = Producer(client_config(self._kafka))
        while not stop.wait(_PROBE_SECONDS):
            try:
                topic = probe.list_topics(self._kafka.topic, timeout=4).topics[self._kafka.topic]
            except KafkaException:
                if self.connected:
                    log.warning(
                        "Kafka at %s is away. Waiting; nothing is lost.", self._kafka.broker
                    )
                self.connected = False
            else:
                if not self.connected:
                    log.info("Kafka is back.")
                    self.last_turn = time.monotonic()
                self.connected = True
                self._note_partitions(len(topic.partitions))
                self._note_stall(time.monotonic() - self.last_turn > _STALLED_SECONDS)
            probe.poll(0)

    def _note_partitions(self, count: int) -> None:
        if count > self.partitions:
            log.warning(
                "%s has grown from %d to %d partitions. Each cell that moves warms up afresh, and "
                "its open incidents close as silent.",
                *(self._kafka.topic, self.partitions, count),
            )
            self._metrics.fresh_starts.labels("partitions_added").inc()
            self.partitions = count

    def _note_stall(self, stalled: bool) -> None:
        if stalled and not self._stalled:
            log.warning(
                "Kafka answers, but has not confirmed our writes for %d s. Waiting; nothing is "
                "lost. Check the in-sync replicas of the %s.* topics.",
                *(_STALLED_SECONDS, self._kafka.output_prefix),
            )
        elif self._stalled and not stalled:
            log.info("Working again.")
        self._stalled = stalled
