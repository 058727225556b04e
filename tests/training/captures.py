"""Small captures to train on, and their scores through the engine."""

from dataclasses import replace

import numpy as np

from ranwatch.engine.pipeline import Engine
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


def outcomes(bundle, source):
    engine = Engine(bundle)
    inputs = list(map(source.kpis.index, bundle.manifest.kpis))  # a setting is none
    return [engine.process(replace(it, values=it.values[:, inputs])) for it in source.batches()]


def output(bundle, source, name="score"):
    return np.concatenate([getattr(outcome.scores, name) for outcome in outcomes(bundle, source)])


def truth(source, name):
    """A simulation's `fault` or `regime` for each record."""
    return np.concatenate([getattr(chunk, name) for chunk in source.chunks()])


class Unlabelled:
    """A capture with its labels withheld."""

    def __init__(self, whole):
        self._whole, self.records, self.series = whole, whole.records, whole.series
        self.kpis, self.columns, self.period_ms = whole.kpis, whole.columns, whole.period_ms
        self.sources = whole.sources

    def batches(self, size=16_384):
        return (replace(batch, label=None) for batch in self._whole.batches(size))
