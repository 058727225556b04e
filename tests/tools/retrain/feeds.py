"""Small feeds for the sample, and a sample that has taken them."""

import numpy as np

from ranwatch.bundle.manifest import Columns
from ranwatch.records import Records
from ranwatch.tools.retrain.dataset import Dataset
from ranwatch.tools.retrain.pseudonyms import Pseudonyms
from ranwatch.tools.retrain.sample import FeedSample

START, HOUR, DAY = 1_767_225_600_000, 3_600_000, 86_400_000
WALL = (START + 400 * DAY) / 1000


def steady(steps, period, cells=("a", "b"), ues=("001010123456789", "001010987654321")):
    """Each series reports at each step. Its two KPIs are the step and the series' position."""
    series = [(cell, ue) for cell in cells for ue in ues]
    step = np.repeat(np.asarray(steps), len(series))
    cell, ue = map(list, zip(*series * len(steps), strict=True))
    values = np.column_stack([step, np.arange(len(step)) % len(series)]).astype(float)
    return Records(START + period * step, cell, ue, values, np.zeros(len(step), bool))


class Sampler:
    def __init__(self, most_bytes=1e9, age=28 * DAY, window=4):
        self.sample, self.pseudonyms = FeedSample(most_bytes, age), Pseudonyms()
        self.sample.use_kpis(["x", "y"])
        self.sample.window = window

    def take(self, records, wall=WALL, sent=None):
        offsets = self.sample.header.seen + np.arange(len(records))
        rows = self.sample.choose(records)
        if len(kept := records[rows]):
            places = np.column_stack([0 * rows, offsets[rows], 0 * rows])
            ues = self.pseudonyms.numbers(kept, places)
            self.sample.add(kept, ues, kept.ts if sent is None else sent, wall)
        return self

    def dataset(self):
        return Dataset.of(self.sample, Columns(), self.sample.period_ms(), "feed")
