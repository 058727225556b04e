"""A simulation as columns."""

import numpy as np

from ranwatch.simulator import KPIS


def table(simulation):
    """Every column of a simulation, by name."""
    chunks = list(simulation.chunks())
    columns = {
        name: np.concatenate([getattr(chunk.records, name) for chunk in chunks])
        for name in ("ts", "cell", "ue", "heartbeat", "label", "values")
    }
    for name in ("fault", "regime"):
        columns[name] = np.concatenate([getattr(chunk, name) for chunk in chunks])
    return columns | dict(zip(KPIS, columns["values"].T, strict=True))


def rows_of(fault, run):
    during = (run["ts"] >= fault.start_ts) & (run["ts"] < fault.end_ts)
    return during & (run["cell"] == fault.cell) & (run["label"] == 1)
