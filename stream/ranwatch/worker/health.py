"""Watches the broker and the worker's own loop, and says once when either stops or resumes."""

import logging
import threading
import time
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from ranwatch.kafka.connection import client_config, first_cause
from ranwatch.kafka.sender import Sender
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker import watchdog

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2
_QUIET_SECONDS = 60
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class Health:
    def __init__(self, kafka: KafkaSettings, metrics: Metrics) -> None:
        self.connected = True
        self.topic_id = ""  # at the last probe
        self.joined = False  # a member of the group, with its partitions restored
        self.watchdog = watchdog.Watchdog()
        self._kafka = kafka
        self._turns = 0  # of the worker's loop
        self._warned: dict[str, float] = {}
        self._errors: list[KafkaError] = []
        self._config = client_config(kafka)
        self._config["error_cb"] = self._errors.append
        self._probe = AdminClient(self._config)
        metrics.ready.set_function(self.is_ready)
        metrics.healthy.set_function(self.is_healthy)

    def note_turn(self) -> None:
        """Shows that the worker is not stuck. Functions that may take long get it as `alive`."""
        self._turns += 1

    def is_ready(self) -> bool:
        working = self.watchdog.stalled_seconds < watchdog.UNREADY_SECONDS
        return self.connected and self.joined and working

    def is_healthy(self) -> bool:
        """False only where a restart might help: waiting for an absent broker is healthy."""
        return self.watchdog.stalled_seconds < watchdog.UNHEALTHY_SECONDS

    def warn(self, what: str, cause: str) -> None:
        """Once a minute at most, and not while the broker's absence explains it."""
        if self.connected and time.monotonic() >= self._warned.get(what, 0):
            self._warned[what] = time.monotonic() + _QUIET_SECONDS
            log.warning("%s: %s", what, cause.partition("\n")[0])

    def probe(self) -> str:
        """The input topic's id, which changes if it is created again. Empty while it is missing."""
        asked = TopicCollection([self._kafka.topic])
        client = self._probe  # kept until it answers, since the other thread may replace it
        (answer,) = client.describe_topics(asked, request_timeout=_PROBE_SECONDS).values()
        try:
            self.topic_id = str(answer.result(2 * _PROBE_SECONDS).topic_id)
        except TimeoutError as error:  # `watch` must go on if the client never answers
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from error
        except KafkaException as error:
            if error.args[0].code() not in _NO_TOPIC:
                raise
            self.topic_id = ""
        return self.topic_id

    def watch(self, stop: threading.Event) -> None:
        """Runs on a thread of its own, since the worker's blocks while the broker is unreachable.

        Sets `stop` once the worker has been stuck for too long.
        """
        progress, cpu_seconds = self._progress(), time.process_time()
        while not stop.wait(_PROBE_SECONDS):
            answered = self._answers()
            if self.connected and not answered:
                log.warning(
                    "Kafka at %s is unreachable (%s). The worker waits, and nothing is lost.",
                    self._kafka.broker,
                    first_cause(self._errors[::-1]),
                )
            elif answered and not self.connected:
                log.info("Kafka is back.")
            self.connected = answered
            self._errors.clear()
            if not answered:
                self.watchdog.stalled_seconds = 0  # a restart would not help
            elif progress != self._progress():
                self.watchdog.note_progress()
            else:  # probes are counted, not timed, so that a pause of the process is no stall
                self.watchdog.note_no_progress(_PROBE_SECONDS, time.process_time() - cpu_seconds)
            progress, cpu_seconds = self._progress(), time.process_time()
            if self.watchdog.stalled_seconds >= watchdog.EXIT_SECONDS:
                stop.set()

    def _progress(self) -> int:
        return self._turns + Sender.confirmations

    def _answers(self) -> bool:
        for _ in range(2):  # one try may have timed out in a pause of this process
            with suppress(KafkaException):
                self.probe()
                self._probe.poll(0)
                return True
            self._probe.poll(0)
            self._probe = AdminClient(self._config)  # the old one would stay on a frozen broker
        return False
