"""Messages from a topic or the Python API, as records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.conversion import ConvertedTable, RowError, converted, merged
from ranwatch.codecs.layout import ColumnChooser
from ranwatch.codecs.messages import MessageParser
from ranwatch.codecs.timestamps import usual_clock
from ranwatch.records import Records

CAUSES: tuple[str, ...] = ("too_large", "bad_encoding", "bad_syntax", "bad_shape", "bad_id")
CAUSES += ("bad_timestamp", "bad_kpi", "tombstone", "wrong_kpis", "bad_frame")
_ADVICE = {"bad_timestamp": ' Send "ts" as milliseconds since 1970, or in ISO 8601.'}


class Refusal(NamedTuple):
    message: int  # its position in the batch
    cause: str
    detail: str


@dataclass(frozen=True, slots=True)
class Decoded:
    records: Records
    message: np.ndarray  # (records,) the position of the message that each came from
    refusals: list[Refusal]  # one for each message with an error; its other rows still give records
    ignored: int  # well-formed messages that hold no report, such as a gNB's other metrics


class Decoder:
    """`columns` are the bundle's, so that messages are read as its training capture was."""

    def __init__(self, kpis: Sequence[str], columns: Columns | None = None) -> None:
        columns = columns or Columns()
        self._kpis, self._units, self._clock = list(kpis), dict(columns.units), usual_clock(columns)
        layout = lru_cache(256)(ColumnChooser(remembered=columns, model_kpis=self._kpis).layout)
        self._parser = MessageParser(lambda found, native: layout(tuple(found), native))

    def decode(self, payloads: Sequence[Any]) -> Decoded:
        """Accounts for every message. A payload is bytes, or None for a tombstone."""
        parts, refusals, ignored = self.tables(payloads)
        records, message = merged(parts, self._kpis)
        return Decoded(records, message, refusals, ignored)

    def tables(self, payloads: Sequence[Any]) -> tuple[list[ConvertedTable], list[Refusal], int]:
        """Like `decode`, with a table for each set of keys that the messages have.

        A decoder with no KPIs of its own gives all that were sent.
        """
        batch = self._parser.parse(payloads)
        parts = [converted(it, self._clock, self._units, self._kpis) for it in batch.tables]
        if not self._kpis and len(self._units) < limits.KPIS:  # as in a file, the first unit holds
            self._units = {
                kpi: unit for it in parts for kpi, unit in it.units.items() if unit
            } | self._units
        errors = batch.errors + [error for part in parts for error in part.errors.values()]
        return parts, _refusals(errors) if errors else [], len(batch.ignored)


def _refusals(errors: list[RowError]) -> list[Refusal]:
    """One for each message."""
    refusals: dict[int, Refusal] = {}
    for place, cause, detail in sorted(error[:3] for error in errors):
        text = f"{detail[0].upper()}{detail[1:].rstrip('.')}.{_ADVICE.get(cause, '')}"
        refusals.setdefault(place, Refusal(int(place), cause, text.replace("\n", " ")))
    return list(refusals.values())
