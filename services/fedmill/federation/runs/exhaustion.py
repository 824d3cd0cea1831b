"""Ends a run's rounds once so many sites have spent their privacy budgets that no quorum is possible."""

from sqlalchemy import select

from fedmill.federation.closing import close_tasks
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import retention
from fedmill.federation.names import listing
from fedmill.federation.rounds import absence, transitions
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Round, Run, Task, Update


def cut_short(tx: Transaction, run: Run, live: list[Round]) -> list[Round]:
    """Returns the rounds that go on. A site that has declined for another reason may yet come back."""
    if not (spent := _spent_sites(tx, run)):
        return live
    able = (absence.present(tx, run) | absence.declined(tx, run)) - set(spent)
    for round in live:
        if round.state == RoundState.OPEN and len(able) < round.min_updates:
            given = select(Update.site).where(Update.run_id == run.id, Update.round == round.number)
            if len(able.union(tx.scalars(given))) < round.min_updates:
                transitions.fail(tx, run, round, _out_of_reach(spent))
                close_tasks(tx, run, Task.round == round.number)
                retention.tidy(tx, run)
    live = [round for round in live if round.ended_at is None]
    if len(able) < spec_of(run).quorum.min_updates:
        run.round_limit = min(run.round_limit, run.completed_rounds + len(live))
    return live


def note(tx: Transaction, run: Run) -> str:
    """Why the run has completed fewer rounds than its spec asks for."""
    privacy, spent = spec_of(run).site_privacy, _spent_sites(tx, run)
    has_own_budget = privacy is None or privacy.affords(run.completed_rounds + run.failed_releases + 1)
    why = _out_of_reach(spent) if spent and has_own_budget else "another round would pass max_epsilon"
    return f"{why}, so {run.completed_rounds} were completed"


def _spent_sites(tx: Transaction, run: Run) -> list[str]:
    if not (run.declines and spec_of(run).privacy):
        return []
    query = select(Decline.site).where(Decline.run_id == run.id, Decline.budget_spent)
    return list(tx.scalars(query.order_by(Decline.site)))


def _out_of_reach(spent: list[str]) -> str:
    return f"the privacy budget (max_epsilon) is spent at {listing(spent)}, which leaves no quorum for more rounds"
