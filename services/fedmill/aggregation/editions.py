"""Editions of the engine. A run keeps the one that it was created under, so an upgrade never changes its numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    number: int
    keeps_order: bool = True
    """A model lists its tensors as the one before it did, and keeps its ``format``. Otherwise they are sorted."""
    keeps_master: bool = True
    """Half-precision weights have a float32 copy in the optimizer's state."""
    drops_zeroed: bool = True
    """A zeroed delta is zero in integers too, and the robust rules leave it out."""
    ranks_gaps: bool = True
    """For ``best``, a model with fewer null scores comes first."""
    charges_failures: bool = True
    """Under site-level privacy, a round that fails after it has closed comes out of the budget."""


FIRST = Edition(
    1, keeps_order=False, keeps_master=False, drops_zeroed=False, ranks_gaps=False, charges_failures=False
)
CURRENT = Edition(2)
EDITIONS = {edition.number: edition for edition in (FIRST, CURRENT)}
