"""A batch of records as columns: what every reader gives and the engine takes."""

from dataclasses import dataclass

import numpy as np

Series = tuple[str, str | None]  # (cell, ue); a ue of None is the cell's own series
SUSPECT = -1  # as a label: the record has none, and may be of a fault, so training leaves it out


@dataclass(frozen=True, slots=True)
class Records:
    """n records, in the order of their arrival."""

    ts: np.ndarray  # (n,) int64, epoch milliseconds
    cell: list[str]
    ue: list[str | None]
    values: np.ndarray  # (n, KPIs) float64 in the user's units; NaN where missing
    heartbeat: np.ndarray  # (n,) bool: the record only says that its cell is alive
    label: np.ndarray | None = None  # (n,) float: 1 anomalous, 0 normal, NaN not labelled

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Records":
        """The records in a slice, or at an array of positions."""
        if isinstance(rows, slice):
            cell, ue = self.cell[rows], self.ue[rows]
        else:
            positions = rows.tolist()
            cell, ue = [self.cell[i] for i in positions], [self.ue[i] for i in positions]
        label = None if self.label is None else self.label[rows]
        return Records(self.ts[rows], cell, ue, self.values[rows], self.heartbeat[rows], label)

    def followed_by(self, more: "Records") -> "Records":
        """Without labels."""
        return Records(
            np.append(self.ts, more.ts),
            self.cell + more.cell,
            self.ue + more.ue,
            np.vstack([self.values, more.values]),
            np.append(self.heartbeat, more.heartbeat),
        )
