"""The sites that a round goes without, where no task of theirs says why."""

from enum import StrEnum

from sqlalchemy import bindparam, select

from fedmill.federation.access import sites
from fedmill.federation.lookup import admits, members_of, spec_of
from fedmill.federation.rounds import absence, sampling
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Analysis, Decline, Json, Round, Run, Site, Task, Update

MOST_KEPT = 100
_HOLDERS = select(Task.site).where(Task.run_id == bindparam("run_id"))
_JOINED = _HOLDERS.where(Task.round == bindparam("round"))
_AT_WORK = _HOLDERS.where(Task.ended_at.is_(None), Task.round.is_not(None))
_GIVEN = select(Update.site).where(Update.run_id == bindparam("run_id"), Update.round == bindparam("round"))
_REASONS = select(Decline.site, Decline.reason).where(
    Decline.run_id == bindparam("run_id"), Decline.site.in_(bindparam("sites", expanding=True))
)


class Cause(StrEnum):
    """In the order in which they are listed."""

    DECLINED = "declined"
    REVOKED = "revoked"
    REMOVED = "removed"
    NOT_ENROLLED = "not_enrolled"
    NOT_JOINED = "not_joined"


def record(tx: Transaction, run: Run, round: Round) -> None:
    """Keeps them as the round stops taking updates, since the run's sites and their tokens may change."""
    if round.absences is None:
        round.absences = _find(tx, run, round)


def of(tx: Transaction, run: Run, round: Round) -> Json:
    """``{count, sites}``. A round that an earlier release closed is judged by the sites as they are now."""
    return round.absences or _find(tx, run, round)


def _find(tx: Transaction, run: Run, round: Round) -> Json:
    expected = _expected(tx, run, round) | absence.absent(tx, run)
    key: Json = {"run_id": run.id, "round": round.number}
    joined = set(tx.scalars(_JOINED, key))
    if spec_of(run).is_async and not round.ended_at:
        joined.update(tx.scalars(_AT_WORK, key))
    given = tx.scalars(_GIVEN, key)
    missing = (expected | joined).difference(given)
    causes = _causes(tx, run, missing) if missing else {}
    # No site is due in any one round of an async run, so once it has closed none has missed it.
    is_due = round.state == RoundState.OPEN or not spec_of(run).is_async
    unseen = dict.fromkeys(missing - joined if is_due else (), Cause.NOT_JOINED)
    found = [(cause, site) for site, cause in (unseen | causes).items()]
    first = sorted(found, key=lambda one: (list(Cause).index(one[0]), one[1]))[:MOST_KEPT]
    key = {"run_id": run.id, "sites": [site for _, site in first]}
    reasons = dict(tx.execute(_REASONS, key).all()) if run.declines else {}
    items = [{"site": site, "cause": cause, "reason": reasons.get(site)} for cause, site in first]
    return {"count": len(found), "sites": items}


def _expected(tx: Transaction, run: Run, round: Round) -> set[str]:
    if round.draws:
        return set(sampling.invited(tx, round))
    analysis = tx.get(Analysis, run.id) if spec_of(run).analysis else None
    return set((analysis and analysis.sites) or members_of(run) or ())


def _causes(tx: Transaction, run: Run, names: set[str]) -> dict[str, Cause]:
    enrolled = set(tx.scalars(select(Site.name).where(Site.name.in_(names))))
    able = set(tx.scalars(sites.having_access().where(Site.name.in_(names))))
    return {
        **dict.fromkeys(names - enrolled, Cause.NOT_ENROLLED),
        **dict.fromkeys((name for name in names if not admits(run, name)), Cause.REMOVED),
        **dict.fromkeys(enrolled - able, Cause.REVOKED),
        **dict.fromkeys(names & absence.declined(tx, run), Cause.DECLINED),
    }
