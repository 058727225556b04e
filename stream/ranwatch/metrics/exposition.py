"""Writes the metrics that every cell has in Prometheus's text format, a cell at a time.

prometheus_client makes several Python calls for each sample, and 1,000 cells have over 100,000.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def labelled(label: str, values: Iterable[str]) -> list[str]:
    return [f'{label}="{value.translate(_ESCAPES)}"' for value in values]


def heading(name: str, kind: str, text: str) -> str:
    return f"# HELP ranwatch_{name} {text}\n# TYPE ranwatch_{name} {kind}\n"


class CellTable:
    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = labelled("cell", cells)

    def family(
        self,
        name: str,
        kind: str,
        text: str,
        values: ArrayLike,
        columns: Sequence[str] = (),
        digits: int = 14,
    ) -> str:
        return heading(name, kind, text) + self.samples(name, values, columns, digits)

    def samples(
        self, name: str, values: ArrayLike, columns: Sequence[str] = (), digits: int = 14
    ) -> str:
        """`values` is (cells, columns), and `columns` come from `labelled`. With none, (cells,)."""
        labels = [f",{column}".replace("%", "%%") for column in columns] or [""]
        # A label's value has no raw line break, so each break is where a sample starts.
        template = "".join(f"\n{label}}} %.{digits}g" for label in labels)
        rows = np.reshape(values, (len(self._cells), len(labels))).tolist()
        text = "".join(
            (template % tuple(row)).replace("\n", f"\nranwatch_{name}{{{cell}")
            for cell, row in zip(self._cells, rows, strict=True)
        )
        return text and f"{text[1:]}\n"
