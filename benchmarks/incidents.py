"""How soon faults open incidents, how often nothing does, and whether the blame is right.

python -m benchmarks.incidents CAPTURES_DIR [--seed N]
"""

import argparse
import contextlib
import io
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.quality import tasks
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.capture import open_capture
from ranwatch.engine.pipeline import Engine
from ranwatch.simulator import KINDS, Simulation, SimulationSettings
from ranwatch.training_extra import train

PAGE = Path(__file__).parents[1] / "docs" / "incidents.md"
MARK = "<!-- `make reproduce` writes all that follows. -->"
PROMPT_MS = 1000
CLEAN_ON_DAY_2 = ["con_lost", "only_ping", "ping_and_speedtest"]


def openings(bundle, source):
    engine = Engine(bundle)
    events = (event for records in source.batches() for event in engine.process(records).incidents)
    return [event for event in events if event.event == "open"]


def judge(fault, opened):
    """The delay to the fault's first incident, whether that blames rightly, and if the cell's."""
    during = [e for e in opened if e.cell == fault.cell and fault.start_ts <= e.ts <= fault.end_ts]
    first = next((event for event in during if event.ue in fault.ues), None)
    if first is None:
        return np.inf, False, False
    blamed = any(kpi.name in fault.kpis for kpi in first.kpis)
    return first.ts - fault.start_ts, blamed, any(event.ue is None for event in during)


def faults(bundle, seeds):
    judged = defaultdict(list)
    for seed in seeds:
        simulation = Simulation(SimulationSettings(seconds=400, cells=10, seed=seed))
        opened = openings(bundle, simulation)
        for fault in simulation.faults:
            for row in (fault.kind, "all"):
                judged[row].append(judge(fault, opened))
    print("## On the simulator\n")
    print("| fault | count | within 1 s | at all | median delay | rightly blamed | cell incident |")
    print("| --- " * 7 + "|")
    for kind in (*KINDS, "all"):
        delay, blamed, of_cell = np.array(judged[kind]).T
        print(
            f"| {kind.replace('_', ' ')} | {len(delay)} | {np.mean(delay <= PROMPT_MS):.1%} | "
            f"{np.isfinite(delay).mean():.1%} | {np.median(delay):.0f} ms | {blamed.mean():.1%} | "
            f"{of_cell.mean():.0%} |"
        )


def false_incidents(bundle, seeds):
    hours = false = 0
    for seed in seeds:
        simulation = Simulation(SimulationSettings(seconds=480, cells=10, seed=seed, faults=False))
        hours += simulation.records * simulation.period_ms / 3_600_000
        false += sum(event.ue is not None for event in openings(bundle, simulation))
    print(f"\nFalse incidents: {false} in {hours:.0f} UE-hours, {10 * false / hours:.2f} in 10.\n")


def real(root):
    print("## On a real cell\n")
    print("| model | tested on | jammed | records | incidents |\n" + "| --- " * 5 + "|")

    def row(task, name, jammed, bundle, source):
        count = sum(event.ue is not None for event in openings(bundle, source))
        print(f"| {task} | `{name}` | {'yes' if jammed else 'no'} | {source.records:,} | {count} |")

    for task in ("daisy2", "daisy1"):
        training, test = tasks.DETECTION[task](root)
        with tempfile.TemporaryDirectory() as folder:
            train(training, Path(folder))
            bundle = load_bundle(folder)
        files = np.array(test.rows.cell)
        for name in np.unique(files):
            part = test.where(files == name)
            row(task, name, part.rows.label.any(), bundle, part)
        for name in CLEAN_ON_DAY_2 if task == "daisy2" else []:
            name = f"day_2/no_movement_no_jamming_{name}"
            capture = open_capture([root / tasks.FIELD / f"{name}.csv"], manifest=bundle.manifest)
            row(task, name, False, bundle, capture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path)
    parser.add_argument("--seed", type=int, default=9000, help="the first of the simulator's")
    arguments = parser.parse_args()
    demo = load_bundle(demo_bundle())
    with contextlib.redirect_stdout(io.StringIO()) as tables:
        faults(demo, range(arguments.seed, arguments.seed + 5))
        false_incidents(demo, range(arguments.seed + 5, arguments.seed + 15))
        real(arguments.captures)
    PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n\n{tables.getvalue()}")
    print(tables.getvalue())
