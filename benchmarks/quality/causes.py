"""How often an incident's cause is the simulated fault's: `python -m benchmarks.quality.causes`."""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks import week
from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.events import Incident
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.simulator.faults import Fault
from ranwatch_training.evaluation.tables import Table

FIRST_SEED = 7000
CAUSE_OF = {
    "interference": "interference",
    "coverage_hole": "coverage",
    "power_loss": "coverage",
    "congestion": "congestion",
    "transport_delay": "transport",
    "outage": "outage",
    "sleeping_cell": "no_traffic",
    "stuck_counter": "measurement",
}
Matched = tuple[Fault, Incident, Incident]  # with its incident's `open` and `close`


def matched_faults(bundle: Bundle, simulation: Simulation) -> Iterator[Matched]:
    """Each fault with the incident that it opened: the cell's, or else the first UE's."""
    engine = Engine(bundle)
    events = [e for records in simulation.batches() for e in engine.process(records).incidents]
    closes = {event.id: event for event in events + engine.finish() if event.event == "close"}
    opens = sorted((e for e in events if e.event == "open"), key=lambda e: e.ue is not None)
    for fault in simulation.faults:
        for event in opens:
            is_affected = event.cell == fault.cell and event.ue in (None, *fault.ues)
            if is_affected and fault.start_ts <= event.ts <= fault.end_ts:
                yield fault, event, closes[event.id]
                break


def table(faults: Iterable[Matched]) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for fault, opened, closed in faults:
        for event in (opened, closed):
            is_right = event.cause == CAUSE_OF[fault.kind]
            verdict = "right" if is_right else "unknown" if event.cause == "unknown" else "wrong"
            for row in (fault.kind, "all"):
                counts[row].update([event.event, f"{verdict} at {event.event}"])
    columns = [f"{it} at {when}" for when in ("open", "close") for it in ("right", "wrong")]
    rows = [
        [kind.replace("_", " "), str(of["open"]), *(f"{of[it] / of['open']:.0%}" for it in columns)]
        for kind in (*CAUSE_OF, "all")
        if (of := counts[kind])
    ]
    return Table("", "", ["fault", "incidents", *columns], rows)


def at_20_ms(seeds: Sequence[int]) -> Iterator[Matched]:
    for seed in seeds:
        settings = SimulationSettings(seconds=320, cells=10, seed=seed, fault_kinds="all")
        yield from matched_faults(load_bundle(demo_bundle()), Simulation(settings))


def in_weeks(seeds: Sequence[int]) -> Iterator[Matched]:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            bundle = week.trained(week.training_days(seed=seed), Path(folder) / "model")
        yield from matched_faults(bundle, week.following_week(seed=seed))


def tables(seed: int = FIRST_SEED) -> dict[str, Table]:
    return {
        "at_20_ms": table(at_20_ms(range(seed, seed + 2))),
        "in_weeks": table(in_weeks([seed])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first of the simulator's")
    print("\n\n".join(it.markdown() for it in tables(parser.parse_args().seed).values()))
