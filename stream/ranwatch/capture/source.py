"""One file of a capture, and a record of what was skipped in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ranwatch.codecs.layout import Layout

# Why a line that was never a record is skipped. Any other cause counts against the file.
HARMLESS = TITLE, TOTAL, COMMENT, HEADER, OTHER_MESSAGE = (
    "above the header",
    "named as a total",
    "a comment",
    "the header again",
    "no UE or cell report in it",
)
SAMPLE_ROWS = 5000

FirstRows = Mapping[str, Sequence[Any]]  # the first rows of a table, by column


def distinct_rows(sample: FirstRows, columns: Sequence[str]) -> int:
    return len(set(zip(*(map(str, sample[column]) for column in columns), strict=True)))


@dataclass(slots=True)
class Skipped:
    why: str
    advice: str
    where: str  # the first such row
    rows: int = 0


@dataclass(slots=True)
class CaptureFile:
    """One file, or one data frame."""

    name: str
    stem: str  # names the UE when no column does
    format: str = ""
    place: str = "line"  # what `FieldTable.place` counts
    rows: int = 0
    heartbeats: int = 0  # among the rows
    local_times: bool = False  # its dates state no zone
    skipped: dict[str, Skipped] = field(default_factory=dict)  # by cause
    layout: Layout = field(default_factory=lambda: Layout([], [], [], {}, {}))  # its widest
    sample: FirstRows = field(default_factory=dict)  # with that layout
    kpis: set[str] = field(default_factory=set)  # for which it has a column
    notes: list[str] = field(default_factory=list)

    def skip(self, why: str, line: int, rows: int = 1, example: object = None) -> None:
        if why not in self.skipped:
            cause, _, advice = why.partition("\n")
            shown = f', e.g. "{str(example)[:40]}"' if example else ""
            where = f"{self.place} {line:,}"
            self.skipped[why] = Skipped(cause.rstrip(".") + shown, advice, where)
        self.skipped[why].rows += rows

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def remarks(self) -> list[str]:
        skips = []
        for it in self.skipped.values():
            more = f" and {it.rows - 1:,} more" if it.rows > 1 else ""
            skips.append(f"skipped {it.where}{more}: {it.why}")
        return [f"{self.name}: {text}" for text in skips + self.notes]
