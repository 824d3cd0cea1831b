"""A site's privacy over all runs."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import select

from fedmill.federation.access import projects
from fedmill.federation.access.tokens import Caller
from fedmill.federation.names import is_storable
from fedmill.federation.privacy import ledger
from fedmill.federation.views.base import ProjectName, RunName, SiteName, View
from fedmill.storage import tables
from fedmill.storage.store import Transaction
from fedmill_client.errors import NotFound
from fedmill_client.privacy import accounting
from fedmill_client.privacy.steps import History, from_json, merged

Unit = Literal["site", "record"]


class Mechanism(View):
    """So many releases of a Poisson-sampled sum with Gaussian noise."""

    noise_multiplier: Annotated[float, Field(examples=[1.1])]
    """The noise's deviation, over the most that one unit can move the sum."""
    sample_rate: Annotated[float, Field(examples=[0.01])]
    steps: Annotated[int, Field(examples=[2000])]


class LedgerRun(View):
    run: RunName
    project: ProjectName
    private: bool
    """If false, the run used the site's data with no guarantee, or had auxiliary tensors beside one."""
    unit: Unit | None
    epsilon: float | None
    delta: float | None
    mechanisms: list[Mechanism]
    undeclared: int
    """Refused uploads whose steps are unknown. They are in no model, and not in `epsilon`."""
    created_at: datetime
    deleted_at: datetime | None


class Total(View):
    epsilon: float
    delta: float
    """The smallest of the runs'."""
    runs: int
    mechanisms: list[Mechanism]


class Ledger(View):
    site: SiteName
    project: ProjectName | None
    """Set if this is only one project's part."""
    runs: list[LedgerRun]
    totals: dict[Unit, Total]
    """For each unit, its runs composed. A total says nothing of the other runs."""
    runs_without_guarantee: int


def mechanisms(history: History) -> list[Mechanism]:
    return list(map(Mechanism.of, history))


def read(tx: Transaction, caller: Caller, site: str) -> list[tables.LedgerEntry]:
    """A site outside the caller's project is as unknown as one that does not exist."""
    if is_storable(site) and tx.scalar(select(tables.Site.id).where(tables.Site.name == site)):
        pool = projects.get(tx, caller.project).sites if caller.project else None
        if (entries := ledger.entries(tx, caller, site)) or pool is None or site in pool:
            for entry in entries:
                if entry in tx:
                    tx.expunge(entry)
            return entries
    raise NotFound(f"there is no site named {site[:80]!r}")


def show(site: str, project: str | None, entries: list[tables.LedgerEntry]) -> Ledger:
    """Runs the accountant, so hold no transaction."""
    runs = []
    for entry in entries:
        history = from_json(entry.steps)
        epsilon = accounting.epsilon(history, entry.delta) if entry.delta else None
        private = epsilon is not None and not entry.has_auxiliary
        runs.append(LedgerRun.of(entry, private=private, epsilon=epsilon, mechanisms=mechanisms(history)))
    totals: dict[Unit, Total] = {}
    for unit in sorted({run.unit for run in runs if run.unit}):
        its = [entry for entry in entries if entry.unit == unit]
        history = merged(*(from_json(entry.steps) for entry in its))
        delta = min(entry.delta for entry in its if entry.delta)
        totals[unit] = Total(
            epsilon=accounting.epsilon(history, delta),
            delta=delta,
            runs=len(its),
            mechanisms=mechanisms(history),
        )
    unprotected = sum(not run.private for run in runs)
    return Ledger(site=site, project=project, runs=runs, totals=totals, runs_without_guarantee=unprotected)
