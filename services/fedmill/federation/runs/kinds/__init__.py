"""Kinds of run: what the next round is, which job a closed round needs, and when the run is over."""

from fedmill.federation.lookup import spec_of
from fedmill.federation.runs.kinds.analysis import Analysis
from fedmill.federation.runs.kinds.base import RunKind
from fedmill.federation.runs.kinds.training import Training
from fedmill.storage.tables import Run

RUN_KINDS: list[RunKind] = [Analysis(), Training()]
"""A run is of the first kind that applies to its spec."""


def kind_of(run: Run) -> RunKind:
    return next(kind for kind in RUN_KINDS if kind.applies(spec_of(run)))
