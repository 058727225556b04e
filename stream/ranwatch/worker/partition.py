"""One input partition: how far it has got, and its share of the engine's state as a checkpoint."""

import time
from dataclasses import dataclass, field

import msgspec

from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.state import StateError
from ranwatch.events import Incident
from ranwatch.worker.checkpoints import Checkpoint, Pointer, Unsent, UnusableState
from ranwatch.worker.routing.inbox import Inbox

MOVING_SECONDS = 600  # by when every producer has learned of added partitions


@dataclass
class Partition:
    number: int
    next_offset: int
    # Epoch seconds by cell, the longest silent first.
    last_seen: dict[str, float] = field(default_factory=dict)
    # Its checkpoints in Kafka. One is committed, and the next commit deletes them all.
    pointers: list[Pointer] = field(default_factory=list)
    uncommitted: bool = False
    grown_at: float | None = None  # epoch seconds: when the topic last gained partitions
    unsaved_seconds: float = 0.0  # of silence, counted since the last commit
    unsent: Unsent = field(default_factory=Unsent)
    # The baselines of the cells that were dropped since the last commit.
    dropped: dict[str, StoredCell] = field(default_factory=dict)
    # An earlier owner may have opened incidents, before this offset, that this one will not open.
    audit_offset: int | None = None
    repeats_until: int = 0  # an earlier owner may have published output up to this offset
    inbox: Inbox = field(default_factory=Inbox)  # what other partitions have forwarded to this one
    local_cells: set[str] = field(default_factory=set)  # those that are scored from its own input
    # The local cells whose name is not a bare PCI, so that their messages' keys do not matter.
    named_cells: set[str] = field(default_factory=set)
    has_unclaimed: bool = False  # the other workers have not been told of some local cells
    is_paused: bool = False  # it has forwarded far more than the slowest partition
    reads_promptly: bool = False  # at the last tick, it had reached its end of the tick before

    def has_just_grown(self) -> bool:
        return self.grown_at is not None and time.time() < self.grown_at + MOVING_SECONDS

    def add_local_cell(self, cell: str, is_named: bool, is_claimed: bool) -> None:
        self.local_cells.add(cell)
        self.has_unclaimed |= not is_claimed
        if is_named:
            self.named_cells.add(cell)

    def forget_local_cells(self) -> None:
        self.local_cells, self.named_cells, self.has_unclaimed = set(), set(), False

    def orphans(self, engine: Engine, unclosed: list[Incident]) -> list[Incident]:
        """Closing events for those of the published incidents that the engine knows nothing of."""
        known = {incident.id for incident in engine.incidents.open(self.number)}
        return [
            msgspec.structs.replace(event, event="close", reason="state_lost")
            for event in unclosed
            if event.id not in known
        ]

    def checkpoint(
        self, engine: Engine, partitions: int, method: str, silent_seconds: dict[str, float]
    ) -> Checkpoint:
        return Checkpoint(
            next_offset=self.next_offset,
            partitions=partitions,
            method=method,
            unaudited=self.audit_offset is not None,
            kpis=engine.manifest.kpis,
            window=engine.manifest.window,
            last_seen=self.last_seen,
            silent_seconds=silent_seconds,
            grown_at=self.grown_at,
            unsent=self.unsent,
            inbox=self.inbox,
            arrays=engine.snapshot(self.number),
        )

    def restore(self, engine: Engine, checkpoint: Checkpoint) -> None:
        """After UnusableState, the engine is as it was: other partitions share it."""
        manifest = engine.manifest
        if checkpoint.next_offset != self.next_offset:
            raise UnusableState("offsets_reset", "its offset was moved from that of its checkpoint")
        if (checkpoint.kpis, checkpoint.window) != (manifest.kpis, manifest.window):
            raise UnusableState(
                "checkpoint_unfit", "its checkpoint is for other KPIs or another window"
            )
        try:
            engine.restore(checkpoint.arrays, self.number)
        except StateError as error:
            raise UnusableState(
                "checkpoint_damaged", "its checkpoint's parts do not fit"
            ) from error
        self.inbox, self.last_seen = checkpoint.inbox, checkpoint.last_seen
        self.grown_at, self.unsent = checkpoint.grown_at, checkpoint.unsent
