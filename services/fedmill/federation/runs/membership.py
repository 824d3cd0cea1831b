"""Takes sites out of a run and back in: they decline it, lose their token, or leave its spec or its project."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import select, update

from fedmill.federation import events, lookup, topics
from fedmill.federation.access import sites, tokens
from fedmill.federation.closing import close_tasks
from fedmill.federation.models import evaluations
from fedmill.federation.rounds import sampling
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import lifecycle
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Evaluation, Evaluator, Run, Task, Token, now

EVENTS_A_DAY = 20
MOST_NAMED = 100


def decline(
    tx: Transaction, run: Run, site: str, reason: str, shard_bytes: int, *, budget_spent: bool = False
) -> None:
    row = lookup.decline_of(tx, run, site)
    if row and (row.reason, row.budget_spent) == (reason, budget_spent):
        return
    if row is None:
        tx.add(row := Decline(run_id=run.id, site=site))
        run.declines += 1
    row.reason, row.budget_spent, row.at = reason, budget_spent, now()
    _record(tx, run, "site.declined", site=site, reason=reason)
    held = update(Task).where(Task.run_id == run.id, Task.site == site, Task.ended_at.is_(None))
    tx.execute(held.values(failure={"as": "declined", "reason": reason, "field": None}))
    _take_out(tx, run, [site], shard_bytes)


def rejoin(tx: Transaction, run: Run, site: str) -> None:
    """Withdraws the site's decline, if it has one."""
    if row := lookup.decline_of(tx, run, site):
        tx.delete(row)
        run.declines -= 1
        _record(tx, run, "site.rejoined", site=site)
        tx.signal(topics.RUNS)


@contextmanager
def following(tx: Transaction, runs: Sequence[Run], shard_bytes: int) -> Iterator[None]:
    """Brings these locked runs into line with the change that the block makes to their own or their project's sites."""
    before = [lookup.members_of(run) for run in runs]
    yield
    tx.flush()
    tx.signal(topics.RUNS)
    for run, had in zip(runs, before, strict=True):
        tx.expire(run, ["project_sites"])
        run.revision = uuid.uuid4().hex
        if (members := lookup.members_of(run)) is None:
            continue
        if members != had and (out := sorted(set(sites.enrolled(tx) if had is None else had) - members)):
            if not run.ended_at:
                events.record(tx, run, "sites.removed", count=len(out), names=out[:MOST_NAMED])
            _take_out(tx, run, out, shard_bytes)


def revoke(tx: Transaction, name: str, shard_bytes: int) -> Token:
    """Revokes a token. If it was its site's last, no run waits for that site any longer."""
    if (site := tokens.site_of(tx, name)) is None:
        return tokens.revoke(tx, name)
    # A finished run can still be scored, and can be extended.
    may_wait = (
        Run.ended_at.is_(None)
        | Run.id.in_(select(Evaluator.run_id).where(Evaluator.site == site))
        | Run.id.in_(select(Evaluation.run_id).where(Evaluation.closed_at.is_(None)))
    )
    # A site's request locks its run before its token, so this must too.
    locked = select(Run).where(may_wait).order_by(Run.id).with_for_update(key_share=True)
    its_runs = [run for run in tx.scalars(locked).all() if lookup.admits(run, site)]
    token = tokens.revoke(tx, name)
    for run in its_runs if site in sites.revoked(tx) else ():
        _take_out(tx, run, [site], shard_bytes)
    return token


def _take_out(tx: Transaction, run: Run, out: Collection[str], shard_bytes: int) -> None:
    """Updates and reports that were accepted still count. Nothing waits for more."""
    close_tasks(tx, run, Task.site.in_(out))
    evaluations.unregister(tx, run, out)
    for round in lookup.live_rounds(tx, run):
        if round.state == RoundState.OPEN:
            protocol_of(run).on_left(tx, run, round, out)
            sampling.replace(tx, run, round, out)
            protocol_of(run).review(tx, run, round)
    lifecycle.after_round(tx, run, shard_bytes)
    tx.signal(topics.tasks_of(run.name))


def _record(tx: Transaction, run: Run, kind: str, **detail: str) -> None:
    if (left_out := events.ration(tx, "decline", EVENTS_A_DAY, run)) is not None:
        events.record(tx, run, kind, **detail, **left_out)
