"""Rebuilds onnx_models/demo: `python -m benchmarks.quality.demo_bundle`."""

import logging
from pathlib import Path

from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.training_extra import train

# Many UEs for a short time cover more places in the cell than few for long.
TRAINING = SimulationSettings(seconds=200, cells=12, seed=1000, faults=False)

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ranwatch").setLevel(logging.INFO)
    print(train(Simulation(TRAINING), Path(__file__).parents[2] / "onnx_models/demo").id)
