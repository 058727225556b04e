"""Kafka messages in to arrays. Native records take a fast path, and `feeds` reads all the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, repeat
from math import inf
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from ranwatch import limits
from ranwatch.formats import feeds, names
from ranwatch.manifest import Columns
from ranwatch.records import Records

CAUSES = (*feeds.CAUSES, "tombstone", "wrong_kpis")
_ABSENT = inf  # JSON cannot spell it, so it tells a KPI that is not named from one that is null
_EPOCH_SECONDS = (1e9, 1e10)  # 2001 to 2286 in seconds, but January to April 1970 in milliseconds
_SPELLINGS = 16  # sets of KPI names to remember; few, since one may be as large as a message
_Id = Annotated[str, msgspec.Meta(min_length=1)]


class _Loose(msgspec.Struct):
    kpis: dict[str, float | None]


_LOOSE = msgspec.json.Decoder(_Loose)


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


@cache
def kpi_struct(kpis: tuple[str, ...]) -> type[msgspec.Struct]:
    """A type with one field for each KPI, which is much cheaper to fill than a dict."""
    names = {f"kpi{index}": name for index, name in enumerate(kpis)}
    fields = [(field, float | None, _ABSENT) for field in names]
    return msgspec.defstruct("Kpis", fields, rename=names, gc=False)


class Decoder:
    def __init__(self, kpis: list[str], columns: Columns | None = None) -> None:
        self._columns = columns
        self._names = kpis
        self._kpis = kpi_struct(tuple(kpis))
        fields = [("ts", float), ("cell", _Id), ("kpis", self._kpis), ("ue", _Id | None, None)]
        self._native = msgspec.defstruct("Native", fields, gc=False)  # type: ignore[arg-type]
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(self._native).decode
        self._spelling = lru_cache(_SPELLINGS)(self._find_spelling)

    def decode(self, payloads: list[Any]) -> Decoded:
        """Accounts for every message. A payload is bytes, or None for a tombstone."""
        natives, counts, fast, heartbeats, refusals = self._parse(payloads)
        message = np.repeat(np.arange(len(payloads)), counts)
        ignored = int((counts == 0).sum()) - len(refusals)
        ts = np.array([native.ts for native in natives], np.float64)
        values = self._matrix([native.kpis for native in natives])
        heartbeat = np.zeros(len(ts), bool)
        heartbeat[heartbeats] = True

        in_seconds = (ts >= _EPOCH_SECONDS[0]) & (ts < _EPOCH_SECONDS[1])
        bad_time = in_seconds | ~((ts >= 0) & (ts < limits.LATEST_TS))
        absent = values == _ABSENT
        unfit = np.zeros(len(ts), bool)
        if absent.any():
            # The fast path knows one spelling of each KPI: `rsrp` may have been sent as `RSRP`.
            doubted = np.flatnonzero(absent.any(axis=1) & fast[message])
            values[doubted] = self._matrix([self._reread(payloads[m]) for m in message[doubted]])
            absent = values == _ABSENT
            values[absent] = np.nan
            unfit = (2 * absent.sum(axis=1) > len(self._names)) & ~heartbeat
        refused = bad_time | unfit
        for row in np.flatnonzero(refused).tolist():
            why = _bad_time(ts[row], in_seconds[row]) if bad_time[row] else self._unfit(absent[row])
            refusals.append(Refusal(int(message[row]), *why))
            ts[row] = 0

        cells, ues = [native.cell for native in natives], [native.ue for native in natives]
        records = Records(np.rint(ts).astype(np.int64), cells, ues, values, heartbeat)
        if refused.any():
            kept = np.flatnonzero(~refused)
            records, message = records[kept], message[kept]
        return Decoded(records, message, refusals, ignored)

    def _matrix(self, kpis: list[Any]) -> np.ndarray:
        """(records, KPIs) from structs, with NaN for null."""
        shape = (len(kpis), len(self._names))
        # MessagePack gives every float nine bytes, so with no null among them the values lie at
        # fixed places in its output. That is thrice as quick as taking them one by one.
        packed = msgspec.msgpack.encode(list(map(astuple, kpis)))
        stride = len(msgspec.msgpack.encode([0.0] * shape[1]))
        start = len(packed) - shape[0] * stride + stride - 9 * shape[1] + 1
        if kpis and len(packed) > shape[0] * stride:
            return np.ndarray(shape, ">f8", packed, start, (stride, 9)).astype(np.float64)
        values = chain.from_iterable(map(astuple, kpis))
        return np.fromiter(values, np.float64, shape[0] * shape[1]).reshape(shape)

    def _reread(self, payload: bytes) -> Any:
        try:
            return self._by_any_spelling(_LOOSE.decode(payload).kpis)
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # in a value that is no KPI
            return self._decode(payload).kpis

    def _by_any_spelling(self, kpis: dict[str, Any]) -> Any:
        values = map(kpis.get, self._spelling(tuple(kpis)), repeat(_ABSENT))
        return self._kpis(*[None if value is None else float(value) for value in values])

    def _find_spelling(self, sent: tuple[str, ...]) -> list[str]:
        """How a record with these names spells each of the bundle's KPIs."""
        spelt = {
            names.key(name): name for name in sent[: limits.KPIS] if len(name) <= limits.ID_LENGTH
        }
        return [kpi if kpi in sent else spelt.get(names.key(kpi), kpi) for kpi in self._names]

    def _parse(
        self, payloads: list[Any]
    ) -> tuple[list[Any], np.ndarray, np.ndarray, list[int], list[Refusal]]:
        """The records; for each message, how many it gave and whether by the fast path; the
        positions of the heartbeats; and the refusals."""
        fast = np.ones(len(payloads), bool)
        natives: list[Any] = []
        counts = np.ones(len(payloads), np.int64)
        heartbeats: list[int] = []
        refusals = []
        fitting = payloads
        if max(map(len, filter(None, payloads)), default=0) > limits.MESSAGE_BYTES:
            fitting = [p if p and len(p) <= limits.MESSAGE_BYTES else None for p in payloads]
        remaining = iter(fitting)
        position = 0
        while position < len(payloads):
            before = len(natives)
            try:
                natives.extend(map(self._decode, remaining))  # keeps those before a failure
                break
            except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError):
                position += len(natives) - before
            try:
                reports = self._read(payloads[position])
            except feeds.Malformed as error:
                refusals.append(Refusal(position, error.cause, str(error)))
                reports = []
            for report in reports:
                if report.ue is None and report.kpis is None:
                    heartbeats.append(len(natives))
                kpis = self._by_any_spelling(report.kpis or {})
                natives.append(self._native(report.ts, report.cell, kpis, report.ue))
            counts[position], fast[position] = len(reports), False
            position += 1
        return natives, counts, fast, heartbeats, refusals

    def _unfit(self, absent: np.ndarray) -> tuple[str, str]:
        lacking = [self._names[kpi] for kpi in np.flatnonzero(absent)[:10]]
        return "wrong_kpis", (
            f"The record lacks {absent.sum()} of the model's {len(absent)} KPIs, among them "
            f"{', '.join(lacking)}. That is the wrong model or the wrong feed: train on this feed."
        )

    def _read(self, payload: bytes | None) -> list[feeds.Report]:
        if payload is None:
            raise feeds.Malformed("tombstone", "The message has no value.")
        return feeds.read_reports(payload, self._columns)


def _bad_time(ts: float, in_seconds: bool) -> tuple[str, str]:
    fault = "looks like epoch seconds" if in_seconds else "is not between the years 1970 and 2200"
    return "bad_timestamp", f"ts {ts:.15g} {fault}. Send epoch milliseconds."
