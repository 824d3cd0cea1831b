"""A site's ledger: every run that has used its data. A run that exists speaks for itself; a deleted one left a row."""

from sqlalchemy import ColumnElement, SQLColumnExpression, select

from fedmill.federation.access.authorization import within
from fedmill.federation.access.tokens import Caller
from fedmill.federation.lookup import spec_of
from fedmill.federation.privacy import accounts
from fedmill.federation.states import TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import LedgerEntry, Run, Site, SiteAccount, Task, now
from fedmill_client.privacy.steps import to_json


def entries(tx: Transaction, caller: Caller, site: str) -> list[LedgerEntry]:
    """Oldest first. Those of runs that exist are not stored, and have no ``deleted_at``."""
    live = select(Run).where(within(caller, Run.project), _has_used(Run.id, site)).order_by(Run.id)
    found = [_entry(run, site, accounts.find(tx, run, site)) for run in tx.scalars(live).all()]
    kept = select(LedgerEntry).where(within(caller, LedgerEntry.project), LedgerEntry.site == site)
    return sorted([*tx.scalars(kept.order_by(LedgerEntry.id)), *found], key=lambda entry: entry.created_at)


def preserve(tx: Transaction, run: Run) -> None:
    """Writes down the entries of a run that is about to be deleted."""
    by_site = {account.site: account for account in accounts.of_sites(tx, run)}
    for site in tx.scalars(select(Site.name).where(_has_used(run.id, Site.name))).all():
        entry = _entry(run, site, by_site.get(site))
        entry.deleted_at = now()
        tx.add(entry)
    tx.flush()


def _has_used(
    run_id: SQLColumnExpression[int] | int, site: SQLColumnExpression[str] | str
) -> ColumnElement[bool]:
    """The site has sent an answer, even one that was refused, or has declared steps."""
    has_sent = (Task.state == TaskState.ANSWERED) | (Task.rejections > 0)
    answers = select(Task.id).where(Task.run_id == run_id, Task.site == site, has_sent)
    charges = select(SiteAccount.site).where(
        SiteAccount.run_id == run_id, SiteAccount.site == site, SiteAccount.epsilon > 0
    )
    return answers.exists() | charges.exists()


def _entry(run: Run, site: str, account: SiteAccount | None) -> LedgerEntry:
    privacy = spec_of(run).privacy
    return LedgerEntry(
        site=site,
        run=run.name,
        project=run.project,
        unit=privacy and privacy.unit,
        delta=privacy and privacy.delta,
        steps=to_json(accounts.history(run, account)),
        undeclared=account.undeclared if account else 0,
        has_auxiliary=bool(spec_of(run).auxiliary),
        created_at=run.created_at,
    )
