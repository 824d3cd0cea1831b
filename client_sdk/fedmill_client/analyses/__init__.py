"""Analyses: statistics and models that need only sums over sites.

Each type has a site half, which turns a request into arrays, and a server half, which turns the sums of those
arrays into the next request or the result. A plugin adds a type by subclassing ``Analysis``.
"""

from fedmill_client.analyses.base import Analysis, AnalysisError, Result, Step, Sum
from fedmill_client.analyses.catalog import load_analysis, type_names
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.participant import Limits, Participant
from fedmill_client.analyses.table import Table

__all__ = [
    "Analysis",
    "AnalysisError",
    "Limits",
    "Options",
    "Participant",
    "Result",
    "Step",
    "Sum",
    "Table",
    "load_analysis",
    "type_names",
]
