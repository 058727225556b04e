"""Small streams and engines for the engine's tests."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st
from msgspec.structs import replace

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import Columns, Manifest, ScoreSettings, Thresholds
from ranwatch.engine.baselines.stored import BundleBaselines, nothing_pooled
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.series.scaling import Scaling
from ranwatch.kpis.catalogue import look_up
from ranwatch.kpis.derivation import derive
from ranwatch.records import Records

T0 = 1_767_225_600_000
WINDOW = 4
GAP_MS = 200
MEDIANS = [0.0, 7.0]
# So wide that it is linear: a scaled value is the value less its median.
SCALING = Scaling(median=MEDIANS, width=[1e5] * 2, offset=[0.0] * 2, spread=[1e-5] * 2)
KINDS = {"level": "noise", "other": "load"}
MANIFEST = Manifest(
    id="test",
    kpis=list(KINDS),
    kinds=KINDS,
    signals=derive({n: look_up(n, kind) for n, kind in KINDS.items()}, np.array([MEDIANS]), {}, ""),
    scoring=ScoreSettings(graph_decides=True),
    columns=Columns(),
    period_ms=20,
    gap_ms=GAP_MS,
    window=WINDOW,
    scaling=SCALING,
    usual_range=[(0, 1), (0, 10)],
    regimes=[],
    mixture={},
    thresholds=Thresholds(false_alarms=0.001, energy=1, reconstruction_error=1, ae_error=1),
    trained_on={},
)
HEARTBEAT = object()


class LevelScorer:
    """Lets a test dictate the score: it is the newest value of the first KPI."""

    def run(self, windows):
        window = windows.inputs(slice(None))["window"]
        level = np.abs(window[:, -1, 0]).round(3)
        energy = window.sum(axis=(1, 2)) + windows.missing.sum(axis=1)
        zeros = ("cluster_confidence", "reconstruction_error", "ae_error", "record_distance")
        outputs = {"cluster": (level > 0.5).astype(np.int64), "energy": energy, "score": level}
        return outputs | dict.fromkeys(zeros, level * 0)

    def explain(self, windows, rows):
        newest = windows.inputs(rows)["window"][:, -1]
        return [np.abs(newest), newest, newest * 0, newest.round() == 99]


def level_engine(period_ms=20, **lines):
    manifest = replace(MANIFEST, period_ms=period_ms, gap_ms=10 * period_ms)
    nothing = BundleBaselines(nothing_pooled(len(MANIFEST.signals)).tobytes(), {})
    return Engine(Bundle(manifest, LevelScorer(), nothing), **lines)


def learning_engine():
    """Scores against baselines, which it learns as it goes: a level of 1.5 or more is anomalous."""
    signals = [replace(MANIFEST.signals[0], material=1.0), *MANIFEST.signals[1:]]
    pooled = nothing_pooled(len(signals))
    pooled["centre"], pooled["worst"], pooled["best"], pooled["tail"] = 0.2, 0.2, 0.2, 0.01
    manifest = replace(MANIFEST, signals=signals, scoring=ScoreSettings())
    return Engine(Bundle(manifest, LevelScorer(), BundleBaselines(pooled.tobytes(), {})))


def records(rows):
    """From (ms after T0, cell, ue or HEARTBEAT, level[, other]) tuples."""
    return Records(
        np.array([T0 + row[0] for row in rows], np.int64),
        [row[1] for row in rows],
        [None if row[2] is HEARTBEAT else row[2] for row in rows],
        np.array([(*row[3:], 7.0)[:2] for row in rows], np.float64).reshape(-1, 2),
        np.array([row[2] is HEARTBEAT for row in rows], bool),
    )


def cut(stream, places):
    edges = [0, *sorted(place % (len(stream) + 1) for place in places), len(stream)]
    return [stream[start:end] for start, end in pairwise(edges)]


@st.composite
def streams(draw):
    """Two cells whose UEs report, pause, suffer, repeat themselves and have their clocks upset."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    upset = draw(st.sampled_from([0, 0.01, 0.1]))
    ues = [(cell, ue) for cell in "ab" for ue in ("1", "2", "3", None, HEARTBEAT)]
    ues = [ues[i] for i in sorted(draw(st.sets(st.integers(0, len(ues) - 1), min_size=1)))]
    skew, level, awake = dict.fromkeys(ues, 0), dict.fromkeys(ues, 0.2), dict.fromkeys(ues, 0)
    now, rows = 0, []
    for _ in range(draw(st.integers(1, 250))):
        now += int(rng.choice([20, 150, 4_000, 60_000], p=[0.3, 0.66, 0.03, 0.01]))
        for who in ues:
            if rng.random() < 0.01:
                awake[who] = now + 15_000
            if rng.random() < 0.04:
                level[who] = rng.choice([0.2, 0.9, 1.5, 5.0])
            if rng.random() < upset / 5:
                skew[who] = int(rng.choice([0, -100, -50_000, 10**9]))
            wild = int(rng.choice([-20, -150, -300, 10**10])) if rng.random() < upset else 0
            other = rng.choice([np.nan, np.inf, 1e308]) if rng.random() < 0.4 else rng.integers(20)
            if now >= awake[who]:
                rows.append((now + skew[who] + wild, *who, level[who], other))
    return rows
