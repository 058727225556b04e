"""Takes each fetched batch through one engine, whichever of the worker's partitions it spans."""

import time
from collections.abc import Mapping
from itertools import groupby

import numpy as np
from confluent_kafka import Message

from ranwatch.codecs.json_output import encoder, summaries
from ranwatch.codecs.refusals import refusals_of
from ranwatch.codecs.wire import Decoded, Decoder, Refusal
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine, EngineOutput, Received
from ranwatch.kafka.batches import BATCH, passes
from ranwatch.metrics.cells import CellGauges
from ranwatch.metrics.exporter import Metrics
from ranwatch.worker.checkpoints import Checkpoint, Unsent
from ranwatch.worker.outputs import Outputs
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing.service import Routing
from ranwatch.worker.silence import Silence

_UNSAVED_SECONDS = 30  # of counted silence: the most that a crash forgets


class Scoring:
    """One engine and its partitions. It lasts from one rebalance to the next."""

    def __init__(
        self,
        engine: Engine,
        outputs: Outputs,
        metrics: Metrics,
        only_changes: bool,
        saved: Mapping[str, StoredCell],
        routing: Routing,
    ) -> None:
        self.partitions: dict[int, Partition] = {}
        self._outputs = outputs
        self._metrics = metrics
        self._only_changes = only_changes
        self._saved = saved
        self._routing = routing
        self._meter = metrics.new_meter()
        self._use(engine)

    def _use(self, engine: Engine) -> None:
        self.engine = engine
        self.decoder = Decoder(engine.manifest.kpis, engine.manifest.columns)
        self._silence = Silence(engine, self._routing.is_elsewhere)
        engine.detection.saved = self._saved

    def restore(self, partition: Partition, checkpoint: Checkpoint) -> None:
        partition.restore(self.engine, checkpoint)
        self._silence.load(partition, checkpoint.silent_seconds)

    def checkpoint(self, partition: Partition, partitions: int, method: str) -> Checkpoint:
        return partition.checkpoint(self.engine, partitions, method, self._silence.save(partition))

    def process(self, fetched: list[Message]) -> None:
        """Scores a batch, and publishes all its output."""
        for partition in self.partitions.values():
            self.send_unsent(partition)  # left by a refused commit
        messages, envelopes = self._routing.split_by_topic(fetched)
        is_last = len(fetched) < BATCH  # nothing more is waiting
        for part in passes(messages):
            self._process_input(part, is_last and part[-1] is messages[-1])
        if envelopes:
            self._process_forwarded(envelopes, is_last)

    def _process_input(self, messages: list[Message], is_last: bool) -> None:
        stretches = [(n or 0, list(stretch)) for n, stretch in groupby(messages, Message.partition)]
        numbers: list[int] = []
        ends = []
        for number, stretch in stretches:
            numbers += [number] * len(stretch)
            ends.append((number, len(numbers)))
        decoded = self.decoder.decode(list(map(Message.value, messages)))
        decoded = self._routing.route(messages, decoded, ends, self.partitions)
        self._outputs.dead_letters(messages, self._score(decoded, numbers, is_last))
        for number, stretch in stretches:
            partition = self.partitions[number]
            partition.next_offset, partition.uncommitted = (stretch[-1].offset() or 0) + 1, True
        if decoded.ignored:
            self._metrics.ignored.inc(decoded.ignored)
        self._metrics.batch_size.observe(len(messages))
        oldest = min(stretch[0].timestamp()[1] for _, stretch in stretches)
        self._metrics.latency.observe(max(time.time() - oldest / 1000, 0))

    def _process_forwarded(self, envelopes: list[Message], is_last: bool) -> None:
        forwarding, partitions = self._routing.forwarding, self.partitions.values()
        due, homes, decoded = forwarding.receive(envelopes, partitions, self.decoder)
        if refusals := self._score(decoded, homes, is_last):
            self._outputs.dead_letters(forwarding.as_input(due), refusals)

    def _score(self, decoded: Decoded, numbers: list[int], is_last: bool) -> list[Refusal]:
        """`numbers` has the partition in which to score each message. Returns all refusals."""
        refusals, places = decoded.refusals, np.array(numbers)[decoded.message].tolist()
        for start in range(0, len(decoded.records), LARGEST_BATCH):
            rows = slice(start, start + LARGEST_BATCH)
            received = self.engine.receive(decoded.records[rows], places[rows])
            self._publish(received)
            if is_last:
                self._outputs.sender.send_now()
            refusals += refusals_of(received.arrived.status, decoded.message[rows])
            self._silence.note_heard(received.arrived.cell[received.arrived.cell >= 0])
        return refusals

    def _publish(self, received: Received) -> None:
        records, outcome, wanted = received.records, received.outcome, None
        if self._only_changes:
            wanted = self.engine.regime_changes(outcome) | (outcome.scores.score >= 1)
        self._outputs.results(records, outcome, self.engine.manifest.id, wanted)
        for number, incident in outcome.events:
            self._outputs.incidents(number, [incident])
        self._outputs.summaries(self._summaries(outcome))
        self._meter.add(self.engine, outcome)
        self._meter.add_incidents(outcome.incidents)

    def pass_time(self, partition: Partition, seconds: float) -> bool:
        """Counts `seconds` against each cell not heard since the last call.

        True if that changed the engine's state. The output waits in `partition.unsent`.
        """
        engine = self.engine
        self._silence.count(partition, seconds)
        if waiting := self._silence.cells_to_release(partition):  # before they count as silent
            partition.unsent.releases, partition.uncommitted = waiting, True
            return True
        found: list[EngineOutput] = []
        if of_silence := self._silence.handle_silence(partition):
            found.append(of_silence)
        if len(cells := self._silence.cells_to_drop(partition)):
            self._meter.forget_cells(engine, cells)
            learned = engine.detection.learned(cells)
            partition.dropped |= learned
            found.append(engine.drop_cells(learned, partition.number))
        for output in found:
            partition.unsent.incidents += output.incidents
            partition.unsent.summaries += self._summaries(output)
            self._meter.add_incidents(output.incidents)
        self._silence.forget(partition)
        partition.uncommitted |= bool(found) or partition.unsaved_seconds >= _UNSAVED_SECONDS
        return bool(found)

    @property
    def silent_ms(self) -> np.ndarray:
        """How long each cell has been silent, by cell slot."""
        return 1000 * self._silence.seconds

    def apply_controls(self, partition: Partition, cells: list[int]) -> None:
        """See `Engine.apply_controls`. The output waits in `partition.unsent`."""
        closes = [incident for _, incident in self.engine.apply_controls(cells)]
        partition.unsent.incidents += closes
        partition.uncommitted = True
        self._meter.add_incidents(closes)

    def send_unsent(self, partition: Partition) -> None:
        unsent = partition.unsent
        if unsent.incidents or unsent.summaries or unsent.releases:
            self._outputs.incidents(partition.number, unsent.incidents)
            self._outputs.summaries(unsent.summaries)
            if unsent.releases:
                self._publish(self.engine.release(unsent.releases, partition.number))
            partition.unsent, partition.uncommitted = Unsent(), True

    def _summaries(self, output: EngineOutput) -> list[tuple[str, bytes]]:
        made = summaries(output.summaries, self.engine.manifest)
        return [(summary.cell, encoder.encode(summary)) for summary in made]

    def learned(self, partition: Partition, cells: list[str]) -> dict[str, StoredCell]:
        """The baselines of those of the cells that are live, or were dropped lately."""
        slots = self.engine.tracker.cells.find(((partition.number, c) for c in cells), len(cells))
        dropped = {cell: partition.dropped[cell] for cell in cells if cell in partition.dropped}
        return dropped | self.engine.detection.learned(slots[slots >= 0])

    def gauges(self) -> dict[str, CellGauges]:
        last_seen = {
            (number, cell): seen
            for number, partition in self.partitions.items()
            for cell, seen in partition.last_seen.items()
        }
        return self._meter.gauges(self.engine, last_seen, self._silence.seconds)

    def change_engine(self, engine: Engine) -> None:
        """Moves every window and open incident to a new engine, and so to its model."""
        self.flush_counts()
        self._meter.forget_slots()
        old, silence = self.engine, self._silence
        self._use(engine)
        for number, partition in self.partitions.items():
            engine.restore(old.snapshot(number), number)
            self._silence.load(partition, silence.save(partition))
            partition.uncommitted = True

    def flush_counts(self) -> None:
        """Brings the counters up to date."""
        self._meter.flush_counts(self.engine)
