"""A whole federation on one machine, over real HTTP."""

from fedmill.simulation.run import Simulation, simulate

__all__ = ["Simulation", "simulate"]
