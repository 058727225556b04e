"""What to simulate."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from ranwatch import limits


@dataclass(frozen=True)
class SimulationSettings:
    """Simulation"""

    seconds: Annotated[float, Option(min=0.02, max=1e8, help="How long the network runs.")] = 120
    cells: Annotated[int, Option(min=1, max=limits.CELLS, help="The number of cells.")] = 3
    ues: Annotated[int, Option(min=1, help="The most UEs in each cell at once.")] = 8
    seed: Annotated[int, Option(min=0, help="The same seed gives the same capture.")] = 0
    faults: Annotated[bool, Option(help="Inject labelled faults.")] = True
