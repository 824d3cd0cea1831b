"""The upload phase of a secure round: who may upload, what a masked file must hold, and signs of its transfer."""

from dataclasses import dataclass

from fedmill.federation.lookup import layout_of, spec_of
from fedmill.federation.rounds import phases
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.spec import Spec
from fedmill.federation.states import RoundState
from fedmill.federation.tasks.secure_answers import Party
from fedmill.federation.uploads.admission import Figures
from fedmill.federation.uploads.header_limits import HeaderLimit
from fedmill.federation.uploads.scan import Bounds
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, Task, Update
from fedmill_client.errors import Conflict, Invalid
from fedmill_client.wire.header import PREFIX_BYTES, Header, Layout
from fedmill_client.wire.secure.encoding import Encoding

SPARE_SIGNS, BYTES_A_SIGN = 100, 1 << 16
"""A site that sends less than this between signs soon has none left, so a trickle cannot hold a phase for ever."""


@dataclass(frozen=True)
class MaskedAdmission:
    """Admits one masked upload. Its values look random, so there is nothing in them to check."""

    spec: Spec
    layout: Layout
    encoding: Encoding
    sharers: list[str]
    figures: Figures
    """Those that came with the offer."""

    @classmethod
    def of(cls, tx: Transaction, run: Run, task: Task) -> "MaskedAdmission":
        party = Party.of(tx, run, task)
        figures = Figures(**party.require_turn(Phase.UPLOAD).figures or {})
        sharers = phases.sites_past(tx, party.round, Phase.SHARE)
        return cls(spec_of(run), layout_of(run), phases.encoding(tx, run, party.round), sharers, figures)

    @property
    def size(self) -> int:
        """Of its data."""
        return sum(slot.count * slot.scale.ring.width for slot in self.encoding.slots.values())

    @property
    def limit(self) -> int:
        return PREFIX_BYTES + HeaderLimit.of_update(self.layout).size + self.size

    def __call__(self, header: Header) -> Bounds:
        self.encoding.check(header, self.sharers)
        return {}


def check_terms(run: Run, masked: bool, share: bool) -> None:
    if spec_of(run).secure is None:
        if masked:
            raise Conflict(f"run {run.name!r} is not secure, so it takes no masked update")
    elif not masked:
        raise Conflict(
            f"run {run.name!r} is secure, so it takes no update in the clear; upgrade the site's fedmill, "
            "whose task.submit masks it"
        )
    elif share:
        raise Invalid("share: a site's own model cannot be shared in a secure run, which hides its update")


def earlier_upload(tx: Transaction, run: Run, task: Task, examples: int | None) -> Update | None:
    """The upload that the site has made, or None if it may make one now. Raises if neither is so."""
    party = Party.of(tx, run, task)
    if party.has_sent(Phase.UPLOAD):
        return tx.get_one(Update, task.id)
    offer = party.require_turn(Phase.UPLOAD)
    if examples not in (None, offer.examples):
        raise Invalid(f"examples: the site offered {offer.examples}, so it cannot be {examples}")
    return None


def note_transfer(tx: Transaction, run: Run, task: Task, size: int) -> None:
    """An upload of that size is moving, so the phase waits anew."""
    party = Party.of(tx, run, task)
    round, offer = party.round, party.offer
    is_awaited = offer is not None and offer.phase == Phase.SHARE and not offer.withdrawn
    is_open = round.state == RoundState.OPEN and round.phase == Phase.UPLOAD
    if offer and is_awaited and is_open and offer.transfer_signs < SPARE_SIGNS + size // BYTES_A_SIGN:
        offer.transfer_signs += 1
        phases.start_wait(run, round)
