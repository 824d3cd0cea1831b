"""What the installation needs and does not have just now."""

from typing import Annotated

from pydantic import Field

from fedmill.federation import workers
from fedmill.federation.views.base import Page, View
from fedmill.storage.outages import Dependency
from fedmill.storage.store import Transaction

_EFFECTS = {
    Dependency.BLOBS: "models and updates cannot be stored or sent, and runs wait",
    Dependency.BROKER: "rounds wait until a worker looks for them by itself",
}


class Outage(View):
    dependency: Annotated[str, Field(examples=["broker"])]
    """`blob store`, `broker` or `workers`."""
    detail: Annotated[str, Field(examples=["the broker cannot be reached"])]
    effect: Annotated[str, Field(examples=[_EFFECTS[Dependency.BROKER]])]


def list_outages(tx: Transaction) -> Page[Outage]:
    found = [
        Outage(dependency=dependency, detail=error.detail, effect=effect)
        for dependency, effect in _EFFECTS.items()
        if (error := tx.outages.get(dependency))
    ]
    if not workers.alive(tx):
        found.append(
            Outage(dependency="workers", detail="no worker is running", effect="no round can be aggregated")
        )
    return Page(items=found, next=None)
