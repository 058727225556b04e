from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.simulator import Simulation, SimulationSettings


def simulate(
    out: Annotated[Path, Option(help="A .csv with labels, or a .jsonl of native records.")],
    settings: SimulationSettings,
) -> None:
    """Write a simulated capture: 13 KPIs for each UE every 20 ms, with labelled faults."""
    from rich.console import Console
    from rich.progress import Progress

    from ranwatch.simulator.writing import write_capture
    from ranwatch.terminal import printable

    simulation = Simulation(settings)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=simulation.records)
        for records in write_capture(simulation, out):
            progress.advance(task, records)
    print(
        f"{printable(str(out))}: {simulation.records:,} records of {simulation.series:,} UEs, "
        f"with {len(simulation.faults):,} fault(s)"
    )
