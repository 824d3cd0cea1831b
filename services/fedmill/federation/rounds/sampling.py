"""Which sites a round invites."""

import hashlib
import heapq
from collections.abc import Collection

from sqlalchemy import delete, insert, select

from fedmill.federation import topics
from fedmill.federation.lookup import spec_of
from fedmill.federation.rounds import absence
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Invitation, Round, Run


def lot(seed: int | None, round: int, site: str) -> bytes:
    """A site's place in a round's queue. A hash, so that no library's generator can change it."""
    return hashlib.sha256(f"{seed}/{round}/{site}".encode()).digest()


def invited(tx: Transaction, round: Round) -> list[str]:
    query = select(Invitation.site).where(Invitation.run_id == round.run_id, Invitation.round == round.number)
    return sorted(tx.scalars(query))


def size(tx: Transaction, run: Run) -> int | None:
    """How many sites a round that opens now invites, or None for all."""
    spec = spec_of(run)
    return spec.sample_size(len(absence.present(tx, run)) if spec.follows_enrolment else 0)


def draw(tx: Transaction, run: Run, round: Round) -> None:
    """Invites ``sample`` more sites, from those that this round has not invited yet."""
    if (sample := round.sample or spec_of(run).sample_size()) is not None:
        round.draws += 1
        _invite_next(tx, run, round, sample)


def replace(tx: Transaction, run: Run, round: Round, out: Collection[str]) -> None:
    """Gives the places of these sites, unless they have used them, to the next in the round's queue."""
    if not round.draws:
        return
    unused = delete(Invitation).where(
        Invitation.run_id == run.id,
        Invitation.round == round.number,
        Invitation.site.in_(out),
        Invitation.site.not_in(absence.answerers(round)),
    )
    if places := len(tx.scalars(unused.returning(Invitation.site)).all()):
        round.invited -= places
        _invite_next(tx, run, round, places)


def admits(tx: Transaction, run: Run, round: Round, site: str) -> bool:
    """Whether the site may train in this round. It gets a place that was left empty for lack of sites."""
    sample = round.sample or spec_of(run).sample_size()
    if sample is None or tx.get(Invitation, (run.id, round.number, site)) is not None:
        return True
    if round.invited >= sample * round.draws:
        return False
    _invite(tx, round, [site])
    return True


def forget(tx: Transaction, round: Round) -> None:
    if round.invited:
        tx.execute(
            delete(Invitation).where(Invitation.run_id == round.run_id, Invitation.round == round.number)
        )


def _invite_next(tx: Transaction, run: Run, round: Round, count: int) -> None:
    pool, seed = absence.present(tx, run).difference(invited(tx, round)), spec_of(run).seed
    _invite(
        tx,
        round,
        heapq.nsmallest(count, pool, key=lambda site: lot(seed, round.number - run.rounds_cut, site)),
    )
    tx.signal(topics.tasks_of(run.name))


def _invite(tx: Transaction, round: Round, chosen: list[str]) -> None:
    if chosen:
        rows = [{"run_id": round.run_id, "round": round.number, "site": site} for site in chosen]
        tx.execute(insert(Invitation), rows)
        round.invited += len(chosen)
