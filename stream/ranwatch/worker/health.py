"""Watches the broker and the worker's own loop, and says once when either stops or resumes."""

import logging
import threading
import time
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from ranwatch.kafka.connection import client_config, first_cause
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2
_STALLED_PROBES = 5  # counted, not timed, so that a paused process does not blame the broker
_HUNG_PROBES = 30
_QUIET_SECONDS = 60
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class Health:
    def __init__(self, kafka: KafkaSettings, metrics: Metrics) -> None:
        self.connected = True
        self.topic_id = ""  # at the last probe
        self.joined = False  # a member of the group, with its partitions restored
        self._kafka = kafka
        self._turns = 0  # of the worker's loop
        self._still = 0  # probes in a row that Kafka answered with no turn of the loop between
        self._warned: dict[str, float] = {}
        self._errors: list[KafkaError] = []
        config = client_config(kafka)
        config["error_cb"] = self._errors.append
        self._probe = AdminClient(config)
        metrics.ready.set_function(self.is_ready)
        metrics.healthy.set_function(self.is_healthy)

    def note_turn(self) -> None:
        self._turns += 1

    def is_ready(self) -> bool:
        return self.connected and self.joined and self._still < _STALLED_PROBES

    def is_healthy(self) -> bool:
        """False only where a restart might help: waiting for an absent broker is healthy."""
        return self._still < _HUNG_PROBES

    def warn(self, what: str, cause: str) -> None:
        """Once a minute at most, and not while the broker's absence explains it."""
        if self.connected and time.monotonic() >= self._warned.get(what, 0):
            self._warned[what] = time.monotonic() + _QUIET_SECONDS
            log.warning("%s: %s", what, cause.partition("\n")[0])

    def probe(self) -> str:
        """The input topic's id, which is new if it is made again. Empty while it is not there."""
        asked = TopicCollection([self._kafka.topic])
        (answer,) = self._probe.describe_topics(asked, request_timeout=_PROBE_SECONDS).values()
        try:
            self.topic_id = str(answer.result(2 * _PROBE_SECONDS).topic_id)
        except TimeoutError as error:  # the watch must outlive a client that never answers
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from error
        except KafkaException as error:
            if error.args[0].code() not in _NO_TOPIC:
                raise
            self.topic_id = ""
        return self.topic_id

    def watch(self, stop: threading.Event) -> None:
        """Runs on a thread of its own, since the worker's blocks while the broker is away.

        Sets `stop` once the worker is no longer healthy.
        """
        turns = self._turns
        while not stop.wait(_PROBE_SECONDS):
            answered = self._answers()
            self._probe.poll(0)
            if self.connected and not answered:
                log.warning(
                    "Kafka at %s is away (%s). Waiting; nothing is lost.",
                    *(self._kafka.broker, first_cause(self._errors[::-1])),
                )
            elif answered and not self.connected:
                log.info("Kafka is back.")
            self.connected = answered
            self._note_still(self._still + 1 if answered and turns == self._turns else 0)
            turns = self._turns
            self._errors.clear()
            if not self.is_healthy():
                stop.set()

    def _note_still(self, probes: int) -> None:
        if probes == _STALLED_PROBES:
            log.warning(
                "Kafka answers, but has not confirmed our writes for %d s. Waiting; nothing is "
                "lost. Check the in-sync replicas of the %s.* topics.",
                *(_STALLED_PROBES * _PROBE_SECONDS, self._kafka.output_prefix),
            )
        elif probes < _STALLED_PROBES <= self._still and self.connected:
            log.info("Working again.")
        self._still = probes

    def _answers(self) -> bool:
        for _ in range(2):  # one try may have timed out in a pause of this process
            with suppress(KafkaException):
                self.probe()
                return True
        return False
