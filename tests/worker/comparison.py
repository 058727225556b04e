"""Holds a topic's messages against those of an undisturbed run."""

from base64 import b64decode
from math import isclose
from operator import itemgetter
from typing import NamedTuple

import numpy as np

result_key = itemgetter("cell", "ue", "ts")
event_key = itemgetter("id", "event")
summary_key = itemgetter("cell", "ts")


class Differences(NamedTuple):
    expected: int
    repeated: int
    lost: list
    wrong: list  # (published, expected); a repeat must be right too


def alike(one, other):
    """Floats may differ in their last places, since batches differ in size."""
    if one == other:
        return True
    if isinstance(one, float) and isinstance(other, float):
        return isclose(one, other, rel_tol=1e-4, abs_tol=1e-4)
    if isinstance(one, dict) and isinstance(other, dict):
        if "points" in one and "points" in other:  # an excerpt, whose energy is rounded to 0.1
            points = [np.frombuffer(b64decode(it["points"]), "<f4") for it in (one, other)]
            if len(points[0]) == len(points[1]) and np.allclose(*points, 1e-4, 0.11, True):
                other = other | {"points": one["points"]}
        return one.keys() == other.keys() and all(alike(one[k], other[k]) for k in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    return False


def differences(expected, published, key):
    expected = {key(message): message for message in expected}
    seen, wrong, count = set(), [], 0
    for message in published:
        count += 1
        seen.add(key(message))
        if not alike(message, right := expected.get(key(message))):
            wrong.append((message, right))
    lost = [message for name, message in expected.items() if name not in seen]
    return Differences(len(expected), count - len(seen), lost, wrong)
