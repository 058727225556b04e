"""Messages from a topic or the Python API, as records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.conversion import ConvertedTable, arrival_order, converted, merged
from ranwatch.codecs.frames import FrameParser
from ranwatch.codecs.kpi_batches import KpiBatch, batches_by_kpis
from ranwatch.codecs.layout import ColumnChooser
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


class NativeRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """A record in ranwatch's own JSON format. With neither `ue` nor `kpis`, it is a heartbeat."""

    ts: int  # epoch milliseconds
    cell: str
    ue: str | None = None
    kpis: dict[str, float] | None = None


class Decoder:
    """`columns` are the bundle's, so that messages are read as its training capture was."""

    def __init__(self, kpis: Sequence[str], columns: Columns | None = None) -> None:
        columns = columns or Columns()
        self._kpis, self._units, self._clock = list(kpis), columns.units, usual_clock(columns)
        layout = lru_cache(256)(ColumnChooser(remembered=columns, model_kpis=self._kpis).layout)
        self._parser = FrameParser(lambda found, native: layout(tuple(found), native))

    def decode(self, payloads: Sequence[Any]) -> Decoded:
        """Accounts for every message. A payload is bytes, or None for a tombstone."""
        parts, refusals, ignored = self._read(payloads)
        records, message = merged(parts, self._kpis)
        return Decoded(records, message, refusals, ignored)

    def reports(
        self, payloads: Sequence[Any]
    ) -> tuple[list[list[NativeRecord]], list[Refusal], int]:
        """Each message's records, the refusals, and the number of messages ignored.

        A decoder with no KPIs of its own gives all that were sent.
        """
        parts, refusals, ignored = self._read(payloads)
        records = [record for part in parts for record in _native_records(part)]
        found: list[list[NativeRecord]] = [[] for _ in payloads]
        for row, position in np.transpose(arrival_order(parts)).tolist():
            found[position].append(records[row])
        return found, refusals, ignored

    def decode_all_kpis(self, payloads: Sequence[Any]) -> tuple[list[KpiBatch], list[Refusal], int]:
        """Like `reports`, in columns: the messages in their order, cut where their KPIs change."""
        parts, refusals, ignored = self._read(payloads)
        return batches_by_kpis(parts), refusals, ignored

    def _read(self, payloads: Sequence[Any]) -> tuple[list[ConvertedTable], list[Refusal], int]:
        tables, errors, ignored = self._parser.parse(payloads)
        parts: list[ConvertedTable] = []
        refusals: dict[int, Refusal] = {}
        for table in tables:
            parts.append(converted(table, self._clock, self._units, self._kpis))
            errors += parts[-1].errors.values()
        for place, cause, detail in sorted(error[:3] for error in errors) if errors else ():
            text = f"{detail[0].upper()}{detail[1:].rstrip('.')}.{_ADVICE.get(cause, '')}"
            refusals.setdefault(place, Refusal(int(place), cause, text.replace("\n", " ")))
        return parts, list(refusals.values()), len(ignored)


def _native_records(part: ConvertedTable) -> Iterator[NativeRecord]:
    it = part.records
    kpis: list[Any] = [dict(zip(part.kpis, row, strict=True)) for row in it.values.tolist()]
    for row, column in np.argwhere(part.absent).tolist():
        del kpis[row][part.kpis[column]]
    for row in np.flatnonzero(it.heartbeat).tolist():
        kpis[row] = None
    return map(NativeRecord, it.ts.tolist(), it.cell, it.ue, kpis)
