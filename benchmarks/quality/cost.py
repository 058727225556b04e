"""What the models cost: `python -m benchmarks.quality.cost [RECORDS ...]`.

For each size, a simulated capture is written and `ranwatch train` is run on it as a process.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from timeit import repeat

import numpy as np

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.series.tracker import Tracker
from ranwatch.simulator import Simulation, SimulationSettings
from tests.commands import RANWATCH


def ranwatch(*arguments: object) -> str:
    """Runs a command, and gives its processor time and peak memory as cells of a table."""
    command = [*RANWATCH, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return f"{usage.ru_utime + usage.ru_stime:.0f} s | {usage.ru_maxrss / 1024:,.0f} MiB"


def scorer_microseconds(batch: int) -> float:
    bundle = load_bundle(demo_bundle())
    tracker = Tracker.of(bundle.manifest)
    records = next(Simulation(SimulationSettings()).batches())
    tracker.push(records[:1024])
    windows = tracker.push(records[1024 : 1024 + batch]).windows
    runs = repeat(lambda: bundle.scorer.run(windows), timer=time.thread_time, repeat=400, number=5)
    return 1e6 * np.min(runs) / 5


if __name__ == "__main__":
    print(f"scorer: {scorer_microseconds(1):.0f} µs for one window alone,", end=" ")
    print(f"{scorer_microseconds(256) / 256:.2f} µs a window in batches of 256", flush=True)
    for size in map(int, sys.argv[1:] or (20_000, 1_000_000, 10_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            capture = Path(folder, "capture.csv")
            ranwatch("simulate", "--out", capture, "--seconds", size / 1150, "--no-faults")
            train = ranwatch("train", capture, "--out", Path(folder, "model"))
            print(f"| {size:,} | {train} | {ranwatch('evaluate', capture)} |", flush=True)
