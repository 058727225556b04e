from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.settings import SimulationSettings
from ranwatch.terminal import printable


def simulate(
    out: Annotated[Path, Option(help="A .csv with labels, or a .jsonl of native records.")],
    settings: SimulationSettings,
) -> None:
    """Write a simulated capture: 13 KPIs for each UE in each period, with labelled faults."""
    from ranwatch.progress import progress_bar
    from ranwatch.simulator import Simulation
    from ranwatch.simulator.writing import write_capture

    simulation = Simulation(settings)
    with progress_bar("Simulating", simulation.records) as advance:
        for records in write_capture(simulation, out):
            advance(records)
    print(
        f"{printable(str(out))}: {simulation.records:,} records of {simulation.series:,} UEs, "
        f"with {len(simulation.faults):,} fault(s)"
    )
