"""Small made-up networks, and bundles whose baselines are fitted to them with no neural network."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import Columns, ScoreSettings
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.series.scaling import Scaling
from ranwatch.kpis.derivation import derive
from ranwatch.records import Records
from ranwatch_training.evaluation.sources import InMemory
from ranwatch_training.fitting.baselines import fit_baselines
from ranwatch_training.inputs import Inputs
from ranwatch_training.sampling import everywhere
from tests.engine.building import MANIFEST

MONDAY = 1_767_571_200_000
SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000


class NoModels:
    def run(self, windows):
        names = (
            "cluster_confidence",
            "energy",
            "reconstruction_error",
            "ae_error",
            "record_distance",
        )
        ones = {name: np.ones(len(windows), np.float32) for name in names}
        return ones | {"cluster": np.zeros(len(windows), np.int64)}


@dataclass
class Feed:
    """`kpis` maps a name to its values, (periods, series). NaN in all of them is no record."""

    ts: np.ndarray
    ues: list
    kpis: dict
    cell: str = "c"

    def records(self):
        shape = len(self.ts), len(self.ues)
        values = np.stack([np.broadcast_to(it, shape) for it in self.kpis.values()], -1)
        step, series = np.nonzero(~np.isnan(values).all(-1))
        ues, count = [self.ues[i] for i in series], len(step)
        values = values[step, series].astype(float)
        return Records(self.ts[step], [self.cell] * count, ues, values, np.zeros(count, bool))


def hourly(days, first_day=0, seed=0, weekend=1.0, hours_later=0):
    """One cell's own series, busy by day."""
    rng = np.random.default_rng(seed)
    hour = np.arange(24 * first_day, 24 * (first_day + days))[:, None]
    busy = 5 + 45 * np.sin(np.pi * (hour - hours_later) / 24) ** 4
    busy = np.where(hour // 24 % 7 >= 5, 5 + (busy - 5) * weekend, busy)
    kpis = {
        "users": busy * rng.lognormal(0, 0.08, hour.shape),
        "sinr": rng.normal(18, 0.5, hour.shape),
        "drop_rate": rng.gamma(9, 0.0003, hour.shape),
        "availability": np.full(hour.shape, 100.0),
        "k7": rng.normal(50, 1, hour.shape),
    }
    return Feed(MONDAY + HOUR * hour[:, 0], [None], kpis)


def of_ues(seconds, first_second=0, seed=0, ues=8):
    """One report a second from each UE, at places up to 20 dB apart."""
    rng = np.random.default_rng(seed)
    shape = seconds, ues
    rsrp = np.linspace(-100, -80, ues) + rng.normal(0, 1.5, shape)
    prbs = rng.integers(1, 20, shape) * (rng.random(shape) < 0.7) * 1.0
    kpis = {
        "rsrp": rsrp,
        "sinr": rsrp + 106 + rng.normal(0, 0.5, shape),
        "mcs": np.round((rsrp + 106) * 0.8 + rng.normal(0, 1, shape)).clip(1) * (prbs > 0),
        "prbs": prbs,
        "throughput": prbs * rng.lognormal(0, 0.1, shape),
    }
    ts = MONDAY + SECOND * np.arange(first_second, first_second + seconds)
    return Feed(ts, [f"{seed}-{ue}" for ue in range(ues)], kpis)


def fitted(feed, timezone=None):
    period_ms, rows = float(feed.ts[1] - feed.ts[0]), feed.records()
    inputs = Inputs(InMemory(rows, list(feed.kpis), period_ms), {})
    ones = [1.0] * len(inputs.kpis)
    manifest = replace(
        MANIFEST,
        kpis=inputs.kpis,
        kinds=inputs.kinds,
        columns=Columns(timezone=timezone),
        signals=derive(inputs.entries, rows.values, {}, "", inputs.counters),
        scoring=ScoreSettings(),
        scaling=Scaling(median=ones, width=ones, offset=ones, spread=ones),
        period_ms=period_ms,
        gap_ms=10 * period_ms,
    )
    baselines, scoring = fit_baselines(inputs, everywhere, manifest, NoModels())
    return Bundle(replace(manifest, scoring=scoring), NoModels(), baselines)


def events(bundle_or_engine, feed):
    is_engine = isinstance(bundle_or_engine, Engine)
    engine = bundle_or_engine if is_engine else Engine(bundle_or_engine)
    return engine.process(feed.records()).incidents


def pages(bundle_or_engine, feed):
    return [e for e in events(bundle_or_engine, feed) if e.ue is None and e.event == "open"]
