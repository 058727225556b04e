"""Follows the live series: admits or refuses each record, and frames the window that it ends."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.engine import groups
from ranwatch.engine.clocks import Clocks
from ranwatch.engine.scaling import Scaler, Scaling
from ranwatch.engine.slots import UNKNOWN, Slots
from ranwatch.engine.windows import Frames, Windows
from ranwatch.records import Records, Series

_STATE = np.dtype([(name, np.int64) for name in ("cell", "last_ts", "seen", "late")])
_LONG_AGO = -(2**62)
_SHORTEST_SILENCE_MS = 10_000
_SHORTEST_ACTIVE_MS = 1_000


class Fate(IntEnum):
    """What became of a record."""

    ACCEPTED = 0
    HEARTBEAT = 1
    LATE = 2
    REPEATED = 3
    TOO_MANY_SERIES = 4
    TOO_MANY_CELLS = 5
    ID_TOO_LONG = 6


@dataclass(frozen=True, slots=True)
class Tracked:
    """A batch of n records, of which m were accepted."""

    fate: np.ndarray  # (n,) Fate
    cell: np.ndarray  # (n,) cell slots; UNKNOWN past a limit
    slot: np.ndarray  # (n,) series slots; UNKNOWN for a heartbeat and past a limit
    elapsed: np.ndarray  # (n,) the cell's elapsed milliseconds
    seen_before: np.ndarray  # (series slots,) each one's `elapsed` at its last record before these
    accepted: np.ndarray  # (m,) positions in the batch, ascending
    step_ms: np.ndarray  # (m,) time since the series' last record; 0 at a fresh start
    frames: Frames  # (m,)


class Tracker:
    def __init__(self, window: int, gap_ms: float, scaling: Scaling) -> None:
        self._window = window
        self._gap_ms = gap_ms
        self.silence_ms = int(max(_SHORTEST_SILENCE_MS, 3 * gap_ms))
        self.active_ms = max(_SHORTEST_ACTIVE_MS, gap_ms)
        self.cells: Slots[str] = Slots()
        self.series: Slots[Series] = Slots()
        self.clocks = Clocks(self.silence_ms)
        self.state = np.zeros(0, _STATE)
        self._windows = Windows(window, len(scaling.median), Scaler(scaling))
        self._since_sweep = 0

    def push(self, records: Records) -> Tracked:
        # A silent series starts afresh whether or not it has been swept, so sweeping can wait
        # until its cost is spread over many records.
        if self._since_sweep >= max(len(self.series) // 4, 1024):
            self.sweep()
        self._since_sweep += len(records)
        fate = records.heartbeat.astype(np.int8)
        cell, slot = self._place(records, fate)
        elapsed = np.zeros(len(records), np.int64)
        timed = np.flatnonzero(cell != UNKNOWN)
        elapsed[timed] = self.clocks.advance(cell[timed], records.ts[timed])
        seen_before = self.state["seen"][: len(self.series.names)].copy()

        rows = np.flatnonzero(slot != UNKNOWN)
        rows = rows[groups.order_by(slot[rows])]
        fate[rows], step_ms = self._admit(slot[rows], records.ts[rows], elapsed[rows])
        admitted = fate[rows] == Fate.ACCEPTED.value
        rows, step_ms = rows[admitted], step_ms[admitted]
        frames = self._windows.push(slot[rows], step_ms == 0, records.values[rows])

        back = groups.order_by(rows)
        frames = Frames(
            frames.tape,
            frames.start[back],
            frames.length,
            frames.filled[back],
            frames.missing[back],
        )
        return Tracked(fate, cell, slot, elapsed, seen_before, rows[back], step_ms[back], frames)

    def _place(self, records: Records, fate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell slot and series slot of each record. A limit that is passed goes in `fate`."""
        slot = self.series.find(zip(records.cell, records.ue, strict=True), len(records))
        slot[records.heartbeat] = UNKNOWN
        known = slot != UNKNOWN
        cell = np.full(len(records), UNKNOWN)
        cell[known] = self.state["cell"][slot[known]]
        for row in np.flatnonzero(~known).tolist():
            name = (records.cell[row], records.ue[row])
            cell[row], slot[row], fate[row] = self._enrol(name, records.ts[row], fate[row])
        return cell, slot

    def _enrol(self, name: Series, ts: int, heartbeat: bool) -> tuple[int, int, Fate]:
        if max(len(name[0]), len(name[1] or "")) > limits.ID_LENGTH:
            return UNKNOWN, UNKNOWN, Fate.ID_TOO_LONG
        cell = self.cells.by_name.get(name[0])
        if cell is None:
            if len(self.cells) >= limits.CELLS:
                return UNKNOWN, UNKNOWN, Fate.TOO_MANY_CELLS
            cell = self.cells.add(name[0])
            self.clocks.start(cell, ts)
        if heartbeat:
            return cell, UNKNOWN, Fate.HEARTBEAT
        slot = self.series.by_name.get(name)
        if slot is None:
            if len(self.series) >= limits.SERIES:
                return cell, UNKNOWN, Fate.TOO_MANY_SERIES
            slot = self.series.add(name)
            self.state = groups.grown(self.state, slot + 1)
            self.state[slot] = (cell, 0, _LONG_AGO, 0)
        return cell, slot, Fate.ACCEPTED

    def _admit(
        self, slot: np.ndarray, ts: np.ndarray, elapsed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fate and `Tracked.step_ms` of records that are grouped by slot."""
        first = groups.firsts(slot)
        last = groups.lasts(first)
        slots = slot[first]
        state = self.state[slots]
        was_silent = elapsed - groups.previous(elapsed, first, state["seen"]) > self.silence_ms
        step_ms = ts - groups.previous(ts, first, state["last_ts"])
        fate = np.zeros(len(slot), np.int8)
        last_ts, late = ts[last], np.zeros(len(slots), np.int64)

        disordered = (step_ms <= 0) & ~was_silent
        if disordered.any():
            bounds = np.append(np.flatnonzero(first), len(slot))
            for index in np.unique((np.cumsum(first) - 1)[disordered]):
                rows = slice(bounds[index], bounds[index + 1])
                fate[rows], step_ms[rows], last_ts[index], late[index] = self._sift(
                    ts[rows], was_silent[rows], state[index]
                )
        step_ms[was_silent | (step_ms > self._gap_ms)] = 0

        state["last_ts"], state["seen"], state["late"] = last_ts, elapsed[last], late
        self.state[slots] = state
        return fate, step_ms

    def _sift(
        self, ts: np.ndarray, was_silent: np.ndarray, state: np.void
    ) -> tuple[list[Fate], list[int], int, int]:
        """Walks a series whose time stood still or stepped back within this batch."""
        last_ts, late = int(state["last_ts"]), int(state["late"])
        fates, steps = [], []
        for time, silent in zip(ts.tolist(), was_silent.tolist(), strict=True):
            steps.append(max(time - last_ts, 0))
            # A repeat never restarts the series: two results would share a cell, ue and ts.
            if silent or time > last_ts or (time < last_ts and late >= self._window):
                fates.append(Fate.ACCEPTED)
                last_ts, late = time, 0
            else:
                fates.append(Fate.REPEATED if time == last_ts else Fate.LATE)
                late += 1
        return fates, steps, last_ts, late

    def _idle_ms(self, slots: np.ndarray) -> np.ndarray:
        """How long each series has been silent, by its cell's event time."""
        state = self.state[slots]
        return self.clocks.state["elapsed"][state["cell"]] - state["seen"]

    def active_series(self) -> np.ndarray:
        """The slots of the series that have reported lately."""
        slots = np.arange(len(self.series.names))  # a free slot has long been idle
        return slots[self._idle_ms(slots) <= self.active_ms]

    def active_ues(self, tracked: Tracked, row: int) -> int:
        """How many UEs of a record's cell had reported lately when that record arrived."""
        cell, since = tracked.cell[row], tracked.elapsed[row] - self.active_ms
        of_cell = self.state["cell"][: len(tracked.seen_before)] == cell
        so_far = slice(row + 1)
        in_batch = (tracked.cell[so_far] == cell) & (tracked.elapsed[so_far] >= since)
        slots = np.union1d(
            np.flatnonzero(of_cell & (tracked.seen_before >= since)), tracked.slot[so_far][in_batch]
        )
        return sum(self.series.names[slot][1] is not None for slot in slots[slots != UNKNOWN])

    def sweep(self) -> None:
        """Drops the series that have fallen silent."""
        live = self.series.live()
        self.series.release(live[self._idle_ms(live) > self.silence_ms].tolist())
        self._since_sweep = 0

    def drop_cells(self, names: list[str]) -> None:
        cells = [self.cells.by_name[name] for name in names]
        live = self.series.live()
        dropped = np.isin(self.state["cell"], cells)
        self.series.release(live[dropped[live]].tolist())
        self.state["seen"][dropped] = _LONG_AGO
        self.cells.release(cells)

    def snapshot(self) -> dict[str, Any]:
        """Names and arrays, with a row for each live cell or series."""
        self.sweep()
        cells, slots = self.cells.live(), self.series.live()
        return {
            "cells": list(self.cells.by_name),
            "clocks": self.clocks.state[cells],
            "series": list(self.series.by_name),
            "state": self.state[slots],
            **self._windows.snapshot(slots),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Takes up a snapshot. The tracker must be new."""
        for cell in snapshot["cells"]:
            self.cells.add(cell)
        for cell, ue in snapshot["series"]:
            self.series.add((cell, ue))
        self.clocks.state = snapshot["clocks"].copy()
        self.state = snapshot["state"].copy()
        self.state["cell"] = [self.cells.by_name[cell] for cell, _ in snapshot["series"]]
        self._windows.restore(snapshot)
