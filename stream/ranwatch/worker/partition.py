"""One input partition: how far it has got, and its share of the engine's state as a checkpoint."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from ranwatch.engine.pipeline import Engine
from ranwatch.events import Incident
from ranwatch.worker.checkpoints import Checkpoint, Pointer, Unusable


@dataclass
class Partition:
    number: int
    next_offset: int
    keys: dict[str, bytes] = field(default_factory=dict)  # by live cell
    # Epoch seconds by cell, the longest silent first.
    last_seen: dict[str, float] = field(default_factory=dict)
    # One is in force; the next commit frees them all.
    pointers: list[Pointer] = field(default_factory=list)
    uncommitted: bool = False
    # An earlier owner may have opened incidents, before this offset, that we never will.
    audit_offset: int | None = None

    def orphans(self, engine: Engine, unclosed: list[Incident]) -> list[Incident]:
        """Closing events for those of the published incidents that the engine knows nothing of."""
        known = {incident.id for incident in engine.incidents.open(self.number)}
        return [
            msgspec.structs.replace(event, event="close", reason="state_lost")
            for event in unclosed
            if event.id not in known
        ]

    def checkpoint(self, engine: Engine, partitions: int, judge: str) -> Checkpoint:
        arrays = engine.snapshot(self.number)
        return Checkpoint(
            next_offset=self.next_offset,
            partitions=partitions,
            judge=judge,
            unaudited=self.audit_offset is not None,
            kpis=engine.manifest.kpis,
            window=engine.manifest.window,
            cells=arrays.pop("cells"),
            series=arrays.pop("series"),
            incidents=arrays.pop("incidents"),
            keys=self.keys,
            last_seen=self.last_seen,
            arrays=arrays,
        )

    def restore(self, engine: Engine, checkpoint: Checkpoint) -> None:
        """Raises Unusable before it changes anything, since other partitions share the engine."""
        manifest = engine.manifest
        if checkpoint.next_offset != self.next_offset:
            raise Unusable("offsets_reset", "its offset was moved from that of its checkpoint")
        if (checkpoint.kpis, checkpoint.window) != (manifest.kpis, manifest.window):
            raise Unusable("checkpoint_unfit", "its checkpoint is for other KPIs or another window")
        if not _fits(checkpoint, engine.snapshot(self.number)):
            raise Unusable("checkpoint_damaged", "its checkpoint's parts do not fit")
        names = {name: getattr(checkpoint, name) for name in ("cells", "series", "incidents")}
        engine.restore(checkpoint.arrays | names, self.number)
        self.keys, self.last_seen = checkpoint.keys, checkpoint.last_seen


def _fits(checkpoint: Checkpoint, empty: dict[str, object]) -> bool:
    """Whether the arrays are of an engine's own kinds, with one row for each name."""
    if any(len(set(names)) < len(names) for names in (checkpoint.cells, checkpoint.series)):
        return False
    for name, like in empty.items():
        if isinstance(like, np.ndarray):
            names = checkpoint.cells if name == "clocks" else checkpoint.series
            array = checkpoint.arrays.get(name)
            shape = (len(names), *like.shape[1:])
            if array is None or (array.dtype, array.shape) != (like.dtype, shape):
                return False
    return {*checkpoint.incidents, *(cell for cell, _ in checkpoint.series)} <= {*checkpoint.cells}
