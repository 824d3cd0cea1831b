"""The mathematics of a round: ``x_next = optimizer(x, aggregator(filters(deltas)))``, on safetensors files.

``aggregate`` runs one round with no server. The other names are what plugins are made of.
"""

from typing import TYPE_CHECKING, Any

from fedmill.aggregation.method.filters import Filter, Scaling
from fedmill.aggregation.method.optimizers import Optimizer
from fedmill.aggregation.method.rules.base import Average, Decision, Middle, Rule, Total
from fedmill.aggregation.records import Result, State, Survey, Update

if TYPE_CHECKING:
    from fedmill.aggregation.library import aggregate

__all__ = [
    "Average",
    "Decision",
    "Filter",
    "Middle",
    "Optimizer",
    "Result",
    "Rule",
    "Scaling",
    "State",
    "Survey",
    "Total",
    "Update",
    "aggregate",
]


def __getattr__(name: str) -> Any:
    # The coordinator imports this package to check specs, and must not pay for numba.
    if name == "aggregate":
        from fedmill.aggregation.library import aggregate

        return aggregate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
