"""Merges the rows of one series and time that each have some of the KPIs, as a worker does."""

from collections.abc import Iterator

import numpy as np

from ranwatch.capture.store import Store
from ranwatch.records import Records

_MOST_PARTS = 512  # of one record


def merged(store: Store, width: int) -> Store:
    """A sorted store with `width` KPIs, in which such rows are one. Others stay as they are."""
    result = Store()
    for keys in _whole_times(store):
        values, label = store.values(keys, range(width)), keys["label"].copy()
        kept = ~_merge(keys, values, label)
        keys = keys[kept]
        records = Records(keys["ts"], [], [], values[kept], keys["heartbeat"], label[kept])
        result.add(records, keys["series"], keys["source"], keys["place"])
    return result


def _whole_times(store: Store) -> Iterator[np.ndarray]:
    """The keys in order of time, cut between two times where that is possible."""
    rest = store.keys.mapped()[:0]
    for rows in store.rows():
        keys = np.concatenate([rest, store.keys.mapped().take(rows)])
        end = int(keys["ts"].searchsorted(keys["ts"][-1])) or len(keys)
        yield keys[:end]
        rest = keys[end:]
    if len(rest):
        yield rest


def _merge(keys: np.ndarray, values: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Adds each part to the first row of its record, and marks the rows that are then spare."""
    identity = [keys[name] for name in ("source", "series", "ts")]
    order, places = np.lexsort(identity), np.arange(len(keys))
    is_first = np.logical_or.reduce([np.diff(it[order], prepend=-1) != 0 for it in identity])
    start = np.maximum.accumulate(places * is_first)
    first = np.empty_like(order)
    first[order] = order[start]
    agrees, has_parts = np.zeros((2, len(keys)), bool)
    for rank in range(1, min((places - start).max() + 1, _MOST_PARTS)):
        rows = order[places - start == rank]
        own, known = values[rows], values[first[rows]]
        has, had = np.isfinite(own), np.isfinite(known)
        agrees[rows] = fits = ~(has & had & (own != known)).any(axis=1)
        into = first[rows[fits]]
        values[into] = np.where(had, known, own)[fits]
        label[into] = np.fmax(label[into], label[rows[fits]])
        has_parts[into] |= (has & ~had)[fits].any(axis=1)
    return agrees & has_parts[first]
