"""One input partition: its engine, and how far it has got. This is what a checkpoint holds."""

import time
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine
from ranwatch.events import Incident
from ranwatch.formats.refusals import refusals_of
from ranwatch.formats.wire import Decoder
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
        self.pointers: list[Pointer] = []  # one is in force; the next commit frees them all
        self.uncommitted = False
        # An earlier owner may have opened incidents, before this offset, that we never will.
        self.audit_offset: int | None = None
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
            refusals += refusals_of(outcome.tracked.fate, decoded.message[start:])
            self.meter.add(self.engine, records, outcome)
            self._reserve()
            cells = outcome.tracked.cell
            self._heard[cells[cells >= 0]] = True
        self._outputs.dead_letters(messages, refusals)
        self.next_offset = (messages[-1].offset() or 0) + 1
        self.uncommitted = True
        return decoded.ignored

    def pass_time(self, seconds: float, timeout_seconds: float) -> bool:
        """Counts `seconds` against each cell not heard since the last call, and drops the dead.

        True if that closed an incident.
        """
        closings = []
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
            self._publish(closings := self.engine.drop_cells([cells.names[slot] for slot in dead]))
            self.uncommitted = True
        for cell in self.keys.keys() - cells.by_name.keys():
            del self.keys[cell]
        for cell, seen in list(self.last_seen.items()):
            if len(self.last_seen) <= limits.CELLS and now - seen < _REMEMBERED_SECONDS:
                break
            del self.last_seen[cell]
        return bool(closings)

    def orphans(self, unclosed: list[Incident]) -> list[Incident]:
        """Closing events for those of the published incidents that the engine knows nothing of."""
        known = {incident.id for incident in self.engine.incidents.open()}
        return [
            msgspec.structs.replace(event, event="close", reason="state_lost")
            for event in unclosed
            if event.id not in known
        ]

    def change_engine(self, engine: Engine) -> None:
        """Moves every window and open incident to a new engine, and so to its model."""
        self.meter.settle(self.engine)
        self.meter.forget_slots()
        engine.restore(self.engine.snapshot())
        self.engine = engine
        self._decoder = Decoder(engine.manifest.kpis, engine.manifest.columns)
        self._silence[:], self._heard[:] = 0, False
        self.uncommitted = True

    def checkpoint(self, partitions: int, judge: str) -> Checkpoint:
        arrays = self.engine.snapshot()
        return Checkpoint(
            next_offset=self.next_offset,
            partitions=partitions,
            judge=judge,
            unaudited=self.audit_offset is not None,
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
        """After an Unusable, this partition is of no more use."""
        manifest = self.engine.manifest
        if checkpoint.next_offset != self.next_offset:
            raise Unusable("offsets_reset", "its offset was moved from that of its checkpoint")
        if (checkpoint.kpis, checkpoint.window) != (manifest.kpis, manifest.window):
            raise Unusable("checkpoint_unfit", "its checkpoint is for other KPIs or another window")
        names = {"cells": checkpoint.cells, "series": checkpoint.series}
        empty = self.engine.snapshot()
        try:
            _check_fit(checkpoint, {k: v for k, v in empty.items() if isinstance(v, np.ndarray)})
            self.engine.restore({**checkpoint.arrays, **names, "incidents": checkpoint.incidents})
        except (LookupError, ValueError) as error:
            raise Unusable("checkpoint_damaged", "its checkpoint's parts do not fit") from error
        self.keys, self.last_seen = checkpoint.keys, checkpoint.last_seen

    def _publish(self, events: list[Incident]) -> None:
        self._outputs.incidents(self.number, events)
        self.meter.add_incidents(events)

    def _reserve(self) -> None:
        cells = len(self.engine.tracker.cells.names)
        self._silence = groups.grown(self._silence, cells)
        self._heard = groups.grown(self._heard, cells)


def _check_fit(checkpoint: Checkpoint, empty: dict[str, np.ndarray]) -> None:
    """Raises unless the arrays are of an engine's own kinds, with one row for each name."""
    for name, like in empty.items():
        names = checkpoint.cells if name == "clocks" else checkpoint.series
        array = checkpoint.arrays[name]
        if (array.dtype, array.shape) != (like.dtype, (len(set(names)), *like.shape[1:])):
            raise ValueError(name)
    if checkpoint.incidents.keys() - checkpoint.cells:
        raise ValueError("incidents")
