"""What sites send in a secure round. Each message is checked, stored once, and may move the round on."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select

from fedmill.federation import events
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import listing
from fedmill.federation.privacy import declarations
from fedmill.federation.rounds import clock, phases
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import lifecycle
from fedmill.federation.states import RoundState, TaskKind, TaskState
from fedmill.federation.tasks import assignment
from fedmill.federation.uploads.admission import MAX_EXAMPLES, Figures, check_contract
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Offer, Round, Run, Task, now
from fedmill_client.errors import AlreadyAnswered, Conflict, Invalid, TooLate
from fedmill_client.wire.secure import crypto, messages

_ROUND_AND_OFFER = (
    select(Round, Offer)
    .outerjoin(Offer, Offer.task_id == bindparam("task_id"))
    .where(Round.run_id == bindparam("run_id"), Round.number == bindparam("round"))
)


@dataclass(frozen=True)
class Party:
    """A site's task in a secure round, with its offer if it has made one."""

    tx: Transaction
    run: Run
    round: Round
    task: Task
    offer: Offer | None

    @classmethod
    def of(cls, tx: Transaction, run: Run, task: Task) -> "Party":
        if spec_of(run).secure is None:
            raise Conflict(f"run {run.name!r} is not secure, so its rounds have no phases")
        if task.kind == TaskKind.EVALUATE:
            raise Conflict("the task's kind is evaluate, so its answer is a report (task.report)")
        key = {"task_id": task.id, "run_id": run.id, "round": task.round}
        round, offer = tx.execute(_ROUND_AND_OFFER, key).one()
        return cls(tx, run, round, task, offer)

    def has_sent(self, phase: Phase) -> bool:
        return self.offer is not None and self.offer.phase in phase.onward

    def has_closed(self, phase: Phase) -> bool:
        return self.round.state != RoundState.OPEN or self.round.phase in phase.onward[1:]

    def why_out(self) -> str | None:
        """Why the site's update will not be in the round's sum, if that is known."""
        number = self.round.number
        if self.round.state == RoundState.FAILED:
            return f"round {number} failed: {self.round.reason}"
        if self.offer and self.offer.withdrawn and not self.has_sent(Phase.UPLOAD):
            return f"the site has withdrawn from round {number}"
        if self.task.state == TaskState.CLOSED:
            missed = Phase(self.offer.phase).onward[1] if self.offer else Phase.OFFER
            return f"round {number} went on without this site in its {missed} phase"
        return None

    def require_open(self) -> None:
        if reason := self.why_out():
            raise TooLate(reason)

    def require_in(self) -> Offer:
        """The site's offer. Raises unless the round is open and the site is still in it."""
        self.require_open()
        if self.offer is None:
            raise Conflict("the task has no offer yet; a secure round begins with PUT …/secure/offer")
        if self.round.state != RoundState.OPEN:
            raise TooLate(f"round {self.round.number} has all the messages that it needs")
        return self.offer

    def require_turn(self, phase: Phase) -> Offer:
        offer = self.require_in()
        if self.has_closed(phase):
            raise TooLate(f"the {phase} phase of round {self.round.number} has closed")
        if self.round.phase != phase:
            raise Conflict(f"round {self.round.number} is in its {self.round.phase} phase, before {phase}")
        return offer

    def is_repeat(self, phase: Phase, digest: str) -> bool:
        earlier = self.offer and self.offer.digests.get(phase)
        if earlier and earlier != digest:
            raise AlreadyAnswered(f"the task has a different message in the {phase} phase already")
        return bool(earlier)


