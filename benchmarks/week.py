"""Trains on one healthy working day of six unlike cells, and counts the pages of the next week.

A page is the opening of a whole cell's incident. The week has a weekend, a clock change, slow
drift, speed tests, crowds, a shift of the traffic mix, a new healthy cell, and every kind of fault.

python -m benchmarks.week [--period P] [--seed N...] [--model DIR]
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from ranwatch.bundle.store import MANIFEST, load_bundle
from ranwatch.codecs.durations import MS_PER, duration_ms, format_duration
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import RanwatchError
from ranwatch.simulator import ALL_KINDS, Simulation, SimulationSettings
from ranwatch.training_extra import train

PERIOD = "1min"
START = datetime(2026, 3, 26)  # a Thursday. Berlin's clocks go forward on the Sunday.
DAY_S = 86_400


def training_days(period=PERIOD, seed=0, days=1):
    """The healthy days just before the week, with none of its harmless events."""
    settings = SimulationSettings(
        seconds=days * DAY_S,
        cells=6,
        seed=seed,
        faults=False,
        period=period,
        start=(START - timedelta(days=days)).isoformat(),
        timezone="Europe/Berlin",
        unlike_cells=True,
        daily=True,
        weekends=True,
        drift_db=3,
    )
    return Simulation(settings)


def following_week(period=PERIOD, seed=0, days=7):
    """The same network, with every option on."""
    fault_every_ms = max(MS_PER["d"], 24 * duration_ms(period, "--period"))
    settings = replace(
        training_days(period, seed).settings,
        seconds=days * DAY_S,
        start=START.isoformat(),
        faults=True,
        fault_kinds="all",
        fault_every=f"{fault_every_ms / 1000}s",
        new_cell_after=f"{days / 2}d",
        speed_test_every="6h",
        crowd_every="4d",
        traffic_shift_after=f"{days * 5 / 7:f}d",
    )
    return Simulation(settings)


def trained(simulation, folder):
    """The bundle in `folder`. If there is none yet, one is trained with the default settings."""
    if not (Path(folder) / MANIFEST).exists():
        train(simulation, folder)
    return load_bundle(folder)


def openings(bundle, simulation):
    engine = Engine(bundle)
    events = (e for records in simulation.batches() for e in engine.process(records).incidents)
    return [event for event in events if event.event == "open"]


@dataclass
class Counts:
    # For each whole-cell fault, by kind: the ms until its page, or infinity.
    delays: dict = field(default_factory=lambda: defaultdict(list))
    false_pages: list = field(default_factory=list)  # those of the new cell too
    new_cell_pages: list = field(default_factory=list)
    false_ue_incidents: list = field(default_factory=list)
    cell_weeks: float = 0
    ue_hours: float = 0


def count(simulation, opened, counts=None):
    """Compares the openings with the faults. The result is added to `counts`, if that is given."""
    counts = counts or Counts()
    pages = [event for event in opened if event.ue is None]
    for fault in simulation.faults:
        if fault.whole_cell:
            times = (page.ts for page in pages if page.cell == fault.cell)
            first = min((ts for ts in times if fault.start_ts <= ts < fault.end_ts), default=np.inf)
            counts.delays[fault.kind].append(first - fault.start_ts)
    for event in opened:
        if not any(_explains(fault, event) for fault in simulation.faults):
            (counts.false_pages if event.ue is None else counts.false_ue_incidents).append(event)
    added = simulation.cells[simulation.settings.cells :]
    counts.new_cell_pages += [page for page in pages if page.cell in added]
    for records in simulation.batches():  # a batch holds whole periods
        cell_periods = len(set(zip(records.ts.tolist(), records.cell, strict=True)))
        counts.cell_weeks += cell_periods * simulation.period_ms / (7 * MS_PER["d"])
        counts.ue_hours += np.count_nonzero(~records.heartbeat) * simulation.period_ms / MS_PER["h"]
    return counts


def _explains(fault, event):
    """Whether the fault was going on between the incident's first anomaly and its opening."""
    overlaps = (
        event.cell == fault.cell and event.since < fault.end_ts and event.ts >= fault.start_ts
    )
    return overlaps and (event.ue is None or fault.whole_cell or event.ue in fault.ues)


def table(counts):
    delays = {kind: counts.delays[kind] for kind in ALL_KINDS if counts.delays.get(kind)}
    if delays:
        delays["all"] = np.concatenate(list(delays.values()))
    lines = ["| whole-cell fault | count | paged while it lasts | median delay of those |"]
    lines.append("| --- " * 4 + "|")
    for kind, of_kind in delays.items():
        paged = [delay for delay in of_kind if np.isfinite(delay)]
        lines.append(
            f"| {kind.replace('_', ' ')} | {len(of_kind)} | {len(paged) / len(of_kind):.0%} | "
            f"{format_duration(np.median(paged)) if paged else 'none'} |"
        )
    pages, incidents = len(counts.false_pages), len(counts.false_ue_incidents)
    lines += [
        "",
        "| false alarms | count | rate |",
        "| --- " * 3 + "|",
        f"| false pages | {pages:,} | {pages / counts.cell_weeks:.2f} per cell-week |",
        f"| of those, from the new cell | {len(counts.new_cell_pages):,} | |",
        f"| false UE incidents | {incidents:,} | "
        f"{1000 * incidents / counts.ue_hours:.1f} per 1,000 UE-hours |",
    ]
    return "\n".join(lines)


def run(period, seeds, train_days=1, days=7, model=None):
    """The counts of one network for each seed."""
    counts = Counts()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            bundle = trained(training_days(period, seed, train_days), model or Path(scratch))
        week = following_week(period, seed, days)
        if bundle.manifest.period_ms != week.period_ms:
            raise RanwatchError(
                f"--model needs --period {format_duration(bundle.manifest.period_ms)}"
            )
        count(week, openings(bundle, week), counts)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period", default=PERIOD, help="the time between reports")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="a network for each")
    parser.add_argument("--train-days", type=float, default=1, help="how long training lasts")
    parser.add_argument("--days", type=float, default=7, help="how long the test lasts")
    parser.add_argument("--model", type=Path, help="use the bundle here, or train one and keep it")
    options = parser.parse_args()
    if options.model and len(options.seed) > 1:
        parser.error("each seed is another network, with its own model: give --model one seed")
    print(table(run(options.period, options.seed, options.train_days, options.days, options.model)))


if __name__ == "__main__":
    try:
        main()
    except RanwatchError as error:
        sys.exit(str(error))
