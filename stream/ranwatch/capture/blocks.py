"""What each kind of file is read into, and the account of what was passed over on the way."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ranwatch.codecs.layout import Layout

Choose = Callable[[Sequence[str]], Layout]  # a reader asks which columns it need read, and how

# Why a line that was never a record is skipped. Any other cause counts against the file.
HARMLESS = TITLE, COMMENT, HEADER, OTHER_MESSAGE = (
    "above the header",
    "a comment",
    "the header again",
    "no UE or cell report in it",
)


@dataclass(slots=True)
class Block:
    """n consecutive rows of a file."""

    layout: Layout
    columns: dict[str, np.ndarray]  # (n,) each: float64, or objects as the file has them
    lines: np.ndarray  # (n,) where each row is in the file, from 1
    decimal: str = "."
    heartbeat: np.ndarray | None = None  # (n,) bool, where the format has heartbeats


@dataclass(slots=True)
class Skipped:
    why: str
    line: int  # the first's
    rows: int = 0


@dataclass(slots=True)
class Source:
    """One file, or one data frame."""

    name: str
    stem: str  # names the UE when no column does
    format: str = ""
    place: str = "line"  # what `Block.lines` counts
    rows: int = 0
    heartbeats: int = 0  # among the rows
    skipped: dict[str, Skipped] = field(default_factory=dict)  # by cause
    notes: list[str] = field(default_factory=list)

    def skip(self, why: str, line: int, rows: int = 1, example: object = None) -> None:
        if why not in self.skipped:
            shown = f', e.g. "{str(example)[:40]}"' if example else ""
            self.skipped[why] = Skipped(why + shown, int(line))
        self.skipped[why].rows += rows

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def remarks(self) -> list[str]:
        skips = [
            f"skipped {self.place} {it.line:,}"
            + f" and {it.rows - 1:,} more" * (it.rows > 1)
            + f": {it.why}"
            for it in self.skipped.values()
        ]
        return [f"{self.name}: {text}" for text in skips + self.notes]


def objects(fields: Sequence[object]) -> np.ndarray:
    return np.fromiter(fields, object, len(fields))


def factorised(fields: Sequence[object]) -> tuple[list, np.ndarray]:
    """The distinct fields in the order of their first rows, and each row's place among them."""
    places: dict[object, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, fields), np.intp, len(fields))
    return list(places), codes
