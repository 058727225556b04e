"""Refuses records whose keys would scatter one cell over several partitions."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.formats.wire import Decoded, Refusal

CAUSES = ("no_key", "varying_key")
_REMEDY = (
    "On a topic of several partitions a cell's records must share one, or its scores would be "
    "wrong. Use the cell's name as the message key, or a topic of one partition."
)
_LONGEST_KEY = 4 * limits.ID_LENGTH  # bytes; no more than this is remembered


def check_keys(
    decoded: Decoded,
    keys: list[Any],
    known: dict[str, bytes],
    everywhere: Iterable[Mapping[str, bytes]],
) -> Decoded:
    """`decoded` less the wrongly keyed records.

    `known` holds the key of each live cell in this partition, and `everywhere` those of all the
    worker's partitions. A cell's own name is always a right key; any other must be its first.
    """
    cells = decoded.records.cell
    if len(keys) != len(cells) or decoded.refusals or decoded.ignored:
        keys = [keys[message] for message in decoded.message.tolist()]
    if list(map(known.get, cells, [False] * len(cells))) == keys:
        return decoded
    kept, refusals = [], list(decoded.refusals)
    for row, (cell, key) in enumerate(zip(cells, keys, strict=True)):
        if key is None:
            cause, detail = "no_key", "The message has no key."
        else:
            key = key[:_LONGEST_KEY]
            if key == cell.encode() or key == (
                known.get(cell) or next((k[cell] for k in everywhere if cell in k), key)
            ):
                known[cell] = key
                kept.append(row)
                continue
            cause, detail = "varying_key", "Earlier messages of this cell had another key."
        refusals.append(Refusal(int(decoded.message[row]), cause, f"{detail} {_REMEDY}"))
    rows = np.array(kept, np.int64)
    return Decoded(decoded.records[rows], decoded.message[rows], refusals, decoded.ignored)
