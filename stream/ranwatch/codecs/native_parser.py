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
from ranwatch.codecs.columns import ABSENT, MatrixColumns
from ranwatch.codecs.names import DECLARED

_FAILURES = (ValueError, TypeError, RecursionError)
_NATIVE_KEYS = ("ts", "cell", "ue", "kpis")
_SAMPLES = 8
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

    def __init__(self, kpis: tuple[str, ...], others: tuple[str, ...]) -> None:
        self._keys = [DECLARED + it for it in kpis]
        self._others = {f"other{index}": name for index, name in enumerate(others)}
        values, self._no_values = kpi_struct(kpis), kpi_struct(kpis)()
        fields: list[Any] = [("ts", float), ("cell", str | int), ("ue", str | int | None, None)]
        fields += [("kpis", values) if others else ("kpis", values | None, None)]
        fields += [(it, Any) for it in self._others]
        one: Any = _struct("Record", fields, rename=self._others, kw_only=True)
        self._decode = msgspec.json.Decoder(one | Annotated[list[one], Meta(min_length=1)]).decode

    def parse(self, payloads: Sequence[Any]) -> tuple[MatrixColumns, np.ndarray, list[int]]:
        """The columns, each row's message, and the messages that it could not parse."""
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
        message = np.delete(np.arange(len(payloads)), left) if left else np.arange(len(payloads))
        try:
            return self._columns(found), message, left
        except AttributeError:  # some messages are arrays: looking for them first would cost more
            arrays = [it if type(it) is list else [it] for it in found]
            return self._columns(list(chain(*arrays))), message.repeat(list(map(len, arrays))), left

    def _columns(self, records: list[Any]) -> MatrixColumns:
        values = matrix([it.kpis or self._no_values for it in records], len(self._keys))
        columns = MatrixColumns(self._keys, values)
        columns["ts"] = np.frombuffer(struct.pack(f"{len(records)}d", *[it.ts for it in records]))
        columns["cell"], columns["ue"] = [it.cell for it in records], [it.ue for it in records]
        for field, key in self._others.items():
            columns[key] = [getattr(it, field) for it in records]
        return columns


_parser = lru_cache(maxsize=16)(NativeParser)


def parser_for(payloads: Sequence[Any]) -> NativeParser | None:
    """One for the native records in a sample of a batch, if it has any."""
    records = []
    for payload in payloads[:: len(payloads) // _SAMPLES + 1]:
        with suppress(*_FAILURES, LookupError):
            found = msgspec.json.decode(payload) if b'"kpis"' in payload else {}
            record = found[0] if isinstance(found, list) else found
            records += [record] if isinstance(record["kpis"], dict) else []
    kpis = tuple(dict.fromkeys(name for record in records for name in record["kpis"]))
    others = tuple(key for it in records[:1] for key in it if key not in _NATIVE_KEYS)
    keys = kpis + others
    if not kpis or len(keys) > limits.KPIS or max(map(len, keys)) > limits.ID_LENGTH / 2:
        return None
    # Of two spellings of a name, the one that counts would depend on what else was in the sample.
    if len({names.key(key).removeprefix("tag").removeprefix("kpis") for key in keys}) == len(keys):
        with suppress(ValueError):
            return _parser(kpis, others)
    return None


def matrix(structs: Sequence[msgspec.Struct], width: int) -> np.ndarray:
    """(structs, width) float64, with NaN for None."""
    try:
        rows = starmap(struct.Struct(f"{width}d").pack, map(astuple, structs))
        flat = np.frombuffer(bytearray().join(rows))
    except struct.error:
        flat = np.fromiter(chain.from_iterable(map(astuple, structs)), float, len(structs) * width)
    return flat.reshape(len(structs), width)
