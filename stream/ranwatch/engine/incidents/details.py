"""Makes the `kpis` and the excerpts of many events at once, as a wide fault opens thousands."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.causes.diagnosis import round_figures
from ranwatch.engine.layouts import BLAMED, MODEL_COLUMNS
from ranwatch.events import Blame
from ranwatch.excerpts import LEADING_COLUMNS
from ranwatch.kpis.signals import UES, WITH_TRAFFIC


class Details:
    def __init__(self, manifest: Manifest) -> None:
        self._names = np.array(
            [it.name if it.form in ("in_use", "ues") else it.kpi or "" for it in manifest.signals],
            object,
        )
        shown = [*manifest.kpis, WITH_TRAFFIC, UES]
        self._columns = {name: MODEL_COLUMNS + shown.index(name) for name in shown}

    def blames(self, transitions: np.ndarray) -> list[list[Blame]]:
        is_named = transitions["signal"] >= 0
        signal, observed, expected, stuck = (
            transitions[field][is_named] for field in ("signal", "observed", "expected", "stuck")
        )
        is_reported = np.isfinite(observed)
        blames = map(
            Blame,
            self._names[signal].tolist(),
            np.where(is_reported, round_figures(observed).astype(object), np.array(None)).tolist(),
            round_figures(expected).tolist(),
            ((stuck > 0) & is_reported).tolist(),
        )
        return [list(islice(blames, count)) for count in is_named.sum(axis=1).tolist()]

    def ranges(self, transitions: np.ndarray) -> list[bytes]:
        is_named = transitions["signal"] >= 0
        return _split(transitions["ends"][is_named], 2 * is_named.sum(axis=1))

    def points(
        self,
        kpis: Sequence[Sequence[Blame]],
        points: np.ndarray,
        after_ms: np.ndarray,
        is_wanted: np.ndarray,
    ) -> list[bytes]:
        """`Excerpt.points` of n events. `points` is (n, P, columns); the last two are (n, P)."""
        counts = np.fromiter(map(len, kpis), np.int64, len(kpis))
        is_named = np.arange(BLAMED) < counts[:, None]
        columns = np.zeros(is_named.shape, np.int64)
        columns[is_named] = [self._columns.get(kpi.name, 0) for named in kpis for kpi in named]
        rows = np.empty((*after_ms.shape, LEADING_COLUMNS + BLAMED), np.float32)
        rows[..., 0] = after_ms / 1000
        rows[..., 1] = np.where(points[..., 0] < 0, np.nan, points[..., 0])
        # Its last places differ with the size of the batch.
        rows[..., 2] = np.round(points[..., 1], 1) + 0.0
        for rank, column in enumerate(columns.T):
            rows[..., LEADING_COLUMNS + rank] = points[np.arange(len(points)), :, column]
        np.putmask(rows, ~np.isfinite(rows), np.nan)  # with one pattern of bits
        in_row = np.arange(rows.shape[2]) < LEADING_COLUMNS + counts[:, None, None]
        sizes = is_wanted.sum(axis=1) * (LEADING_COLUMNS + counts)
        return _split(rows[is_wanted[..., None] & in_row], sizes)


def _split(values: np.ndarray, sizes: np.ndarray) -> list[bytes]:
    packed, ends = values.astype("<f4", copy=False).tobytes(), (4 * sizes.cumsum()).tolist()
    return [packed[start:end] for start, end in pairwise([0, *ends])]
