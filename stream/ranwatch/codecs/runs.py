"""Records with all the KPIs that were sent, for a program that passes them on and has no model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ranwatch.codecs import conversion
from ranwatch.records import Records


class Run(NamedTuple):
    """The records of consecutive messages with the same KPIs, and the heartbeats among them."""

    kpis: Sequence[str]
    records: Records
    message: np.ndarray  # (records,) the position of the message that each came from


def runs_of(parts: list[conversion.ConvertedTable]) -> list[Run]:
    """In the order of the messages. No message gets the KPIs of another in its batch."""
    groups: dict[frozenset[str], list[conversion.ConvertedTable]] = {}
    for part in sorted(parts, key=lambda it: not it.kpis):  # heartbeats last: they fit any group
        names = frozenset(part.kpis) or next(iter(groups), frozenset())
        groups.setdefault(names, []).append(part)
    merged = [Run(it[0].kpis, *conversion.merged(it, it[0].kpis)) for it in groups.values()]
    merged = [run for run in merged if len(run.message)]
    if len(merged) < 2:
        return merged
    group = np.concatenate([np.full(len(run.message), at) for at, run in enumerate(merged)])
    row = np.concatenate([np.arange(len(run.message)) for run in merged])
    order = np.argsort(np.concatenate([run.message for run in merged]), kind="stable")
    group, row = group[order], row[order]
    runs = []
    for start, end in pairwise([*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), len(row)]):
        kpis, records, message = merged[group[start]]
        rows = slice(row[start], row[end - 1] + 1)
        runs.append(Run(kpis, records[rows], message[rows]))
    return runs
