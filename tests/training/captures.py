"""Small captures to train on, and their scores through the engine's own windows."""

import numpy as np

from ranwatch.engine.tracker import Tracker
from ranwatch.records import Records
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch_training.evaluation.sources import InMemory


def simulation(**settings):
    return Simulation(SimulationSettings(**settings))


def capture(values, label=None, ues=1):
    """Rows (n, D) as the reports of `ues` UEs by turns, 20 ms apart."""
    row = np.arange(len(values))
    names = [f"u{ue}" for ue in row % ues]
    records = Records(20 * (row // ues), ["c"] * len(row), names, values, row < 0, label)
    return InMemory(records, [f"k{kpi}" for kpi in range(values.shape[1])], 20)


def noise(rows, kpis=4, seed=0):
    return np.random.default_rng(seed).normal(10, 2, (rows, kpis))


def frames(bundle, source):
    manifest = bundle.manifest
    tracker = Tracker(manifest.window, manifest.gap_ms, manifest.scaling)
    return [tracker.push(records).frames for records in source.batches()]


def output(bundle, source, name="score"):
    return np.concatenate([getattr(bundle.scorer.score(f), name) for f in frames(bundle, source)])


def truth(source, name):
    """A simulation's `fault` or `regime` for each record."""
    return np.concatenate([getattr(chunk, name) for chunk in source.chunks()])
