"""Array operations over rows that are grouped by an integer key, in their order of arrival."""

from collections.abc import Sequence

import numpy as np


def order_by(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of small non-negative keys; sorting packed integers is much faster."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF


def firsts(sorted_keys: np.ndarray) -> np.ndarray:
    """Marks the first row of each group."""
    first = np.empty(len(sorted_keys), bool)
    first[:1] = True
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=first[1:])
    return first


def lasts(first: np.ndarray) -> np.ndarray:
    """Marks the last row of each group, given the marks of the first."""
    last = np.empty_like(first)
    last[:-1] = first[1:]
    last[-1:] = True
    return last


def previous(values: np.ndarray, first: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Each row's predecessor in its group; a first row takes its group's entry of `carried`."""
    before = np.empty_like(values)
    before[1:] = values[:-1]
    before[first] = carried
    return before


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` with room for `rows` rows. New rows are zeros."""
    if rows <= len(array):
        return array
    larger = np.zeros((rows + rows // 8 + 16, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def grow(array: np.ndarray, rows: int) -> None:
    """Like `grown`, in place, since a copy would double the peak memory. No view may be kept."""
    array.resize((rows, *array.shape[1:]), refcheck=False)


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, quickly: numpy would copy a structured array one field at a time."""
    return array.view((np.void, array.itemsize))[rows].view(array.dtype)


def copy(array: np.ndarray) -> np.ndarray:
    """`array.copy()`, but fast for a structured array: see `take`."""
    return array.view(np.uint8).copy().view(array.dtype)


def join(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, but fast for structured arrays: see `take`."""
    whole = np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])
    return whole.view(arrays[0].dtype).reshape(-1, *arrays[0].shape[1:])
