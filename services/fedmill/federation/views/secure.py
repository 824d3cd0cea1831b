"""A secure round as its sites see it, phase by phase, and as an operator does."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import LargeBinary, func, select

from fedmill.federation.rounds import phases
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.states import RoundState, TaskState
from fedmill.federation.tasks.secure_answers import Party
from fedmill.federation.views.base import SiteName, View
from fedmill.storage import tables
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Offer
from fedmill_client.wire.secure.crypto import BOX_BYTES

BySite = Annotated[dict[str, str], Field(examples=[{"oslo": "9f2b5c0e…"}])]


class Offers(View):
    offers: Annotated[list[dict[str, Any]], Field(examples=[[{"site": "oslo", "examples": 1280}]])]
    """As the sites signed them, in order of name."""


class Boxes(View):
    boxes: BySite
    """By sender. The senders and this site are the sharers."""


class Uploads(View):
    uploads: list[SiteName]


class Confirmations(View):
    confirmations: BySite
    """Signatures on the list of uploads."""


class Outcome(View):
    accepted: bool
    """Whether the site's upload is in the sum of a completed round."""
    round: int
    reason: Annotated[str | None, Field(examples=[None])]


class SecureRound(View):
    phase: Phase
    """The phase that it is in, or the last that it reached."""
    offered: int
    threshold: int | None
    """The fewest sites that can open the sum. Null until the offers have closed."""
    sent: int | None = None
    needed: int | None = None
    """While the round is open: the sites that have sent this phase's message, and how many must."""
    awaited: list[SiteName] = Field(default=[])
    """After the offers, the sites whose message the phase waits for."""
    gone: list[SiteName] = Field(default=[])
    """Those that it does not wait for: they have withdrawn, declined the run or left its project."""
    waits_until: datetime | None = None


def offers(party: Party) -> Offers | None:
    """Like the next three, None while the phase is open."""
    if not _is_ready(party, Phase.OFFER):
        return None
    return Offers(offers=phases.offers(party.tx, party.round).to_json())


def boxes(party: Party) -> Boxes | None:
    if not _is_ready(party, Phase.SHARE):
        return None
    site = party.task.site
    start = phases.offers(party.tx, party.round).sites.index(site) * BOX_BYTES + 1
    own = select(Offer.site, func.substr(Offer.boxes, start, BOX_BYTES, type_=LargeBinary))
    rows = party.tx.execute(own.where(phases.past(party.round, Phase.SHARE), Offer.site != site))
    return Boxes(boxes={sender: box.hex() for sender, box in rows})


def uploads(party: Party) -> Uploads | None:
    if not _is_ready(party, Phase.UPLOAD):
        return None
    return Uploads(uploads=phases.sites_past(party.tx, party.round, Phase.UPLOAD))


def confirmations(party: Party) -> Confirmations | None:
    if not _is_ready(party, Phase.CONFIRM):
        return None
    signed = select(Offer.site, Offer.confirmation).where(
        phases.of_round(party.round), Offer.confirmation.is_not(None)
    )
    return Confirmations(confirmations={row.site: row.confirmation for row in party.tx.execute(signed)})


def outcome(party: Party) -> Outcome | None:
    """None until it is known."""
    if party.task.state == TaskState.OPEN:
        party.require_in()
    reason = party.why_out()
    if reason is None and party.round.ended_at is None:
        return None
    return Outcome(accepted=reason is None, round=party.round.number, reason=reason)


def show(tx: Transaction, run: tables.Run, round: tables.Round) -> SecureRound | None:
    if round.phase is None:
        return None
    view = SecureRound(phase=Phase(round.phase), offered=round.offered, threshold=round.threshold)
    if round.state == RoundState.OPEN:
        view.sent, view.needed = round.offered, phases.needed(round)
        if round.phase != Phase.OFFER:
            standing = phases.standing(tx, run, round)
            view.sent, view.awaited, view.gone = standing.sent, standing.awaited, standing.gone
            view.waits_until = round.grace_at
    return view


def _is_ready(party: Party, phase: Phase) -> bool:
    party.require_in()
    return party.has_closed(phase)