def digest_of(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def checked_offer(document: Any, site: str, context: str) -> messages.Offer:
    """Refuses what would make every other site withdraw. It checks a signature, so hold no lock."""
    offer = messages.Offer.parse(document)
    if offer.site != site:
        raise Invalid(f"offer.site: this token is that of {site!r}")
    if not offer.is_signed():
        raise Invalid("offer.signature: it is not that of the offer by its identity")
    if len(set(offer.keys)) < len(offer.keys) or not offer.has_usable_keys():
        raise Invalid("offer: box_key and mask_key must be two fresh X25519 public keys")
    if offer.examples > MAX_EXAMPLES:
        raise Invalid(f"offer.examples: must be at most {MAX_EXAMPLES}")
    if offer.context != context:
        raise Invalid("offer.context: it is not the digest of this round's task, model and spec")
    return offer


def accept_offer(
    party: Party, offer: messages.Offer, figures: Figures, digest: str, shard_bytes: int
) -> None:
    """The offer answers the task, so the site is free for other work while the phases go on."""
    tx, run, round, task = party.tx, party.run, party.round, party.task
    if party.is_repeat(Phase.OFFER, digest):
        return
    party.require_open()
    declarations.require_ahead(tx, run, task)
    check_contract(spec_of(run), "update", figures)
    for other in phases.offer_messages(tx, round):
        if {other["identity"], other["box_key"], other["mask_key"]} & set(offer.keys):
            raise Invalid(
                f"offer: {other['site']!r} has offered the same identity or key; each site needs a state "
                "directory of its own"
            )
    tx.add(
        Offer(
            task_id=task.id,
            run_id=run.id,
            round=round.number,
            site=task.site,
            examples=offer.examples,
            phase=Phase.OFFER,
            digests={Phase.OFFER: digest},
            message=offer.to_json(),
            figures=figures._asdict(),
        )
    )
    task.failure = task.failed_at = task.rejection = None
    assignment.close(task, TaskState.ANSWERED)
    round.offered += 1
    events.record(tx, run, "offer.accepted", round=round.number, site=task.site)
    clock.start_deadline(run, round)
    _move_on(party, shard_bytes)


def accept_boxes(party: Party, boxes: Mapping[str, str], shard_bytes: int) -> None:
    if party.is_repeat(Phase.SHARE, digest := digest_of(boxes)):
        return
    offer = party.require_turn(Phase.SHARE)
    sites = phases.sites_past(party.tx, party.round, Phase.OFFER)
    _require_exactly("boxes", boxes, [site for site in sites if site != offer.site])
    own = bytes(crypto.BOX_BYTES)
    offer.boxes = b"".join(own if site == offer.site else bytes.fromhex(boxes[site]) for site in sites)
    _sent(party, offer, Phase.SHARE, digest, shard_bytes)


def accept_confirmation(party: Party, signature: str, shard_bytes: int) -> None:
    """A bad signature among the first t would keep every site from revealing, so it is refused."""
    if party.is_repeat(Phase.CONFIRM, digest := digest_of(signature)):
        return
    offer = party.require_turn(Phase.CONFIRM)
    uploads = phases.sites_past(party.tx, party.round, Phase.UPLOAD)
    if not phases.offers(party.tx, party.round).is_confirmed(offer.site, uploads, signature):
        raise Invalid("signature: it is not this site's on the round's list of uploads")
    offer.confirmation = signature
    _sent(party, offer, Phase.CONFIRM, digest, shard_bytes)


def accept_shares(party: Party, shares: Json, shard_bytes: int) -> None:
    if party.is_repeat(Phase.REVEAL, digest := digest_of(shares)):
        return
    offer = party.require_turn(Phase.REVEAL)
    rows = party.tx.execute(
        select(Offer.site, Offer.phase).where(phases.past(party.round, Phase.SHARE))
    ).all()
    _require_exactly("seeds", shares["seeds"], [row.site for row in rows if row.phase != Phase.SHARE])
    _require_exactly("mask_keys", shares["mask_keys"], [row.site for row in rows if row.phase == Phase.SHARE])
    offer.shares = shares
    _sent(party, offer, Phase.REVEAL, digest, shard_bytes)


def accept_withdrawal(party: Party, reason: str, shard_bytes: int) -> None:
    """The site will send nothing more. An upload that it has made stays in the sum."""
    if (offer := party.offer) is None:
        raise Conflict("the task has no offer to withdraw; say why it cannot be done with PUT …/failure")
    if offer.withdrawn:
        return
    task, failure = party.task, {"reason": reason, "field": None}
    offer.withdrawn = True
    if not party.has_sent(Phase.UPLOAD):
        task.state = TaskState.CLOSED
    task.failure, task.failed_at, task.failures = failure, now(), task.failures + 1
    events.record(party.tx, party.run, "offer.withdrawn", round=offer.round, site=offer.site, reason=reason)
    if party.round.state == RoundState.OPEN:
        protocol_of(party.run).on_left(party.tx, party.run, party.round, [offer.site])
        _move_on(party, shard_bytes)


def _require_exactly(key: str, given: Collection[str], wanted: Collection[str]) -> None:
    if missing := sorted(set(wanted).difference(given)):
        raise Invalid(f"{key}: there is none for {listing(missing)}")
    if extra := sorted(set(given).difference(wanted)):
        raise Invalid(f"{key}: there must be none for {listing(extra)}")


def _sent(party: Party, offer: Offer, phase: Phase, digest: str, shard_bytes: int) -> None:
    offer.phase, offer.digests = phase, offer.digests | {phase: digest}
    party.task.rejection = None
    _move_on(party, shard_bytes)


def _move_on(party: Party, shard_bytes: int) -> None:
    protocol_of(party.run).review(party.tx, party.run, party.round)
    if party.round.closed_at:
        lifecycle.after_round(party.tx, party.run, shard_bytes)
