"""The peers of the detection tasks. Each takes a training and a test table, and scores the test."""

import hashlib
import inspect
import os
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from krcf import RandomCutForest
from sklearn.ensemble import IsolationForest

from ranwatch.atomic import replacing_file

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ranwatch", "peers")
ISOLATION = "Isolation Forest"
SHINGLE = 8  # records, like OpenSearch's default; so are the next
RCF = {"num_trees": 50, "sample_size": 256, "output_after": 32, "lambda": 1e-4}

Peer = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def _values(training: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    """The KPIs of both parts. A missing value takes the training median."""
    kpis = training.columns.difference(["ts", "cell", "ue"], sort=False)
    usual = training[kpis].median().fillna(0)
    return [part[kpis].fillna(usual).to_numpy(float) for part in (training, test)]


def isolation_forest(training: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    known, unknown = _values(training, test)
    return -IsolationForest(n_estimators=200, random_state=0).fit(known).score_samples(unknown)


def random_cut_forest(training: pd.DataFrame, test: pd.DataFrame, learns: bool) -> np.ndarray:
    """One forest for each cell, warmed on the training part. If it `learns`, it goes on streaming.

    Most UEs of a test are new, so they share their cell's forest, and each has its own shingle. The
    cuts follow the KPIs' ranges, so the KPIs are standardised.
    """
    known, unknown = _values(training, test)
    centre, spread = known.mean(0), np.where(np.ptp(known, axis=0) > 0, known.std(0), 1)
    options = RCF | {"dimensions": SHINGLE * len(centre), "shingle_size": 1, "random_seed": 0}
    forests, shingles, scores = {}, {}, np.zeros(len(test))
    for part, values in ((training, known), (test, unknown)):
        points, warmed = ((values - centre) / spread).tolist(), set(forests)
        cells, ues = part["cell"].tolist(), part.get("ue", part["cell"]).tolist()
        for row in np.argsort(part["ts"].to_numpy(), kind="stable").tolist():
            cell, series = cells[row], (cells[row], ues[row])
            if cell not in forests:
                forests[cell] = RandomCutForest(options)
            if series not in shingles:
                shingles[series] = deque(points[row] * SHINGLE, options["dimensions"])
            shingles[series].extend(points[row])
            point = list(shingles[series])
            if part is test:
                scores[row] = forests[cell].score(point)
            if learns or cell not in warmed:
                forests[cell].update(point)
    return scores


PEERS: dict[str, Peer] = {
    ISOLATION: isolation_forest,
    "RCF, streaming": partial(random_cut_forest, learns=True),
    "RCF, frozen": partial(random_cut_forest, learns=False),
}


def cached(name: str, training: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """A peer's scores, kept until the data, this module or the peer's library changes."""
    code = inspect.getsource(sys.modules[__name__]), version("krcf"), version("scikit-learn")
    key = hashlib.sha256(repr((name, code, list(training))).encode())
    for part in (training, test[training.columns]):
        key.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
    path = CACHE / f"{key.hexdigest()[:24]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing_file(path) as file:
            np.save(file, PEERS[name](training, test))
    return np.load(path)
