"""What a run has spent: its rounds if the unit is the site, and each site's steps if it is the record."""

from collections.abc import Sequence

from sqlalchemy import select

from fedmill.federation.lookup import edition_of, spec_of
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Round, Run, SiteAccount
from fedmill_client.privacy.steps import History, from_json


def of_sites(tx: Transaction, run: Run) -> Sequence[SiteAccount]:
    query = select(SiteAccount).where(SiteAccount.run_id == run.id)
    return tx.scalars(query.order_by(SiteAccount.site)).all()


def find(tx: Transaction, run: Run, site: str) -> SiteAccount | None:
    return tx.get(SiteAccount, (run.id, site)) if spec_of(run).record_privacy else None


def open_for(tx: Transaction, run: Run, site: str) -> SiteAccount:
    if (account := tx.get(SiteAccount, (run.id, site))) is None:
        account = SiteAccount(run_id=run.id, site=site, steps=[], inherited=[], recent=[], undeclared=0)
        account.epsilon = account.epsilon_total = 0.0
        tx.add(account)
        tx.flush()
    return account


def history(run: Run, account: SiteAccount | None = None) -> History:
    """All that is charged to a site. Under the unit site that is every round, whether it took part or not."""
    if privacy := spec_of(run).site_privacy:
        return privacy.history(run.completed_rounds + run.failed_releases)
    return from_json(account.steps if account else None)


def rounds_spent(run: Run) -> int:
    """Those that come out of a site-level budget."""
    return run.completed_rounds + (run.failed_releases if edition_of(run).charges_failures else 0)


def affordable_rounds(run: Run, limit: int) -> int:
    """How many of ``limit`` rounds the run can complete, after what its failed rounds have cost."""
    lost = rounds_spent(run) - run.completed_rounds
    return max(spec_of(run).affordable_rounds(limit + lost) - lost, run.completed_rounds)


def on_completed(tx: Transaction, run: Run) -> Json:
    """Brings the run's ε up to date after a round, and returns the figures for that round's record."""
    spec = spec_of(run)
    if spec.site_privacy:
        run.epsilon = spec.site_privacy.epsilon(rounds_spent(run))
        return {"epsilon": run.epsilon}
    if spec.record_privacy:
        query = select(SiteAccount.site, SiteAccount.epsilon).where(SiteAccount.run_id == run.id)
        by_site = dict(tx.execute(query.order_by(SiteAccount.site)).all())
        return {"epsilon": max(by_site.values(), default=0.0), "site_epsilon": by_site}
    return {}


def on_failed(tx: Transaction, run: Run, round: Round) -> None:
    """A round that had closed may have been computed, and even its failure says something of its updates."""
    spec = spec_of(run)
    if spec.site_privacy and round.closed_at:
        run.failed_releases += 1
        if edition_of(run).charges_failures:
            round.measurements = on_completed(tx, run)
            run.round_limit = affordable_rounds(run, run.round_limit)
    elif spec.record_privacy:
        round.measurements = on_completed(tx, run)
