"""What a network-wide fault costs, beside an ordinary pass: `python -m benchmarks.storm`.

A pass is one record of every series, through the engine and the metrics. Times are CPU time.
"""

import time

import numpy as np

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine
from ranwatch.metrics.exporter import Metrics
from ranwatch.records import Records
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch_training.evaluation.tables import Table

NETWORKS = (1, 10_000, 4_000), (1000, 100, 40_000)  # cells, UEs in each, and UEs that are affected
PASSES, FAULTY = 68, range(32, 46)  # the windows have filled before the fault
PERIOD_MS, RECOVERING_PERIOD_MS = 20, 150


def measure(cells: int, ues: int, affected: int) -> list[str]:
    healthy = SimulationSettings(seconds=1, cells=1, faults=False)
    first, count = next(Simulation(healthy).batches()), cells * ues
    names = [f"c{number % cells}" for number in range(count)], list(map(str, range(count)))
    engine, rng = Engine(load_bundle(demo_bundle())), np.random.default_rng(0)
    meter = Metrics("ranwatch", worst_ues=0).new_meter()
    seconds, opened, closed, ts = [], [], [], int(first.ts[0])
    for number in range(PASSES):
        noise = rng.normal(0, 0.01, (count, len(KPIS))) * (first.values[0] != 0)
        values = first.values[0] + noise
        if number in FAULTY:
            values[:affected, [KPIS.index("rsrp"), KPIS.index("sinr")]] -= 45
        ts += PERIOD_MS if number < FAULTY.stop else RECOVERING_PERIOD_MS
        records = Records(np.full(count, ts), *names, values, np.zeros(count, bool))
        batches = [records[at : at + LARGEST_BATCH] for at in range(0, count, LARGEST_BATCH)]
        start, events = time.thread_time(), []
        for batch in batches:
            outcome = engine.receive(batch).outcome
            meter.add(engine, outcome)
            meter.add_incidents(outcome.incidents)
            events += outcome.incidents
        seconds.append(time.thread_time() - start)
        opened.append(sum(event.event == "open" for event in events))
        closed.append(len(events) - opened[-1])
    ordinary = float(np.median(seconds[FAULTY.start - 5 : FAULTY.start]))
    row = [f"{cells:,} × {ues:,}", f"{1000 * ordinary:.0f} ms"]
    for events_by_pass in (opened, closed):
        busiest = int(np.argmax(events_by_pass))
        row += [f"{events_by_pass[busiest]:,}", f"{seconds[busiest] / ordinary:.1f}"]
    return row


if __name__ == "__main__":
    header = ["cells × UEs", "ordinary pass", "openings", "multiple", "closes", "multiple"]
    print(Table("", "", header, [measure(*network) for network in NETWORKS]).markdown())
