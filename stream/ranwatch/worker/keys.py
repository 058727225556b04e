"""Refuses records whose keys would scatter one cell over several partitions."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.codecs.wire import Decoded, Refusal

CAUSES = ("no_key", "varying_key")
_REMEDY = (
    "On a topic of several partitions a cell's records must share one, or its scores would be "
    "wrong. Use the cell's name as the message key, or a topic of one partition."
)
_LONGEST_KEY = 4 * limits.ID_LENGTH  # bytes; no more than this is remembered


def by_record(decoded: Decoded, by_message: list[Any]) -> list[Any]:
    if len(by_message) == len(decoded.message) and not (decoded.refusals or decoded.ignored):
        return by_message
    return [by_message[message] for message in decoded.message.tolist()]


def check_keys(
    decoded: Decoded, keys: list[Any], partitions: list[int], known: Mapping[int, dict[str, bytes]]
) -> Decoded:
    """`decoded` less the wrongly keyed records. `keys` and `partitions` are by message.

    `known` holds the key of each live cell, in each of the worker's partitions. A cell's own name
    is always a right key; any other must be its first.
    """
    cells = decoded.records.cell
    keys, partitions = by_record(decoded, keys), by_record(decoded, partitions)
    if list(map(dict.get, map(known.__getitem__, partitions), cells, repeat(False))) == keys:
        return decoded
    kept, refusals = [], list(decoded.refusals)
    for row, (cell, key, partition) in enumerate(zip(cells, keys, partitions, strict=True)):
        if key is None:
            cause, detail = "no_key", "The message has no key."
        else:
            key = key[:_LONGEST_KEY]
            if key == cell.encode() or key == (
                known[partition].get(cell)
                or next((other[cell] for other in known.values() if cell in other), key)
            ):
                known[partition][cell] = key
                kept.append(row)
                continue
            cause, detail = "varying_key", "Earlier messages of this cell had another key."
        refusals.append(Refusal(int(decoded.message[row]), cause, f"{detail} {_REMEDY}"))
    rows = np.array(kept, np.int64)
    return Decoded(decoded.records[rows], decoded.message[rows], refusals, decoded.ignored)
