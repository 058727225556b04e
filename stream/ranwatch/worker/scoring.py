"""Takes each fetched batch through one engine, whichever of the worker's partitions it spans."""

import time
from itertools import groupby

import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.codecs.refusals import refusals_of
from ranwatch.codecs.wire import Decoder
from ranwatch.engine import groups
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine
from ranwatch.kafka.batches import BATCH
from ranwatch.metrics.cells import CellGauges
from ranwatch.metrics.exporter import Metrics
from ranwatch.worker.keys import by_record, check_keys
from ranwatch.worker.outputs import Outputs
from ranwatch.worker.partition import Partition

_REMEMBERED_SECONDS = 86_400  # how long a silent cell is still reported as silent


class Scoring:
    """Lasts from one rebalance to the next."""

    def __init__(
        self, engine: Engine, outputs: Outputs, metrics: Metrics, only_changes: bool
    ) -> None:
        self.partitions: dict[int, Partition] = {}
        self._outputs = outputs
        self._metrics = metrics
        self._only_changes = only_changes
        self._meter = metrics.new_meter()
        self._use(engine)

    def _use(self, engine: Engine) -> None:
        self.engine = engine
        self._decoder = Decoder(engine.manifest.kpis, engine.manifest.columns)
        # By cell slot: seconds of silence, counted only while the worker was keeping up.
        self._silence = np.zeros(0)
        self._heard = np.zeros(0, bool)

    def process(self, messages: list[Message], keyed: bool) -> None:
        """Publishes all that comes of `messages`. Unless `keyed`, their keys do not matter."""
        stretches = [(n or 0, list(stretch)) for n, stretch in groupby(messages, Message.partition)]
        numbers: list[int] = []
        for number, stretch in stretches:
            numbers += [number] * len(stretch)
        decoded = self._decoder.decode(list(map(Message.value, messages)))
        if keyed:
            known = {number: partition.keys for number, partition in self.partitions.items()}
            decoded = check_keys(decoded, list(map(Message.key, messages)), numbers, known)
        refusals, places = decoded.refusals, by_record(decoded, numbers)
        for start in range(0, len(decoded.records), LARGEST_BATCH):
            rows = slice(start, start + LARGEST_BATCH)
            records = decoded.records[rows]
            outcome = self.engine.process(records, places[rows])
            wanted = None
            if self._only_changes:
                wanted = self.engine.regime_changes(outcome) | (outcome.scores.score >= 1)
            self._outputs.results(records, outcome, self.engine.manifest.id, wanted)
            for number, incident in outcome.events:
                self._outputs.incidents(number, [incident])
            if len(messages) < BATCH:  # nothing more is waiting
                self._outputs.sender.hurry()
            refusals += refusals_of(outcome.tracked.status, decoded.message[rows])
            self._meter.add(self.engine, records, outcome)
            self._meter.add_incidents(outcome.incidents)
            self._reserve()
            self._heard[outcome.tracked.heard] = True
        self._outputs.dead_letters(messages, refusals)
        for number, stretch in stretches:
            partition = self.partitions[number]
            partition.next_offset, partition.uncommitted = (stretch[-1].offset() or 0) + 1, True
        if decoded.ignored:
            self._metrics.ignored.inc(decoded.ignored)
        self._metrics.batch_size.observe(len(messages))
        oldest = min(stretch[0].timestamp()[1] for _, stretch in stretches)
        self._metrics.latency.observe(max(time.time() - oldest / 1000, 0))

    def pass_time(self, partition: Partition, seconds: float, timeout_seconds: float) -> bool:
        """Counts `seconds` against each cell not heard since the last call, and drops the dead.

        True if that closed an incident.
        """
        closings = []
        self._reserve()
        cells, last_seen = self.engine.tracker.cells, partition.last_seen
        live = self.engine.tracker.cells_in(partition.number)
        self._silence[live] = np.where(self._heard[live], 0, self._silence[live] + seconds)
        now = time.time()
        for slot in live[self._heard[live]].tolist():
            last_seen.pop(cells.names[slot][1], None)
            last_seen[cells.names[slot][1]] = now
        self._heard[live] = False
        # A feed that reports once a minute is not silent after one.
        timeout_seconds = max(timeout_seconds, self.engine.manifest.gap_ms / 1000)
        if len(dead := live[self._silence[live] > timeout_seconds]):
            self._meter.settle(self.engine)  # while its slots still name these cells
            names = [cells.names[slot][1] for slot in dead]
            closings = self.engine.drop_cells(names, partition.number)
            self._outputs.incidents(partition.number, closings)
            self._meter.add_incidents(closings)
            partition.uncommitted = True
        for cell in [c for c in partition.keys if (partition.number, c) not in cells.by_name]:
            del partition.keys[cell]
        for cell, seen in list(last_seen.items()):
            if len(last_seen) <= limits.CELLS and now - seen < _REMEMBERED_SECONDS:
                break
            del last_seen[cell]
        return bool(closings)

    def gauges(self) -> dict[str, CellGauges]:
        last_seen = {
            (number, cell): seen
            for number, partition in self.partitions.items()
            for cell, seen in partition.last_seen.items()
        }
        return self._meter.gauges(self.engine, last_seen)

    def change_engine(self, engine: Engine) -> None:
        """Moves every window and open incident to a new engine, and so to its model."""
        self.settle()
        self._meter.forget_slots()
        for number, partition in self.partitions.items():
            engine.restore(self.engine.snapshot(number), number)
            partition.uncommitted = True
        self._use(engine)

    def settle(self) -> None:
        """Brings the counters up to date."""
        self._meter.settle(self.engine)

    def _reserve(self) -> None:
        cells = len(self.engine.tracker.cells.names)
        self._silence = groups.grown(self._silence, cells)
        self._heard = groups.grown(self._heard, cells)
