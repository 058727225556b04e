"""One cell's baselines as they are stored: in a bundle, in a checkpoint, and by themselves.

Columns are matched by each signal's identity, so the baselines outlive a change of model.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from ranwatch.engine import layouts
from ranwatch.engine.layouts import NEVER, Memory

FORMAT_VERSION = 1
# By field of Memory: the arrays that have a row for each group, and those that have one in all.
_BY_GROUP = ("baselines", "pending", "expectations")
_BY_SIGNAL = ("sums", "cell_tracks")
LEARNED = (
    "period_ms",
    "own_period_ms",
    "ues_seen",
    "longest_idle_ms",
    "slot_weight",
    "usual_silences",
    "usual_silence_ms",
)


class StoredCell(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    signals: list[str]
    groups: list[int]  # those that have a baseline
    arrays: dict[str, bytes]  # by field of Memory
    feedback: bytes = b""  # `acceptance.CellFeedback`: what was accepted, and what may yet be


class BundleBaselines(msgspec.Struct, frozen=True):
    """The baselines that a bundle holds."""

    pooled: bytes  # (3, F) POOLED
    cells: dict[str, StoredCell]


def nothing_pooled(signals: int) -> np.ndarray:
    pooled = np.zeros((3, signals), layouts.POOLED)
    pooled["centre"] = pooled["worst"] = pooled["best"] = np.nan
    pooled["tail"] = np.inf
    return pooled


def new_cell(period_ms: float) -> np.ndarray:
    """() STATE"""
    cell = np.zeros((), layouts.STATE)
    cell["line"], cell["period_ms"], cell["affected_since"] = 1, period_ms, -NEVER
    for field in ("now", "stray_ts", "learned_until", "own_affected_at"):
        cell[field] = NEVER
    return cell


def clear(memory: Memory, place: int) -> None:
    for name in (*_BY_GROUP, *_BY_SIGNAL, "cell_runs"):
        array = getattr(memory, name)
        array[place : place + 1].view(np.uint8)[:] = 0
    for field in ("centre", "anchor", "profile"):
        memory.baselines[field][place] = np.nan
    memory.cells[place] = new_cell(memory.settings["period_ms"][0])


def save(
    memory: Memory, place: int, signals: list[str], feedback: bytes, *, whole: bool
) -> StoredCell:
    """`whole` adds the interval and the blocks that are under way."""
    groups = np.flatnonzero(np.isfinite(memory.baselines["centre"][place]).any(axis=1))
    arrays = {"cells": memory.cells[place].tobytes()}
    by_group = _BY_GROUP if whole else ("baselines",)
    for name in by_group:
        arrays[name] = _as_bytes(getattr(memory, name)[place])[groups].tobytes()
    if whole:
        for name in (*_BY_SIGNAL, "cell_runs"):
            arrays[name] = _as_bytes(getattr(memory, name)[place : place + 1]).tobytes()
    return StoredCell(signals=signals, groups=groups.tolist(), arrays=arrays, feedback=feedback)


def load(
    memory: Memory, place: int, signals: list[str], stored: StoredCell, *, with_time: bool
) -> None:
    """Loads `stored` into the cell. Without `with_time`, it loads only what was learned.

    What is established stays, unless `stored` has an established baseline for it too.
    """
    if stored.version != FORMAT_VERSION:
        raise ValueError(f"baselines have format version {stored.version}")
    ours, theirs = matching(signals, stored.signals)
    cell, weights = memory.cells[place : place + 1], memory.cells["slot_weight"][place].copy()
    (state,) = np.frombuffer(stored.arrays["cells"], layouts.STATE)
    if with_time:
        cell[0] = state
        if stored.signals != signals:
            cell["blamed"] = 0
    for field in (*LEARNED, "learned_until", "rewinds"):
        cell[field] = state[field]

    def array(name: str, *shape: int) -> np.ndarray:
        like = getattr(memory, name)
        rest = like.shape[1 + len(shape) :]
        return np.frombuffer(stored.arrays[name], like.dtype).reshape((*shape, *rest))

    shape = len(stored.groups), len(stored.signals)
    by_group = [name for name in _BY_GROUP if name in stored.arrays] if with_time else ["baselines"]
    replaced = []
    for row, group in enumerate(stored.groups):
        new, old = array("baselines", *shape)[row, theirs], memory.baselines[place, group, ours]
        wanted = new["established"] | new["is_unlike_others"] | ~old["established"]
        for name in by_group:
            rows = array(name, *shape)[row, theirs[wanted]]
            getattr(memory, name)[place, group, ours[wanted]] = rows
        if new["established"].any() or not old["established"].any():
            replaced.append(group)
    kept = [group for group in layouts.GROUPS if group not in replaced]
    memory.cells["slot_weight"][place, kept] = weights[kept]
    if with_time and "cell_runs" in stored.arrays:
        memory.cell_runs[place] = array("cell_runs")
        for name in _BY_SIGNAL:
            getattr(memory, name)[place, ours] = array(name, len(stored.signals))[theirs]


def matching(ours: Sequence[str], theirs: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The positions, in each list, of the signals that both have."""
    position = {signal: index for index, signal in enumerate(theirs)}
    pairs = [(index, position[signal]) for index, signal in enumerate(ours) if signal in position]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return first, second


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """numpy copies a structured array one field at a time, and bytes all at once."""
    return array.view(np.uint8)
