"""Draws bounded samples of a capture's windows, built by the engine that will serve them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ranwatch.bundle.manifest import Columns
from ranwatch.engine.series.scaling import Scaling
from ranwatch.engine.series.tracker import Tracker
from ranwatch.engine.series.windows import WindowBatch
from ranwatch.progress import progress_bar
from ranwatch.records import Records

_MOST_VALUES = 2**25  # in one sample: 128 MiB of float32, however long the capture
_MOST_ROWS = 200_000
_MOST_FIT = 40_000  # windows
_MOST_LABELLED = 20_000  # of each class
_BLOCKS = 40  # stretches of the capture; every fourth is held out

Among = Callable[[np.ndarray], np.ndarray]  # positions in a capture → whether each may be drawn


class Source(Protocol):
    """What training needs of a capture."""

    @property
    def kpis(self) -> list[str]: ...
    @property
    def columns(self) -> Columns: ...
    @property
    def period_ms(self) -> float: ...
    @property
    def records(self) -> int: ...
    @property
    def series(self) -> int: ...
    @property
    def sources(self) -> list[str]: ...
    def batches(self, size: int = ...) -> Iterator[Records]: ...


@dataclass(frozen=True)
class WindowSample:
    """n windows of W records of D KPIs, in the capture's order."""

    window: Tensor  # (n, W, D) scaled
    filled: Tensor  # (n,)
    missing: Tensor  # (n, D)
    label: Tensor  # (n,) of the newest record: 1, 0 or NaN
    position: Tensor  # (n,) of the newest record in the capture

    def __len__(self) -> int:
        return len(self.filled)

    def __getitem__(self, rows: slice | Tensor | np.ndarray) -> "WindowSample":
        return WindowSample(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def full(self) -> Tensor:
        return self.filled == self.window.shape[1]

    def thinned(self, most: int) -> "WindowSample":
        """At most `most` of the windows, spread evenly."""
        return self if len(self) <= most else self[torch.arange(most) * len(self) // most]

    @staticmethod
    def join(parts: "list[WindowSample]") -> "WindowSample":
        return WindowSample(
            *(torch.cat([getattr(p, f.name) for p in parts]) for f in fields(WindowSample))
        )


@dataclass(frozen=True)
class Windowing:
    """How records become windows."""

    window: int
    gap_ms: float
    scaling: Scaling

    def windows(self, source: Source) -> Iterator[tuple[WindowBatch, np.ndarray, np.ndarray]]:
        """Each batch's accepted records: their windows, labels and positions in the capture."""
        tracker = Tracker(self.window, self.gap_ms, self.scaling)
        for records, label, position in placed(source):
            tracked = tracker.push(records)
            yield tracked.windows, label[tracked.accepted], position[tracked.accepted]

    def room(self) -> int:
        """How many windows one sample may hold."""
        return min(_MOST_VALUES // (self.window * len(self.scaling.median)), _MOST_ROWS)


class ReservoirSample:
    """Keeps a uniform draw of at most `most` of the windows offered, with no count known ahead."""

    def __init__(self, most: int, random: np.random.Generator) -> None:
        self._most, self._random = most, random
        self.offered = 0
        self._held: WindowSample | None = None

    def offer(
        self, windows: WindowBatch, label: np.ndarray, position: np.ndarray, among: np.ndarray
    ) -> None:
        rows = np.flatnonzero(among)
        count = self.offered + np.arange(len(rows))
        self.offered += len(rows)
        place = np.where(count < self._most, count, self._random.integers(count + 1))
        rows, place = rows[place < self._most], place[place < self._most]
        drawn = [*windows.inputs(rows).values(), label[rows].astype(np.float32), position[rows]]
        if self._held is None:  # pages that are never written cost no memory
            empty = [np.empty((self._most, *part.shape[1:]), part.dtype) for part in drawn]
            self._held = WindowSample(*map(torch.from_numpy, empty))
        for field, part in zip(fields(WindowSample), drawn, strict=True):
            getattr(self._held, field.name).numpy()[place] = part

    def close(self) -> WindowSample:
        assert self._held is not None
        held, self._held = self._held[: min(self.offered, self._most)], None
        return held[held.position.argsort()]


@dataclass(frozen=True)
class TrainingSamples:
    fit: WindowSample  # these two hold no outlier, and end in no record labelled as an anomaly
    held_out: WindowSample
    labelled: WindowSample
    anomalous_share: float  # of the labelled records, before they were sampled


def is_normal(label: np.ndarray) -> np.ndarray:
    return np.isnan(label) | (label == 0)


def everywhere(position: np.ndarray) -> np.ndarray:
    return np.ones(len(position), bool)


def draw(
    source: Source, windowing: Windowing, outlier_limits: np.ndarray, among: Among, seed: int
) -> TrainingSamples:
    """Holds out whole stretches, since neighbouring windows share all but one of their records."""
    random = np.random.default_rng(seed)
    room = windowing.room()
    sizes = [min(_MOST_FIT, room), room, *[min(_MOST_LABELLED, room // 2)] * 2]
    reservoirs = [ReservoirSample(size, random) for size in sizes]
    for windows, label, position in windowing.windows(source):
        held = position * _BLOCKS // source.records % 4 == 2
        glitches = np.append(0, (np.abs(windows.tape) > outlier_limits).any(1).cumsum())
        normal = (glitches[windows.start + windows.length] == glitches[windows.start]) & is_normal(
            label
        )
        groups = [normal & ~held, normal & held, label == 0, label == 1]
        for reservoir, group in zip(reservoirs, groups, strict=True):
            reservoir.offer(windows, label, position, group & among(position))
    normals, anomalies = (reservoir.offered for reservoir in reservoirs[2:])
    fit, held_out, *classes = (reservoir.close() for reservoir in reservoirs)
    return TrainingSamples(
        fit, held_out, WindowSample.join(classes), anomalies / max(normals + anomalies, 1)
    )


def draw_any(source: Source, windowing: Windowing, among: Among = everywhere) -> WindowSample:
    """Windows to test on: nothing is left out for being an outlier or labelled."""
    reservoir = ReservoirSample(windowing.room(), np.random.default_rng(0))
    for windows, label, position in windowing.windows(source):
        reservoir.offer(windows, label, position, among(position))
    return reservoir.close()


def draw_rows(source: Source, among: Among, seed: int) -> np.ndarray:
    """(n, D) in the user's units, NaN where missing: records not labelled as anomalies."""
    random = np.random.default_rng(seed)
    share = min(_MOST_ROWS, _MOST_VALUES // 4 // len(source.kpis)) / source.records
    parts = []
    for batch, label, position in placed(source):
        drawn = (random.random(len(batch)) < share) & among(position)
        parts.append(batch.values[drawn & ~batch.heartbeat & is_normal(label)])
    rows = np.concatenate(parts)
    return np.where(np.abs(rows) <= np.finfo(np.float32).max, rows, np.nan)


def placed(source: Source) -> Iterator[tuple[Records, np.ndarray, np.ndarray]]:
    """Each batch, with its records' labels and their positions in the capture."""
    start = 0
    with progress_bar("Sampling", source.records) as advance:
        for batch in source.batches():
            label = np.full(len(batch), np.nan) if batch.label is None else batch.label
            yield batch, label, start + np.arange(len(batch))
            start += len(batch)
            advance(len(batch))
