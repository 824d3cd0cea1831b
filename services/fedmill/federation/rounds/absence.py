"""Who is out of a run, having declined it, been revoked or left its project, and whom a round can still wait for."""

from collections.abc import Collection

from sqlalchemy import Select, select

from fedmill.federation.access import sites
from fedmill.federation.lookup import admits, members_of, spec_of
from fedmill.federation.states import LAPSED
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Offer, Round, Run, Site, Update


def declined(tx: Transaction, run: Run) -> set[str]:
    return set(tx.scalars(_declined(run))) if run.declines else set()


def removed(run: Run) -> frozenset[str]:
    """The sites that the spec names, and that are no longer in the project."""
    named = spec_of(run).members
    return named - (members_of(run) or frozenset()) if named else frozenset()


def out(tx: Transaction, run: Run) -> set[str]:
    """The sites that the run admits, and that have declined it or are revoked."""
    return {site for site in declined(tx, run) | sites.revoked(tx) if admits(run, site)}


def absent(tx: Transaction, run: Run) -> set[str]:
    return out(tx, run) | removed(run)


def among(tx: Transaction, run: Run, names: Collection[str]) -> set[str]:
    """Those of these sites that are out, whether or not the spec names them."""
    gone = out(tx, run)
    return {name for name in names if name in gone or not admits(run, name)}


def present(tx: Transaction, run: Run) -> set[str]:
    """The sites that can take part now. Under ``"*"`` they are those that have a token that works."""
    members = members_of(run)
    if spec_of(run).members is None:
        enrolled = frozenset(sites.with_access(tx))
        members = enrolled if members is None else enrolled & members
    return set(members or ()) - out(tx, run)


def answerers(round: Round) -> Select[str]:
    """The sites that ``Round.answers`` counts."""
    if round.phase is None:
        return select(Update.site).where(Update.run_id == round.run_id, Update.round == round.number)
    of_round = (Offer.run_id == round.run_id, Offer.round == round.number)
    return select(Offer.site).where(*of_round, Offer.phase != LAPSED)


def waits_only_for_absent(tx: Transaction, run: Run, round: Round) -> bool:
    """Whether the round is short because sites are out, and every other site has given its update."""
    if round.draws:
        return round.answers >= round.invited and bool(absent(tx, run))
    members, gone = members_of(run), out(tx, run)
    if not gone and (members is None or len(members) >= round.updates_per_round):
        return False
    given = answerers(round)
    if members is None:
        others = sites.having_access().where(Site.name.not_in(given), Site.name.not_in(_declined(run)))
        return tx.scalar(others.limit(1)) is None
    return round.answers + len(gone) >= len(members) and members <= {*tx.scalars(given), *gone}


def reach(tx: Transaction, run: Run, round: Round | None = None) -> int | None:
    """The most updates that this round, or a new one, can get. None if sites may yet be enrolled to fill it."""
    if (members := members_of(run)) is None:
        return None
    able = set(members) - out(tx, run)
    if round and len(able) < round.min_updates:
        able.update(tx.scalars(answerers(round)))
    return len(able)


def _declined(run: Run) -> Select[str]:
    return select(Decline.site).where(Decline.run_id == run.id)
