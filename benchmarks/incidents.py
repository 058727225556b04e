"""On the 20 ms simulator: how soon faults open incidents, and how often nothing does.

python -m benchmarks.incidents [--seed N]
"""

import argparse
from collections import defaultdict

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.week import openings
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.simulator import KINDS, Simulation, SimulationSettings
from ranwatch_training.evaluation.tables import Table

PROMPT_MS = 1000
FIRST_SEED = 9000


def compare(fault, opened):
    """The delay to the fault's first incident, whether that blames rightly, and if the cell's."""
    during = [e for e in opened if e.cell == fault.cell and fault.start_ts <= e.ts <= fault.end_ts]
    first = next((event for event in during if event.ue in fault.ues), None)
    of_cell = any(event.ue is None for event in during)
    if first is None:
        return np.inf, False, of_cell
    return first.ts - fault.start_ts, any(kpi.name in fault.kpis for kpi in first.kpis), of_cell


def with_faults(bundle, seeds):
    compared = defaultdict(list)
    for seed in seeds:
        simulation = Simulation(SimulationSettings(seconds=400, cells=10, seed=seed))
        opened = openings(bundle, simulation)
        for fault in simulation.faults:
            for row in (fault.kind, "all"):
                compared[row].append(compare(fault, opened))
    rows = []
    for kind in (*KINDS, "all"):
        delay, blamed, of_cell = np.array(compared[kind]).T
        shares = (f"{it.mean():.1%}" for it in (delay <= PROMPT_MS, np.isfinite(delay)))
        rest = f"{np.median(delay):.0f} ms", f"{blamed.mean():.1%}", f"{of_cell.mean():.0%}"
        rows.append([kind.replace("_", " "), str(len(delay)), *shares, *rest])
    header = ["within 1 s", "at all", "median delay", "rightly blamed", "cell incident"]
    return Table("", "", ["fault", "count", *header], rows)


def without_faults(bundle, seeds):
    records, anomalies, of_cells, clusters = 0, 0, [], []
    for seed in seeds:
        simulation = Simulation(SimulationSettings(seconds=480, cells=10, seed=seed, faults=False))
        engine = Engine(bundle)
        for chunk in simulation.chunks():
            outcome = engine.process(chunk.records)
            records += len(outcome.scores.score)
            anomalies += np.count_nonzero(outcome.scores.score >= 1)
            of_cells += [event.ue is None for event in outcome.incidents if event.event == "open"]
            pairs = np.column_stack(
                [outcome.scores.cluster, chunk.regime[outcome.tracked.accepted]]
            )
            clusters.append(pairs[outcome.scores.cluster >= 0][::101])
    ari = adjusted_rand_score(*np.vstack(clusters).T)
    rows = [
        ["UE-hours", f"{records * simulation.period_ms / 3_600_000:.0f}"],
        ["anomalous records", f"{anomalies / records:.4%}"],
        ["false UE incidents", str(len(of_cells) - sum(of_cells))],
        ["false cell incidents", str(sum(of_cells))],
        ["agreement of the regimes with the kinds of traffic (ARI)", f"{ari:.2f}"],
    ]
    return Table("", "", ["with no faults", "result"], rows)


def tables(seed=FIRST_SEED):
    """Scored by the demo bundle."""
    demo = load_bundle(demo_bundle())
    return {
        "with_faults": with_faults(demo, range(seed, seed + 5)),
        "without_faults": without_faults(demo, range(seed + 5, seed + 10)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first of the simulator's")
    print("\n\n".join(table.markdown() for table in tables(parser.parse_args().seed).values()))
