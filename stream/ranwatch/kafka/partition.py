"""One input partition: its engine, and how far it has got. This is what a checkpoint holds."""

import time
from collections.abc import Iterable, Mapping

import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine
from ranwatch.events import Incident
from ranwatch.formats.refusals import refused
from ranwatch.formats.wire import Decoder, Refusal
from ranwatch.kafka.checkpoints import Checkpoint, Pointer, Unusable
from ranwatch.kafka.keys import check_keys
from ranwatch.kafka.outputs import Outputs
from ranwatch.metrics.cells import CellMeter

_REMEMBERED_SECONDS = 86_400  # how long a silent cell is still reported as silent


class Partition:
    def __init__(
        self,
        number: int,
        next_offset: int,
        engine: Engine,
        outputs: Outputs,
        meter: CellMeter,
        only_changes: bool,
    ) -> None:
        self.number = number
        self.next_offset = next_offset
        self.engine = engine
        self.meter = meter
        self.keys: dict[str, bytes] = {}
        self.last_seen: dict[str, float] = {}  # epoch seconds by cell, the longest silent first
        self.pointer: Pointer | None = None  # the checkpoint in force
        self.uncommitted = False
        self._outputs = outputs
        self._only_changes = only_changes
        self._decoder = Decoder(engine.manifest.kpis, engine.manifest.columns)
        # By cell slot: seconds of silence, counted only while the worker was keeping up.
        self._silence = np.zeros(0)
        self._heard = np.zeros(0, bool)

    def process(self, messages: list[Message], keys: Iterable[Mapping[str, bytes]] | None) -> int:
        """Publishes all that comes of `messages`, and returns how many held no report.

        `keys` are those of all the worker's partitions, or None where the topic has only one.
        """
        decoded = self._decoder.decode(list(map(Message.value, messages)))
        if keys is not None:
            decoded = check_keys(decoded, list(map(Message.key, messages)), self.keys, keys)
        refusals = decoded.refusals
        for start in range(0, len(decoded.records), LARGEST_BATCH):
            records = decoded.records[start : start + LARGEST_BATCH]
            outcome = self.engine.process(records)
            wanted = None
            if self._only_changes:
                wanted = self.engine.regime_changes(outcome) | (outcome.scores.score >= 1)
            self._outputs.results(records, outcome, self.engine.manifest.id, wanted)
            self._publish(outcome.incidents)
            for rows, cause, detail in refused(outcome.tracked.fate):
                positions = decoded.message[start + rows].tolist()
                refusals += [Refusal(position, cause, detail) for position in positions]
            self.meter.add(self.engine, records, outcome)
            self._reserve()
            cells = outcome.tracked.cell
            self._heard[cells[cells >= 0]] = True
        self._outputs.dead_letters(messages, refusals)
        self.next_offset = (messages[-1].offset() or 0) + 1
        self.uncommitted = True
        return decoded.ignored

    def pass_time(self, seconds: float, timeout_seconds: float) -> None:
        """Counts `seconds` against each cell not heard since the last call, and drops the dead."""
        self._reserve()
        cells = self.engine.tracker.cells
        live = cells.live()
        self._silence[live] = np.where(self._heard[live], 0, self._silence[live] + seconds)
        now = time.time()
        for slot in np.flatnonzero(self._heard).tolist():
            self.last_seen.pop(cells.names[slot], None)
            self.last_seen[cells.names[slot]] = now
        self._heard[:] = False
        # A feed that reports once a minute is not silent after one.
        timeout_seconds = max(timeout_seconds, self.engine.manifest.gap_ms / 1000)
        if len(dead := live[self._silence[live] > timeout_seconds]):
            self.meter.settle(self.engine)  # while its slots still name these cells
            self._publish(self.engine.drop_cells([cells.names[slot] for slot in dead]))
            self.uncommitted = True
        for cell in self.keys.keys() - cells.by_name.keys():
            del self.keys[cell]
        for cell, seen in list(self.last_seen.items()):
            if len(self.last_seen) <= limits.CELLS and now - seen < _REMEMBERED_SECONDS:
                break
            del self.last_seen[cell]

    def change_engine(self, engine: Engine) -> None:
        """Moves every window and open incident to a new engine, and so to its model."""
        self.meter.settle(self.engine)
        self.meter.forget_slots()
        engine.restore(self.engine.snapshot())
        self.engine = engine
        self._decoder = Decoder(engine.manifest.kpis, engine.manifest.columns)
        self._silence[:], self._heard[:] = 0, False

    def checkpoint(self) -> Checkpoint:
        arrays = self.engine.snapshot()
        return Checkpoint(
            next_offset=self.next_offset,
            kpis=self.engine.manifest.kpis,
            window=self.engine.manifest.window,
            cells=arrays.pop("cells"),
            series=arrays.pop("series"),
            incidents=arrays.pop("incidents"),
            keys=self.keys,
            last_seen=self.last_seen,
            arrays=arrays,
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        manifest = self.engine.manifest
        if checkpoint.next_offset != self.next_offset:
            raise Unusable("offsets_reset", "its offset was moved from that of its checkpoint")
        if (checkpoint.kpis, checkpoint.window) != (manifest.kpis, manifest.window):
            raise Unusable("checkpoint_unfit", "its checkpoint is for other KPIs or another window")
        names = {"cells": checkpoint.cells, "series": checkpoint.series}
        self.engine.restore({**checkpoint.arrays, **names, "incidents": checkpoint.incidents})
        self.keys, self.last_seen = checkpoint.keys, checkpoint.last_seen

    def _publish(self, events: list[Incident]) -> None:
        self._outputs.incidents(self.number, events)
        self.meter.add_incidents(events)

    def _reserve(self) -> None:
        cells = len(self.engine.tracker.cells.names)
        self._silence = groups.grown(self._silence, cells)
        self._heard = groups.grown(self._heard, cells)
