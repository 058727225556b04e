"""Cuts messages into batches with the same KPIs, since the bridge has no model that names them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ranwatch.codecs import conversion
from ranwatch.records import Records


class KpiBatch(NamedTuple):
    """The records of consecutive messages with the same KPIs, and the heartbeats among them."""

    kpis: Sequence[str]
    records: Records
    message: np.ndarray  # (records,) the position of the message that each came from


def batches_by_kpis(parts: list[conversion.ConvertedTable]) -> list[KpiBatch]:
    """The batches follow the messages' order. No message gets the KPIs of another."""
    groups: dict[frozenset[str], list[conversion.ConvertedTable]] = {}
    for part in sorted(parts, key=lambda it: not it.kpis):  # heartbeats last: they fit any group
        names = frozenset(part.kpis) or next(iter(groups), frozenset())
        groups.setdefault(names, []).append(part)
    merged = [KpiBatch(it[0].kpis, *conversion.merged(it, it[0].kpis)) for it in groups.values()]
    merged = [batch for batch in merged if len(batch.message)]
    if len(merged) < 2:
        return merged
    group = np.concatenate([np.full(len(batch.message), at) for at, batch in enumerate(merged)])
    row = np.concatenate([np.arange(len(batch.message)) for batch in merged])
    order = np.argsort(np.concatenate([batch.message for batch in merged]), kind="stable")
    group, row = group[order], row[order]
    batches = []
    for start, end in pairwise([*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), len(row)]):
        kpis, records, message = merged[group[start]]
        rows = slice(row[start], row[end - 1] + 1)
        batches.append(KpiBatch(kpis, records[rows], message[rows]))
    return batches
