"""Numbers a capture's series as they come, and names them once all are known."""

import numpy as np

from ranwatch.capture.source import Source
from ranwatch.codecs.columns import factorised
from ranwatch.codecs.layout import DEFAULT_CELL
from ranwatch.codecs.tables import Table, joined_ids
from ranwatch.records import Records


class SeriesNames:
    """A `run` is a file's name under --separate-files, and otherwise empty."""

    def __init__(self) -> None:
        self._numbers: dict[tuple, int] = {}  # by run, cell, UE, and whether they are heartbeats
        self._short: dict[tuple[str, str], str] = {}  # by run and cell: its id without its site

    def numbers(self, records: Records, source: Source, run: str) -> np.ndarray:
        """(n,) each record's series."""
        keys = zip(records.cell, records.ue, records.heartbeat.tolist(), strict=True)
        distinct, codes = factorised(list(keys))
        found = []
        for cell, ue, heartbeat in distinct:
            key = run, cell, ue, heartbeat
            if source.layout.one_ue and not heartbeat:
                key = "", cell, source.stem + ("" if ue in (None, "0") else f"/cc{ue}"), heartbeat
            found.append(self._numbers.setdefault(key, len(self._numbers)))
        return np.array(found)[codes]

    def note_short_cells(self, table: Table, run: str) -> None:
        if short := table.layout.short_cell:
            cells = (joined_ids(table, role, {}) for role in (table.layout.cell, short))
            pairs = set(zip(*cells, strict=True))
            self._short |= {(run, full): it for full, it in pairs if it and it != full}

    @property
    def cell_ids_repeat(self) -> bool:
        """Whether one id stands for several cells, as it does if it is unique only in its site."""
        return len({(run, it) for (run, _), it in self._short.items()}) < len(self._short)

    def names(self) -> list[tuple[str, str | None, bool]]:
        """By number: the cell, the UE, and whether the rows are heartbeats."""
        short, found = {} if self.cell_ids_repeat else self._short, []
        for run, cell, ue, heartbeat in self._numbers:
            cell = short.get((run, cell), cell)
            cell = f"{run}/{cell}".removesuffix(f"/{DEFAULT_CELL}") if run else cell
            found.append((cell, ue, heartbeat))
        return found
