"""Numbers a capture's series as they come, and names them once all are known."""

from collections import defaultdict
from itertools import count, repeat

import numpy as np

from ranwatch.capture.source import CaptureFile
from ranwatch.codecs.conversion import FieldTable, joined_ids
from ranwatch.codecs.layout import DEFAULT_CELL
from ranwatch.records import Records


class SeriesNames:
    """A `run` is a file's name under --separate-files, and otherwise empty."""

    def __init__(self) -> None:
        # By run, cell, UE, and whether the rows are heartbeats.
        self._numbers: dict[tuple, int] = defaultdict(count().__next__)
        self._short: dict[tuple[str, str], str] = {}  # by run and cell: its id without its site

    def numbers(self, records: Records, source: CaptureFile, run: str) -> np.ndarray:
        """(n,) each record's series."""
        ue, heartbeat = records.ue, records.heartbeat.tolist()
        if source.layout.one_ue:  # it is named for its file, with a series for each carrier
            named = {it: source.stem + ("" if it in (None, "0") else f"/cc{it}") for it in set(ue)}
            run, ue = (
                "",
                [None if beat else named[it] for it, beat in zip(ue, heartbeat, strict=True)],
            )
        keys = zip(repeat(run), records.cell, ue, heartbeat, strict=False)
        return np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(records))

    def note_short_cells(self, table: FieldTable, run: str) -> None:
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
