"""State as bytes, for the worker's checkpoints and for a saved `Detector`."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ranwatch.engine.state import State, StateError, Value, packed, unpacked


def encode_state(header: Any, arrays: State) -> Iterator[memoryview]:
    """Arrays in NumPy's .npy format, one after another, in parts that are to be joined.

    The first holds the header and the names of the rest, as MessagePack. The parts are views of
    the arrays, which are nearly all of the state.
    """
    for array in (packed((header, list(arrays))), *arrays.values()):
        start = io.BytesIO()
        npy.write_array_header_1_0(start, npy.header_data_from_array_1_0(array))
        yield start.getbuffer()
        yield array.ravel("A").view(np.uint8).data


def decode_state(payload: bytes, kind: type[Value]) -> tuple[Value, State]:
    """The header, as a `kind`, and the arrays."""
    stream = io.BytesIO(payload)
    try:
        header, names = unpacked(npy.read_array(stream), tuple[kind, list[str]])  # type: ignore[valid-type]
        return header, {name: npy.read_array(stream) for name in names}
    except Exception as error:  # NumPy's errors for a bad header have no narrower base
        raise StateError("the saved state cannot be decoded") from error
