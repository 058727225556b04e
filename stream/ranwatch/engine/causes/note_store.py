"""Saves and restores the tallies and the traces, as a stage of their own."""

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.baselines import stored
from ranwatch.engine.detection.stage import NOTES_BY_CELL, NOTES_BY_SERIES
from ranwatch.engine.layouts import Memory
from ranwatch.engine.state import Scope, State, packed, put, unpacked


class NoteStore:
    """It must be loaded after the detection stage, which makes room in the arrays."""

    def __init__(self, manifest: Manifest, memory: Memory) -> None:
        self._signals = [signal.identity for signal in manifest.signals]
        self._memory = memory

    def save(self, scope: Scope) -> State:
        arrays = {
            name: groups.take(getattr(self._memory, name), slots)
            for name, slots in self._slots(scope).items()
        }
        return arrays | {"signals": packed(self._signals)}

    def load(self, scope: Scope, state: State) -> None:
        """An older checkpoint has none of this, and its open incidents keep their causes."""
        for name in NOTES_BY_SERIES:
            array = getattr(self._memory, name)
            array[scope.series] = np.zeros((), array.dtype)
        if not state:
            return
        theirs = unpacked(state["signals"], list[str])
        kept, source = stored.matching(self._signals, theirs)
        for name, slots in self._slots(scope).items():
            rows = state[name]
            if rows.dtype == layouts.TALLY and theirs != self._signals:
                rows = np.zeros((*rows.shape[:-1], len(self._signals)), layouts.TALLY)
                rows["usual"] = np.nan
                rows[..., kept] = state[name][..., source]
            put(getattr(self._memory, name), slots, rows)

    def _slots(self, scope: Scope) -> dict[str, np.ndarray]:
        """By array. Only a series with a run under way has tallies that are read again."""
        runs = self._memory.runs
        under_way = runs["is_open"][scope.series] | (runs["evidence"][scope.series] > 0)
        slots = dict.fromkeys(NOTES_BY_CELL, scope.cells)
        slots |= dict.fromkeys(NOTES_BY_SERIES, scope.series)
        return slots | {"tallies": scope.series[under_way]}
