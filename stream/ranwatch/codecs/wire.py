"""Kafka messages in to arrays. Native records take a fast path, and `feeds` reads all the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs import feeds, names, typed
from ranwatch.codecs.feeds import Table
from ranwatch.codecs.feeds.shapes import Remembered
from ranwatch.codecs.typed import ABSENT, EPOCH_SECONDS
from ranwatch.records import Records

CAUSES = (*feeds.CAUSES, "tombstone", "wrong_kpis")
_TOMBSTONE = feeds.Malformed("tombstone", "The message has no value.")


class Refusal(NamedTuple):
    message: int  # its position in the batch
    cause: str
    detail: str


@dataclass(frozen=True, slots=True)
class Decoded:
    records: Records
    message: np.ndarray  # (records,) the position of the message that each came from
    refusals: list[Refusal]
    ignored: int  # well-formed messages that hold no report, such as a gNB's other metrics


class Decoder:
    """Has three readers, and each is given what the one before could not read.

    1. A type learnt from the feed, if its native records have a style of their own: other
       spellings, a KPI left out, numbers for ids, or arrays. It changes what a message costs, and
       not what is made of it.
    2. A type for one native record under the bundle's names.
    3. `feeds`, which reads everything and tells what is wrong.
    """

    def __init__(self, kpis: list[str], columns: Columns | None = None) -> None:
        self._reader = feeds.Reader(columns)
        self._names = tuple(kpis)
        self._tolerant = typed.tolerant(self._names)
        self._style: typed.Style | None = None
        self._spelling = Remembered(self._find_spelling)

    def decode(self, payloads: list[Any]) -> Decoded:
        """Accounts for every message. A payload is bytes, or None for a tombstone."""
        fitting = payloads
        if max(map(len, filter(None, payloads)), default=0) > limits.MESSAGE_BYTES:
            fitting = [p if p and len(p) <= limits.MESSAGE_BYTES else None for p in payloads]
        tables: list[Table] = []
        left: Sequence[int] = range(len(payloads))
        if self._style:
            left = self._read_styled(self._style, fitting, tables)
        rest, doubted = self._read_native(fitting, left, tables)
        refusals, ignored = self._read_any(payloads, rest, tables) if rest else ([], 0)
        if 2 * len(left) > len(payloads):
            dear = doubted + rest
            self._style = self._learn(fitting[dear[-1]]) if 4 * len(dear) > len(payloads) else None
        if not tables:
            nothing = np.arange(0)
            tables = [Table(nothing, nothing, self._names, typed.records([], len(self._names)))]
        return self._checked(*_merged(tables), refusals, ignored)

    def _read_styled(
        self, style: typed.Style, payloads: list[Any], tables: list[Table]
    ) -> list[int]:
        """Gives the positions that it could not read."""
        natives, message, rest = typed.sift(typed.exact(style), payloads, range(len(payloads)))
        if not natives:
            return rest
        if list in set(map(type, natives)):
            arrays = [it if type(it) is list else [it] for it in natives]
            natives, message = list(chain(*arrays)), np.repeat(message, list(map(len, arrays)))
        records = typed.records(natives, len(style.kpis))
        for ids in (records.cell, records.ue):
            ids[:] = [str(it) if type(it) is int else it for it in ids]  # type: ignore[misc]
        tables.append(self._respelt(Table(message, np.arange(len(message)), style.kpis, records)))
        return rest

    def _read_native(
        self, payloads: list[Any], positions: Sequence[int], tables: list[Table]
    ) -> tuple[list[int], list[int]]:
        """Gives the positions that it could not read, and those that it had to read twice."""
        natives, message, rest = typed.sift(self._tolerant, payloads, positions)
        if not natives:
            return rest, []
        records = typed.records(natives, len(self._names))
        tables.append(Table(message, message, self._names, records))
        absent = records.values == ABSENT
        if not np.count_nonzero(absent):
            return rest, []
        # The type knows one spelling of each KPI: `rsrp` may have been sent as `RSRP`.
        rows = np.flatnonzero(absent.any(axis=1))
        doubted = message[rows].tolist()
        for row, position in zip(rows.tolist(), doubted, strict=True):
            if sent := typed.sent_kpis(payloads[position]):
                values = [*sent.values(), ABSENT]
                records.values[row] = [values[place] for place in self._spelling[tuple(sent)]]
        return rest, doubted

    def _read_any(
        self, payloads: list[Any], positions: list[int], tables: list[Table]
    ) -> tuple[list[Refusal], int]:
        """Gives the refusals, and the number of messages ignored."""
        batch = self._reader.read([payloads[it] or b"" for it in positions])
        place, heard = np.array(positions), np.zeros(len(positions), bool)
        for table in batch.tables:
            heard[table.message] = True
            tables.append(self._respelt(table._replace(message=place[table.message])))
        refusals = []
        for at, error in sorted(batch.refused.items()):
            why = _TOMBSTONE if payloads[positions[at]] is None else error
            refusals.append(Refusal(positions[at], why.cause, str(why)))
        return refusals, len(positions) - int(np.count_nonzero(heard)) - len(refusals)

    def _learn(self, payload: Any) -> typed.Style | None:
        """A style that reads messages like this one, if there is no doubt about their KPIs."""
        if style := typed.style_of(payload):
            placed = zip(self._names, self._spelling[style.kpis], strict=True)
            kpis = (*style.kpis, *(kpi for kpi, place in placed if place < 0))
            # With two spellings of one KPI, the one that counts would depend on which were sent.
            if len(set(map(names.key, kpis))) == len(kpis) <= limits.KPIS:
                with suppress(*typed.FAILURES, ValueError):  # a field's name can hold no quote
                    typed.exact(style := style._replace(kpis=kpis))(payload)
                    return style
        return None

    def _respelt(self, table: Table) -> Table:
        """With the bundle's KPIs in place of those that were sent."""
        if table.kpis == self._names:
            return table
        places, sent = self._spelling[table.kpis or ()], table.records.values
        values = np.concatenate([sent, np.full((len(sent), 1), ABSENT)], axis=1).take(places, 1)
        return table._replace(kpis=self._names, records=replace(table.records, values=values))

    def _find_spelling(self, sent: tuple[str, ...]) -> list[int]:
        """Where each of the bundle's KPIs is among these names, in any spelling; else -1."""
        exact = {name: place for place, name in enumerate(sent)}
        fitting = (name for name in sent[: limits.KPIS] if len(name) <= limits.ID_LENGTH)
        spelt = {names.key(name): exact[name] for name in fitting}
        return [exact.get(kpi, spelt.get(names.key(kpi), -1)) for kpi in self._names]

    def _checked(
        self, records: Records, message: np.ndarray, refusals: list[Refusal], ignored: int
    ) -> Decoded:
        """Refuses the records with a wrong time, or with too few of the bundle's KPIs."""
        ts, values, absent = records.ts, records.values, records.values == ABSENT
        odd = (ts < EPOCH_SECONDS[1]) | (ts >= limits.LATEST_TS)
        if np.count_nonzero(absent):
            values[absent] = np.nan
            absent[records.heartbeat] = False
            odd |= 2 * absent.sum(axis=1) > len(self._names)
        if np.count_nonzero(odd):
            for row in np.flatnonzero(odd).tolist():
                if why := _bad_time(ts[row]) or self._unfit(absent[row]):
                    refusals.append(Refusal(int(message[row]), *why))
                odd[row] = bool(why)
            kept = np.flatnonzero(~odd)
            records, message = records[kept], message[kept]
        whole = np.rint(records.ts).astype(np.int64)
        values = np.ascontiguousarray(records.values)
        records = Records(whole, records.cell, records.ue, values, records.heartbeat)
        return Decoded(records, message, refusals, ignored)

    def _unfit(self, absent: np.ndarray) -> tuple[str, str] | None:
        if 2 * absent.sum() <= len(absent):
            return None
        lacking = [self._names[kpi] for kpi in np.flatnonzero(absent)[:10]]
        return "wrong_kpis", (
            f"The record lacks {absent.sum()} of the model's {len(absent)} KPIs, among them "
            f"{', '.join(lacking)}. That is the wrong model or the wrong feed: train on this feed."
        )


def _bad_time(ts: float) -> tuple[str, str] | None:
    if EPOCH_SECONDS[0] <= ts < EPOCH_SECONDS[1]:
        fault = "looks like epoch seconds"
    elif not 0 <= ts < limits.LATEST_TS:
        fault = "is not between the years 1970 and 2200"
    else:
        return None
    return "bad_timestamp", f"ts {ts:.15g} {fault}. Send epoch milliseconds."


def _merged(tables: list[Table]) -> tuple[Records, np.ndarray]:
    """All their records in the order of arrival, and the message of each."""
    if len(tables) == 1:
        return tables[0].records, tables[0].message
    messages, orders, _, parts = zip(*tables, strict=True)
    message = np.concatenate(messages)
    order = np.lexsort((np.concatenate(orders), message))
    records = Records(
        np.concatenate([part.ts for part in parts]),
        list(chain.from_iterable(part.cell for part in parts)),
        list(chain.from_iterable(part.ue for part in parts)),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.heartbeat for part in parts]),
    )
    return records[order], message[order]
