"""A seeded 5G network that reports 13 KPIs for each UE, with labelled faults."""

from ranwatch.settings import SimulationSettings
from ranwatch.simulator.faults import ALL_KINDS, KINDS, Fault
from ranwatch.simulator.link import KPIS
from ranwatch.simulator.simulation import Chunk, Simulation

__all__ = ["ALL_KINDS", "KINDS", "KPIS", "Chunk", "Fault", "Simulation", "SimulationSettings"]
