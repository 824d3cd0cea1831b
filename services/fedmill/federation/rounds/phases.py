"""The phases of a secure round, and how far its sites have come in them."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache
from operator import itemgetter

from sqlalchemy import ColumnElement, bindparam, select

from fedmill.federation import topics
from fedmill.federation.lookup import layout_of, spec_of
from fedmill.federation.rounds import absence, clock
from fedmill.federation.spec.secure import Secure
from fedmill.federation.states import TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Offer, Round, Run
from fedmill_client.wire.secure import messages
from fedmill_client.wire.secure.encoding import Encoding
from fedmill_client.wire.secure.terms import Terms

_COMPUTING_KEYS = {"secure", "aggregator", "filters", "privacy", "frozen", "buffers", "auxiliary"}
_PROGRESS = select(Offer.site, Offer.phase, Offer.withdrawn).where(
    Offer.run_id == bindparam("run_id"), Offer.round == bindparam("round")
)


class Phase(StrEnum):
    OFFER = "offer"
    SHARE = "share"
    UPLOAD = "upload"
    CONFIRM = "confirm"
    REVEAL = "reveal"

    @property
    def onward(self) -> list["Phase"]:
        """This phase and those after it."""
        return list(Phase)[list(Phase).index(self) :]

    @property
    def entry(self) -> "Phase":
        """The phase whose message admits a site to this one. A late confirmation bars no site from revealing."""
        return {Phase.OFFER: Phase.OFFER, Phase.SHARE: Phase.OFFER, Phase.UPLOAD: Phase.SHARE}.get(
            self, Phase.UPLOAD
        )

    @property
    def closes_at_threshold(self) -> bool:
        """Who is in the sum is settled by now, so more answers would add nothing."""
        return self.entry is Phase.UPLOAD


@dataclass(frozen=True)
class Standing:
    """The sites that are in a round's present phase, after the offers."""

    sent: int
    awaited: list[str]
    gone: list[str]
    """They have withdrawn from the round, or are out of the run."""


def settings_of(run: Run) -> Secure:
    secure = spec_of(run).secure
    assert secure is not None, "the run must be secure"
    return secure


def of_round(round: Round) -> ColumnElement[bool]:
    return (Offer.run_id == round.run_id) & (Offer.round == round.number)


def past(round: Round, phase: Phase) -> ColumnElement[bool]:
    """True of the round's offers whose sites have come as far as to send this phase's message."""
    return of_round(round) & Offer.phase.in_(phase.onward)


def sites_past(tx: Transaction, round: Round, phase: Phase) -> list[str]:
    return sorted(site for site, _, _ in _progress(tx, round, phase))


def wake_sites(tx: Transaction, round: Round) -> None:
    for site in sites_past(tx, round, Phase.OFFER):
        tx.signal(topics.phases_of(site))


def offer_messages(tx: Transaction, round: Round) -> list[Json]:
    stored = tx.scalars(select(Offer.message).where(of_round(round)))
    return sorted(filter(None, stored), key=itemgetter("site"))


@lru_cache(maxsize=32)
def _parsed(secure_id: str) -> list[messages.Offers]:
    """The id is random, and a list of offers never changes once it has closed."""
    return []


def offers(tx: Transaction, round: Round) -> messages.Offers:
    assert round.threshold is not None, "the offers must have closed"
    if not (known := _parsed(round.secure_id)):
        known.append(messages.Offers(map(messages.Offer.parse, offer_messages(tx, round))))
    return known[0]


def terms_of(run: Run) -> Terms:
    spec = spec_of(run)
    kind = TaskKind.ANALYSE if spec.analysis else TaskKind.TRAIN
    return Terms.of(spec.model_dump(mode="json", include=_COMPUTING_KEYS), kind)


def encoding(tx: Transaction, run: Run, round: Round) -> Encoding:
    terms = terms_of(run)
    return Encoding(terms, terms.layout(layout_of(run)), offers(tx, round))


def standing(tx: Transaction, run: Run, round: Round) -> Standing:
    phase = Phase(str(round.phase))
    rows = _progress(tx, round, phase.entry)
    silent = {site: withdrawn for site, last, withdrawn in rows if last != phase}
    absent = absence.among(tx, run, silent) if silent else ()
    gone = {site for site, withdrawn in silent.items() if withdrawn or site in absent}
    return Standing(len(rows) - len(silent), sorted(silent.keys() - gone), sorted(gone))


def needed(round: Round) -> int:
    """How many messages let the present phase close without the others."""
    if round.threshold is None:
        return round.min_updates
    if Phase(str(round.phase)).closes_at_threshold:
        return round.threshold
    return max(round.threshold, round.min_updates)


def start_wait(run: Run, round: Round) -> None:
    """After the offers, ``grace_at`` is when the present phase stops waiting."""
    round.overdue, round.grace_at = False, clock.time_of(run) + timedelta(seconds=settings_of(run).wait)


def _progress(tx: Transaction, round: Round, since: Phase) -> list[tuple[str, str, bool]]:
    """Each site that has come so far, the last phase in which it answered, and whether it has withdrawn."""
    rows, wanted = tx.execute(_PROGRESS, {"run_id": round.run_id, "round": round.number}), since.onward
    return [(row.site, row.phase, row.withdrawn) for row in rows if row.phase in wanted]
