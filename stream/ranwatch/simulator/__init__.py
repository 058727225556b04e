"""A seeded 5G network that reports 13 KPIs for each UE every 20 ms, with labelled faults."""

from ranwatch.settings import SimulationSettings
from ranwatch.simulator.faults import KINDS, Fault
from ranwatch.simulator.link import KPIS
from ranwatch.simulator.simulation import Chunk, Simulation

__all__ = ["KINDS", "KPIS", "Chunk", "Fault", "Simulation", "SimulationSettings"]
