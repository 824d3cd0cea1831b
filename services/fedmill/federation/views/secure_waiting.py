"""The sentence on what a secure round waits for, once its offers have closed."""

from collections.abc import Callable, Iterator
from datetime import datetime

from sqlalchemy import select

from fedmill.federation.names import listing
from fedmill.federation.rounds import phases
from fedmill.federation.rounds.phases import Phase
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Offer, Round, Run, Task


def clauses(tx: Transaction, run: Run, round: Round, span: Callable[[datetime], str]) -> Iterator[str]:
    standing, needed = phases.standing(tx, run, round), phases.needed(round)
    within_reach = standing.sent + len(standing.awaited)
    yield (
        f"Round {round.number} is {'overdue ' if round.overdue else ''}in its {round.phase} phase with "
        f"{standing.sent} of {within_reach + len(standing.gone)} sites"
    )
    if standing.awaited:
        yield f"it waits for {listing(standing.awaited)}"
    refusals = select(Offer.site, Task.rejection).join(Task, Task.id == Offer.task_id)
    refusals = refusals.where(phases.of_round(round), Offer.site.in_(standing.awaited))
    for site, rejection in tx.execute(
        refusals.where(Task.rejection.is_not(None)).order_by(Offer.site).limit(3)
    ):
        yield f"{site} was refused ({(rejection or {}).get('code')})"
    if standing.gone:
        yield f"{listing(standing.gone)} {'has' if len(standing.gone) == 1 else 'have'} withdrawn"

    assert round.threshold is not None
    if within_reach < round.threshold:
        yield f"it cannot reach its threshold of {round.threshold}, so abandon it"
    elif standing.sent >= needed and round.grace_at:
        yield f"it goes on within {span(round.grace_at)}"
    elif round.overdue and standing.sent >= round.threshold:
        yield f"it needs {needed}, so close it by hand or abandon it if they are gone"
    elif round.overdue:
        yield f"it needs {needed}, so abandon it if they are gone"
    elif needed < within_reach or Phase(str(round.phase)).closes_at_threshold:
        yield f"it needs at least {needed}"
