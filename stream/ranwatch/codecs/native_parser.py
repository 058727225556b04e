"""Parses native records straight into a type with a field for each KPI: much faster than dicts."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, starmap
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, defstruct
from msgspec.structs import astuple

from ranwatch import limits
from ranwatch.codecs import names
from ranwatch.codecs.columns import ABSENT, CheckedIds, MatrixColumns
from ranwatch.codecs.names import DECLARED

_FAILURES = (ValueError, TypeError, RecursionError)
_NATIVE_KEYS = ("ts", "cell", "ue", "kpis")
_SAMPLES = 8
_Text = Annotated[str, Meta(min_length=1)]
_struct = partial(defstruct, gc=False, forbid_unknown_fields=True)


@lru_cache(maxsize=32)
def kpi_struct(kpis: tuple[str, ...]) -> Any:
    """A type with one field for each KPI. Raises ValueError if a name has a quote in it."""
    keys = {f"kpi{index}": name for index, name in enumerate(kpis)}
    fields = [(field, float | None, ABSENT) for field in keys]
    return _struct("Kpis", fields, rename=keys)


class NativeParser:
    """Parses the records that have some of a sample's KPIs, and all of its other keys.

    It gives the columns that the general parser would, and leaves it every other message.
    """

    def __init__(self, kpis: tuple, others: tuple, numbered: bool, in_arrays: bool) -> None:
        self._keys = [DECLARED + it for it in kpis]
        self._numbered, self._in_arrays = numbered, in_arrays
        self._others = {f"other{index}": name for index, name in enumerate(others)}
        values, self._no_values = kpi_struct(kpis), kpi_struct(kpis)()
        an_id: Any = _Text | int if numbered else _Text
        fields: list[Any] = [("ts", float), ("cell", an_id), ("ue", an_id | None, None)]
        fields += [("kpis", values) if others else ("kpis", values | None, None)]
        fields += [(it, Any) for it in self._others]
        one: Any = _struct("Record", fields, rename=self._others, kw_only=True)
        several = Annotated[list[one], Meta(min_length=1)]
        self._decode = msgspec.json.Decoder(several if in_arrays else one).decode

    def parse(self, payloads: Sequence[Any]) -> tuple[dict, np.ndarray, np.ndarray, list[int]]:
        """The columns, each row's message and order, and the messages that it could not parse."""
        if sum(map(len, filter(None, payloads))) > limits.MESSAGE_BYTES:
            payloads = [it if len(it or b"") <= limits.MESSAGE_BYTES else None for it in payloads]
        found: list[Any] = []
        left: list[int] = []
        rest = iter(payloads)
        while len(found) + len(left) < len(payloads):
            try:
                found.extend(map(self._decode, rest))  # keeps those before a failure
            except _FAILURES:
                left.append(len(found) + len(left))
        message = order = np.arange(len(payloads))
        if left:
            message = order = np.delete(message, left)
        if self._in_arrays:
            found, message = list(chain(*found)), np.repeat(message, list(map(len, found)))
            order = np.arange(len(found))
        values = matrix([record.kpis or self._no_values for record in found], len(self._keys))
        columns = MatrixColumns(self._keys, values)
        times = struct.Struct(f"{len(found)}d").pack(*[record.ts for record in found])
        columns["ts"] = np.frombuffer(times)
        cells, ues = [record.cell for record in found], [record.ue for record in found]
        if self._numbered:
            cells, ues = (
                [str(it) if type(it) is int else it for it in ids] for ids in (cells, ues)
            )
        columns["cell"], columns["ue"] = CheckedIds(cells), CheckedIds(ues)
        for field, key in self._others.items():
            columns[key] = [getattr(record, field) for record in found]
        return columns, message, order, left


_parser = lru_cache(maxsize=16)(NativeParser)


def parser_for(payloads: Sequence[Any]) -> NativeParser | None:
    """One for the native records in a sample of a batch, if it has any."""
    records, arrays = [], 0
    for payload in payloads[:: len(payloads) // _SAMPLES + 1]:
        with suppress(*_FAILURES, LookupError):
            found = msgspec.json.decode(payload) if b'"kpis"' in payload else {}
            record = found[0] if isinstance(found, list) else found
            records += [record] if isinstance(record["kpis"], dict) else []
            arrays += record is not found
    kpis = tuple(dict.fromkeys(name for record in records for name in record["kpis"]))
    others = tuple(key for it in records[:1] for key in it if key not in _NATIVE_KEYS)
    keys = kpis + others
    if not kpis or len(keys) > limits.KPIS or max(map(len, keys)) > limits.ID_LENGTH / 2:
        return None
    # Of two spellings of a name, the one that counts would depend on what else was in the sample.
    if len({names.key(key).removeprefix("tag").removeprefix("kpis") for key in keys}) == len(keys):
        numbered = any(type(it.get(key)) is int for it in records for key in ("cell", "ue"))
        with suppress(ValueError):
            return _parser(kpis, others, numbered, 2 * arrays > len(records))
    return None


def matrix(structs: Sequence[msgspec.Struct], width: int) -> np.ndarray:
    """(structs, width) float64, with NaN for None."""
    try:
        rows = starmap(struct.Struct(f"{width}d").pack, map(astuple, structs))
        flat = np.frombuffer(bytearray().join(rows))
    except struct.error:
        flat = np.fromiter(chain.from_iterable(map(astuple, structs)), float, len(structs) * width)
    return flat.reshape(len(structs), width)
