"""The worker's entry point to routing: joins the log of claims, the router and forwarding."""

import logging
import time
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import Consumer, Message, TopicPartition

from ranwatch import limits
from ranwatch.codecs.wire import Decoded, Decoder
from ranwatch.kafka.peeking import peek
from ranwatch.kafka.sender import Sender
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing import envelopes
from ranwatch.worker.routing.forwarding import Forwarding
from ranwatch.worker.routing.gnbs import Gnbs
from ranwatch.worker.routing.route_log import RouteLog
from ranwatch.worker.routing.router import Router

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_SURVEYED = 2_000  # messages of each partition
_SAMPLED = 5_000  # before a time, and after it


class Routing:
    forwarding: Forwarding  # from the first `open`

    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        metrics: Metrics,
        sender: Sender,
        alive: Callable[[], None],
    ) -> None:
        self._kafka, self._group, self._metrics = kafka, group, metrics
        self._sender, self._alive = sender, alive
        self.route_log = RouteLog(kafka, group, metrics, alive)
        self._input_partitions = 0  # until the first `open`
        self._has_warned = False
        self._last_tick = 0.0

    @property
    def is_forwarding(self) -> bool:
        return bool(self.route_log.routes.scattered) and self.route_log.topic.is_open

    def open(self, partition_counts: Mapping[str, int], topic_id: str, decoder: Decoder) -> None:
        """Call it when partitions are assigned, and when the topics may have become usable."""
        owner = f"{self._group}/{self._kafka.topic}/{topic_id}".encode()
        self.route_log.open(partition_counts, owner)
        self._input_partitions, self._decoder = partition_counts[self._kafka.topic], decoder
        self._router = Router(
            self.route_log, Gnbs(self.route_log, decoder, self._sample), self._input_partitions
        )
        self.forwarding = Forwarding(
            self._kafka, self._sender, self._metrics, owner, partition_counts
        )

    def survey_if_new(self, consumer: Consumer) -> None:
        """A group that has never committed looks at the start of every partition first."""
        if not self.route_log.topic.is_open:
            return
        numbers = range(self._input_partitions)
        places = [TopicPartition(self._kafka.topic, number) for number in numbers]
        if all(place.offset < 0 for place in consumer.committed(places, 5)):
            messages = peek(self._kafka, self._group, numbers, _SURVEYED, self._alive)
            self._router.survey(messages, self._decoder.decode(list(map(Message.value, messages))))

    def resume(self, consumer: Consumer, partitions: Collection[Partition]) -> None:
        if self.is_forwarding:
            for partition in partitions:
                self.forwarding.resume(consumer, partition)

    def skip_forwarded(self, consumer: Consumer, partition: Partition) -> None:
        if self.is_forwarding:
            self.forwarding.skip(consumer, partition)

    def positions(self, partitions: Collection[Partition]) -> dict[tuple[str, int], int]:
        """Where to fetch forwarded messages. A group that forwards none does not look for any."""
        offsets = self.forwarding.positions(partitions) if self.is_forwarding else {}
        return {(self._kafka.forwarded_topic, number): it for number, it in offsets.items()}

    def is_keeping_up(self, partition: Partition, reader: Consumer) -> bool:
        return not self.is_forwarding or self.forwarding.is_keeping_up(partition, reader)

    def is_elsewhere(self, cell: str, partition: int) -> bool:
        """Whether the cell is now scored in another partition."""
        route = self.route_log.routes.by_cell.get(cell)
        return route is not None and route.home != partition

    def split_by_topic(self, messages: list[Message]) -> tuple[list[Message], list[Message]]:
        """Splits messages into those of the input topic, and those that were forwarded."""
        if not self.route_log.routes.scattered:
            return messages, []
        topic = self._kafka.topic
        of_input = [message for message in messages if message.topic() == topic]
        forwarded = [message for message in messages if message.topic() != topic]
        return of_input, forwarded

    def route(
        self,
        messages: list[Message],
        decoded: Decoded,
        ends: list[tuple[int, int]],
        partitions: Mapping[int, Partition],
    ) -> Decoded:
        """Forwards what belongs elsewhere, and returns the rest.

        `messages` come in groups of one partition. `ends` has each group's partition and end.
        """
        bounds = decoded.message.searchsorted([0, *(end for _, end in ends)]).tolist()
        cells = decoded.records.cell
        if not all(
            partitions[number].named_cells.issuperset(cells[start:end])
            for (number, _), start, end in zip(ends, bounds, bounds[1:], strict=False)
        ):
            decoded, forwarded = self._router.split(messages, decoded, partitions)
            self.forwarding.send(forwarded)
        if self.route_log.routes.scattered:
            for number, end in ends:
                self.forwarding.outbox.note_read(number, envelopes.sent_ms(messages[end - 1]))
        return decoded

    def tick(self) -> bool:
        """Reads the new claims, unless it has just done so. If True, check `outdated` next."""
        if time.monotonic() - self._last_tick < _TICK_SECONDS:
            return False
        self._last_tick = time.monotonic()
        self.route_log.follow()
        self._metrics.scattered_cells.set(len(self.route_log.routes.scattered))
        if self.is_forwarding and not self._has_warned:
            self._has_warned = True
            log.info(
                "The records of cell %r arrive with no key or in several partitions. Such cells "
                "are forwarded through %s. Keying each message by its cell is faster.",
                min(self.route_log.routes.scattered),
                self._kafka.forwarded_topic,
            )
        return True

    def outdated(self, partitions: Collection[Partition]) -> list[Partition]:
        """The partitions that must decide again which cells they score from their own input."""
        can_forward, scattered = self.route_log.topic.is_open, self.route_log.routes.scattered
        return [
            partition
            for partition in partitions
            if len(partition.local_cells) > limits.ROUTED_CELLS
            or (can_forward and not scattered.isdisjoint(partition.local_cells))
            or (can_forward and partition.has_unclaimed and not partition.has_just_grown())
        ]

    def flush(self) -> None:
        """Hands all that is forwarded to the sender, which a commit then waits for."""
        if self._input_partitions:
            self.forwarding.outbox.send_queued()

    def _sample(
        self, partitions: set[int], keys: set[bytes], time_ms: int, is_before: bool
    ) -> list[Message]:
        return peek(
            self._kafka,
            self._group,
            partitions,
            _SAMPLED,
            self._alive,
            since_ms=time_ms,
            earlier=_SAMPLED if is_before else 0,
            keys=keys,
        )
