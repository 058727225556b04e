"""Follows the live series: admits or refuses each record, and builds the window that it ends."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups
from ranwatch.engine.compiled import entry_point
from ranwatch.engine.series.clocks import Clocks
from ranwatch.engine.series.counters import Counters
from ranwatch.engine.series.scaling import Scaler, Scaling
from ranwatch.engine.series.slots import UNKNOWN, Slots
from ranwatch.engine.series.windows import WindowBatch, Windows
from ranwatch.engine.state import Scope, State, packed, put, unpacked
from ranwatch.records import Records

# Names start with the input partition. Cells of one name in two partitions have nothing to do with
# each other, or results would depend on whether the two share a worker.
Cell = tuple[int, str]
Series = tuple[int, str, str | None]

_STATE = np.dtype([(name, np.int64) for name in ("cell", "last_ts", "seen")])
_LONG_AGO = -(2**62)
_SHORTEST_SILENCE_MS = 10_000
_SHORTEST_ACTIVE_MS = 1_000


class RecordStatus(IntEnum):
    """Whether a record was accepted, or why it was not."""

    ACCEPTED = 0
    HEARTBEAT = 1
    LATE = 2
    REPEATED = 3
    TOO_MANY_SERIES = 4
    TOO_MANY_CELLS = 5
    ID_TOO_LONG = 6


_ACCEPTED = RecordStatus.ACCEPTED.value  # numpy is slow to compare with an enum


@dataclass(frozen=True, slots=True)
class Placed:
    """Where each of n records belongs. See `Tracked` for the first three."""

    status: np.ndarray
    cell: np.ndarray
    slot: np.ndarray
    # (n,) known to be no repeat: if it is older than its series' last, it starts a new window
    is_new: np.ndarray


@dataclass(frozen=True, slots=True)
class Tracked:
    """A batch of n records, of which m were accepted."""

    status: np.ndarray  # (n,) RecordStatus
    cell: np.ndarray  # (n,) cell slots; UNKNOWN past a limit
    slot: np.ndarray  # (n,) series slots; UNKNOWN for a heartbeat and past a limit
    heard: np.ndarray  # the cell slots in the batch
    accepted: np.ndarray  # (m,) positions in the batch, ascending
    restarts: np.ndarray  # (m,) the series is new, or had fallen silent
    values: np.ndarray  # (m, KPIs) with each counter's increase in place of its total
    windows: WindowBatch  # (m,)


class Tracker:
    def __init__(
        self, window: int, gap_ms: float, scaling: Scaling, counters: Counters | None = None
    ) -> None:
        if window < 2:
            raise ValueError(f"a window needs at least 2 records, not {window}")
        self._kpis = len(scaling.median)
        self._gap_ms = float(gap_ms)
        self.silence_ms = int(max(_SHORTEST_SILENCE_MS, 3 * gap_ms))
        self.active_ms = max(_SHORTEST_ACTIVE_MS, gap_ms)
        self.cells: Slots[Cell] = Slots()
        self.series: Slots[Series] = Slots()
        self.clocks = Clocks(self.silence_ms)
        self.state = np.zeros(0, _STATE)
        self.is_own = np.zeros(0, bool)  # by series slot: it is the cell's own, with no UE
        self.generations = np.zeros(0, np.int64)  # by series slot: how many series it has held
        self.counters = counters or Counters([], 1)
        self.windows = Windows(window, self._kpis, Scaler(scaling))
        self._partition = np.zeros(0, np.int64)  # by cell slot; UNKNOWN where it is free
        self._series_in: Counter[int] = Counter()  # by partition
        self._cells_in: Counter[int] = Counter()
        self._since_sweep = 0
        # Marks the silent series that must not be swept yet.
        self.is_needed: Callable[[np.ndarray], np.ndarray] = lambda it: np.zeros(len(it), bool)
        self._grow()  # so that UNKNOWN is an index too

    @classmethod
    def of(cls, manifest: Manifest) -> "Tracker":
        counters = Counters(list(map(manifest.kpis.index, manifest.counters)), manifest.period_ms)
        return cls(manifest.window, manifest.gap_ms, manifest.scaling, counters)

    def place(self, records: Records, partition: list[int] | None = None) -> Placed:
        """Finds or makes each record's slots. `partition` is that of each, and by default 0."""
        # A silent series starts again whether or not it has been swept, so sweeping can wait
        # until its cost is spread over many records.
        if self._since_sweep >= max(len(self.series) // 4, 1024):
            self.sweep()
        self._since_sweep += len(records)
        status = records.heartbeat.astype(np.int8)
        cell, slot = self._place(records, partition or [0] * len(records), status)
        return Placed(status, cell, slot, np.zeros(len(records), bool))

    def push(self, records: Records, placed: Placed | None = None) -> Tracked:
        if records.values.shape[1] != self._kpis:  # the compiled loops check no index
            raise ValueError(f"the records have {records.values.shape[1]} KPIs, not {self._kpis}")
        placed = placed or self.place(records)
        status, cell, slot = placed.status, placed.cell, placed.slot
        ts = records.ts.astype(np.int64)  # one kind of array, or numba would compile for each
        heard, elapsed = self.clocks.advance(cell, ts)
        restarts, fresh = np.zeros((2, len(records)), bool)
        rules, given = (self._gap_ms, self.silence_ms), (ts, elapsed, placed.is_new)
        _admit(self.state, self.is_own, *rules, slot, *given, status, restarts, fresh)

        accepted = (status == _ACCEPTED).nonzero()[0]
        slots, restarts = slot[accepted], restarts[accepted]
        values = records.values.take(accepted, 0).astype(np.float64, "C", copy=False)
        self.counters.convert(slots, restarts, ts[accepted], values)
        windows = self.windows.push(slots, fresh[accepted], values)
        return Tracked(status, cell, slot, heard, accepted, restarts, values, windows)

    def _place(
        self, records: Records, partition: list[int], status: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cell slot and series slot of each record. A limit that is passed goes in `status`."""
        slot = self.series.find(zip(partition, records.cell, records.ue, strict=True), len(records))
        slot[records.heartbeat] = UNKNOWN
        cell = self.state["cell"][slot]
        if rows := (slot == UNKNOWN).nonzero()[0].tolist():
            heartbeat, places = records.heartbeat.tolist(), []
            # Once for all its rows.
            registered: dict[tuple[Series, bool], tuple[int, int, int]] = {}
            for row in rows:
                key = (partition[row], records.cell[row], records.ue[row]), heartbeat[row]
                if key not in registered:
                    registered[key] = self._register(*key, records.ts[row])
                places.append(registered[key])
            cell[rows], slot[rows], status[rows] = zip(*places, strict=True)
        return cell, slot

    def _register(self, name: Series, heartbeat: bool, ts: int) -> tuple[int, int, RecordStatus]:
        partition, cell_name, ue = name
        if max(len(cell_name), len(ue or "")) > limits.ID_LENGTH:
            return UNKNOWN, UNKNOWN, RecordStatus.ID_TOO_LONG
        cell = self.cells.by_name.get((partition, cell_name))
        if cell is None:
            if self._cells_in[partition] >= limits.CELLS:
                return UNKNOWN, UNKNOWN, RecordStatus.TOO_MANY_CELLS
            cell = self._add_cell((partition, cell_name), ts)
        if heartbeat:
            return cell, UNKNOWN, RecordStatus.HEARTBEAT
        slot = self.series.by_name.get(name)
        if slot is None:
            if self._series_in[partition] >= limits.SERIES:
                return cell, UNKNOWN, RecordStatus.TOO_MANY_SERIES
            slot = self._add_series(cell, ue)
        return cell, slot, RecordStatus.ACCEPTED

    def _add_cell(self, name: Cell, ts: int) -> int:
        cell = self.cells.add(name)
        self.clocks.start(cell, ts)
        self._partition = groups.grown(self._partition, cell + 1)
        self._partition[cell] = name[0]
        self._cells_in[name[0]] += 1
        return cell

    def _add_series(self, cell: int, ue: str | None) -> int:
        partition, cell_name = self.cells.names[cell]
        slot = self.series.add((partition, cell_name, ue))
        if slot == len(self.state):
            self._grow()
        self.state[slot], self.is_own[slot] = (cell, 0, _LONG_AGO), ue is None
        self.generations[slot] += 1
        self._series_in[partition] += 1
        return slot

    def _grow(self) -> None:
        """Makes room for more series. The windows are large, so it is only a little more."""
        slots = len(self.state) + len(self.state) // 32 + 16
        for array in (self.state, self.is_own, self.generations):
            groups.grow(array, slots)
        self.counters.grow(slots)
        self.windows.grow(slots)

    def idle_ms(self, slots: np.ndarray) -> np.ndarray:
        """How long each series has been silent, by its cell's event time."""
        return self.clocks.state["elapsed"][self.state["cell"][slots]] - self.state["seen"][slots]

    def active_series(self) -> np.ndarray:
        """The slots of the series that have reported lately."""
        slots = np.arange(len(self.series.names))  # a free slot has long been idle
        return slots[self.idle_ms(slots) <= self.active_ms]

    def cells_in(self, partition: int) -> np.ndarray:
        """The slots of a partition's live cells."""
        return np.flatnonzero(self._partition[: len(self.cells.names)] == partition)

    def series_in(self, cells: np.ndarray) -> np.ndarray:
        """The slots of these cells' live series."""
        slots = self.placed_in(cells)
        return slots[self.state["seen"][slots] != _LONG_AGO]

    def placed_in(self, cells: np.ndarray) -> np.ndarray:
        """Like `series_in`, with the series whose first record has not been pushed yet."""
        wanted = np.zeros(len(self.cells.names) + 1, bool)  # the last is for UNKNOWN
        wanted[cells] = True
        return np.flatnonzero(wanted[self.state["cell"][: len(self.series.names)]])

    def sweep(self) -> None:
        """Drops the series that have fallen silent."""
        if not self._since_sweep:  # a commit asks once for each partition
            return
        live = np.flatnonzero(self.state["seen"][: len(self.series.names)] != _LONG_AGO)
        if len(silent := live[self.idle_ms(live) > self.silence_ms]):
            self._drop_series(silent[~(self.is_own[silent] | self.is_needed(silent))])
        self._since_sweep = 0

    def drop_series(self, cells: np.ndarray) -> None:
        if len(cells):
            self._drop_series(self.series_in(cells))

    def drop_cells(self, cells: np.ndarray) -> None:
        self._drop_series(self.placed_in(cells))
        self._cells_in.subtract(self._partition[cells].tolist())
        self._partition[cells] = UNKNOWN
        self.cells.release(cells.tolist())

    def _drop_series(self, slots: np.ndarray) -> None:
        self._series_in.subtract(self._partition[self.state["cell"][slots]].tolist())
        self.state["cell"][slots], self.state["seen"][slots] = UNKNOWN, _LONG_AGO
        self.series.release(slots.tolist())

    def save(self, scope: Scope) -> State:
        cells = [self.cells.names[cell][1] for cell in scope.cells.tolist()]
        series = [self.series.names[slot][1:] for slot in scope.series.tolist()]
        return {
            "names": packed((cells, series)),
            "clocks": self.clocks.state[scope.cells],
            "series": self.state[scope.series],
        }

    def register_saved(self, state: State, partition: int) -> Scope:
        """Gives slots to the cells and series of a partition that is new here."""
        names, series = unpacked(state["names"], tuple[list[str], list[tuple[str, str | None]]])
        if len(set(names)) < len(names) or len(set(series)) < len(series):
            raise ValueError("a name is repeated")
        if not {cell for cell, _ in series} <= set(names):
            raise ValueError("a series has no cell")
        cells = {name: self._add_cell((partition, name), 0) for name in names}
        slots = np.array([self._add_series(cells[cell], ue) for cell, ue in series], np.int64)
        self.state["seen"][slots] = 0
        return Scope(partition, np.array(list(cells.values()), np.int64), slots)

    def add_series(self, partition: int, names: list[tuple[str, str | None]]) -> np.ndarray:
        """Gives slots to new series of known cells, before their first records are pushed."""
        slots = [self._add_series(self.cells.by_name[partition, cell], ue) for cell, ue in names]
        return np.array(slots, np.int64)

    def load(self, scope: Scope, state: State) -> None:
        put(self.clocks.state, scope.cells, state["clocks"])
        for name in ("last_ts", "seen"):
            put(self.state[name], scope.series, state["series"][name])


@entry_point
def _admit(
    state: np.ndarray,
    is_own: np.ndarray,
    gap_ms: float,
    silence_ms: int,
    slot: np.ndarray,
    ts: np.ndarray,
    elapsed: np.ndarray,
    is_new: np.ndarray,
    status: np.ndarray,
    restarts: np.ndarray,
    fresh: np.ndarray,
) -> None:
    """Fills the last three arrays, for each record with a slot. A `fresh` one starts a window."""
    for row in range(len(slot)):
        if slot[row] < 0:
            continue
        series = state[slot[row]]
        if is_own[slot[row]]:  # it may be far slower than the UEs', and lives as long as its cell
            restarts[row] = series.seen == _LONG_AGO
        else:
            restarts[row] = elapsed[row] - series.seen > silence_ms
        series.seen, step_ms = elapsed[row], ts[row] - series.last_ts
        # A repeat never restarts the series: two results would share a cell, ue and ts.
        if restarts[row] or step_ms > 0 or (step_ms < 0 and is_new[row]):
            fresh[row] = restarts[row] or step_ms < 0 or step_ms > gap_ms
            series.last_ts = ts[row]
        else:
            status[row] = RecordStatus.REPEATED if step_ms == 0 else RecordStatus.LATE
