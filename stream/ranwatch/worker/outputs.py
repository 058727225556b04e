"""What the worker publishes: results, incidents, cell summaries and dead letters."""

import logging
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
from confluent_kafka import Message

from ranwatch.codecs import refusals, wire
from ranwatch.codecs.frame_output import result_frames
from ranwatch.codecs.frames import is_frame
from ranwatch.codecs.json_output import encoder, result_messages
from ranwatch.engine.pipeline import Outcome
from ranwatch.events import DeadLetter, Incident
from ranwatch.kafka.incident_log import SOURCE_HEADER, unclosed_incidents
from ranwatch.kafka.optional_topic import OptionalTopic
from ranwatch.kafka.sender import Sender
from ranwatch.metrics.exporter import Metrics
from ranwatch.records import Records
from ranwatch.settings import KafkaSettings
from ranwatch.worker.routing import router

log = logging.getLogger(__name__)

CAUSES = (*wire.CAUSES, *router.CAUSES, *refusals.CAUSES, "bad_compression")
_KEPT_BYTES = 64 * 1024
_KEPT_FRAME_BYTES = 512 * 1024  # in base64 it is still under a broker's default limit
_KEPT_DETAIL = 1024
_LOG_SECONDS = 60


class Outputs:
    def __init__(
        self, kafka: KafkaSettings, group: str, metrics: Metrics, frames: bool = False
    ) -> None:
        self._encode_results = result_frames if frames else result_messages
        self._kafka = kafka
        self._group = group
        self._metrics = metrics
        self._logged: dict[str, float] = {}
        self.sender = Sender(kafka, patience_seconds=0)
        self.cells = OptionalTopic(
            kafka,
            kafka.cells_topic,
            "cell summaries are not published",
            metrics.topic_unusable.labels(kafka.cells_topic).set,
        )
        for cause in CAUSES:
            metrics.dead_letters.labels(cause)

    def results(
        self, records: Records, outcome: Outcome, model: str, wanted: np.ndarray | None
    ) -> None:
        """Publishes the results that `wanted` marks, or all."""
        self.sender.send(
            self._kafka.scores_topic, *self._encode_results(records, outcome, model, wanted)
        )

    def incidents(self, partition: int, events: list[Incident]) -> None:
        if events:
            self.sender.send(
                self._kafka.incidents_topic,
                [event.cell for event in events],
                list(map(encoder.encode, events)),
                headers={SOURCE_HEADER: self._source(partition)},
            )

    def summaries(self, messages: list[tuple[str, bytes]]) -> None:
        """Takes each one's cell, and its message."""
        self.cells.send([cell for cell, _ in messages], [value for _, value in messages])

    def flush(self) -> None:
        """Returns once Kafka has confirmed all output."""
        self.sender.flush()
        self.cells.flush()

    def unclosed(self, partitions: list[int], alive: Callable[[], None]) -> list[list[Incident]]:
        """For each partition, its incidents that are open as far as the topic tells."""
        self.sender.flush()
        sources = list(map(self._source, partitions))
        return unclosed_incidents(self._kafka, self._group, sources, alive)

    def dead_letters(self, messages: list[Message], refused: list[wire.Refusal]) -> None:
        """One letter for each message and cause, however many of its records were refused."""
        if not refused:
            return
        counts = Counter((refusal.message, refusal.cause) for refusal in refused)
        details = {(refusal.message, refusal.cause): refusal.detail for refusal in refused}
        letters = [
            _letter(messages[position], cause, details[position, cause], count)
            for (position, cause), count in sorted(counts.items())
        ]
        self._post(letters)

    def unreadable(self, partition: int, offset: int) -> None:
        place = Message(topic=self._kafka.topic, partition=partition, offset=offset)
        detail = "Its batch is corrupt, or is over 100 MB when decompressed. Check the producer."
        self._post([_letter(place, "bad_compression", detail, 1)])

    def _post(self, letters: list[DeadLetter]) -> None:
        self.sender.send(
            self._kafka.dead_letter_topic,
            [letter.cause for letter in letters],
            list(map(encoder.encode, letters)),
        )
        for cause, count in Counter(letter.cause for letter in letters).items():
            self._metrics.dead_letters.labels(cause).inc(count)
            if time.monotonic() >= self._logged.get(cause, 0):
                self._logged[cause] = time.monotonic() + _LOG_SECONDS
                first = next(letter for letter in letters if letter.cause == cause)
                # The detail can quote the message, and so a UE's id: it stays out of the log.
                log.warning(
                    "Refused %s[%d] at offset %d: %s. The details, and more like it, are in %s.",
                    first.topic,
                    first.partition,
                    first.offset,
                    cause,
                    self._kafka.dead_letter_topic,
                )

    def _source(self, partition: int) -> bytes:
        return f"{self._group}/{self._kafka.topic}/{partition}".encode()


def _letter(message: Message, cause: str, detail: str, records: int) -> DeadLetter:
    frame = (message.value() or b"")[:_KEPT_FRAME_BYTES] if is_frame(message.value()) else None
    return DeadLetter(
        cause=cause,
        detail=detail[:_KEPT_DETAIL].encode(errors="backslashreplace").decode(),
        records=records,
        topic=message.topic() or "",
        partition=message.partition() or 0,
        offset=message.offset() or 0,
        size=len(message),
        key=_text(message.key(), _KEPT_DETAIL),
        value=None if frame else _text(message.value(), _KEPT_BYTES),
        frame=frame,
    )


def _text(payload: bytes | None, size: int) -> str | None:
    return None if payload is None else payload[:size].decode(errors="backslashreplace")
