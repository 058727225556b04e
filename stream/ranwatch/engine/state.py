"""How an engine stage saves its state: as named arrays, which a checkpoint stores as they are."""

from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np

from ranwatch.errors import RanwatchError

State = dict[str, np.ndarray]
Value = TypeVar("Value")


class StateError(RanwatchError):
    """Saved state does not fit the engine."""


class Scope(NamedTuple):
    """The cells and the series of one partition, in the order of their rows in the state."""

    partition: int
    cells: np.ndarray  # slots
    series: np.ndarray


class Stage(Protocol):
    def save(self, scope: Scope) -> State: ...
    def load(self, scope: Scope, state: State) -> None: ...


def packed(value: Any) -> np.ndarray:
    """Encodes a value that is not an array, such as a list of names."""
    return np.frombuffer(msgspec.msgpack.encode(value), np.uint8)


def unpacked(array: np.ndarray, kind: type[Value]) -> Value:
    return msgspec.msgpack.decode(array.data, type=kind)


def put(target: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
    """`target[slots] = rows`, with no conversion or broadcasting."""
    if (rows.dtype, rows.shape) != (target.dtype, (len(slots), *target.shape[1:])):
        raise ValueError("an array has the wrong type or shape")
    target[slots] = rows
