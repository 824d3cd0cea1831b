"""The phases of a secure round. Its masked upload goes to the routes for updates."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Response
from pydantic import Field, StringConstraints

from fedmill.coordinator import guard
from fedmill.coordinator.call import Call, TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, TaskId
from fedmill.coordinator.routes.answers import AnswerRoute
from fedmill.coordinator.waiting import MAX_WAIT_SECONDS, Waiting
from fedmill.federation import topics
from fedmill.federation.access.authorization import Action
from fedmill.federation.lookup import layout_of
from fedmill.federation.names import Name
from fedmill.federation.rounds import phases
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.tasks import secure_answers
from fedmill.federation.tasks.secure_answers import Party, digest_of
from fedmill.federation.uploads import admission
from fedmill.federation.views import secure as views
from fedmill.federation.views import tasks as task_views
from fedmill.storage.tables import Json
from fedmill_client.errors import FedmillError, TooLate
from fedmill_client.wire.header import Layout
from fedmill_client.wire.secure import crypto, messages, shamir

T = TypeVar("T")
_PUT = {"status_code": 204, **allow(Action.TAKE_PART)}
_GET = allow(Action.TAKE_PART, responses={204: {"description": "Not yet."}})


class PhaseRoute(AnswerRoute):
    async def refused(self, call: Call, error: FedmillError) -> None:
        """All but the first t confirmations and shares come late as a matter of course."""
        if not (isinstance(error, TooLate) and self.name in ("send_confirmation", "reveal_shares")):
            await super().refused(call, error)


router = guard.router("Secure rounds", PhaseRoute)


def _hex(size: int) -> StringConstraints:
    return StringConstraints(pattern=f"^[0-9a-f]{{{2 * size}}}$")


_FOR_EACH_SITE = Field(max_length=messages.MAX_SITES)
Shares = Annotated[dict[Name, Annotated[str, _hex(shamir.SHARE_BYTES)]], _FOR_EACH_SITE]


class OfferRequest(Body):
    offer: dict[str, Any]
    """`site`, `identity`, `box_key`, `mask_key`, `seed_hash`, `examples`, `exponents`, `context`, `signature`."""
    metrics: dict[str, Any] = Field(default={})
    extras: dict[str, Any] = Field(default={})
    dp_steps: Any = None
    """Ignored: they are charged when they are declared, ahead of the offer."""


class BoxesRequest(Body):
    boxes: Annotated[dict[Name, Annotated[str, _hex(crypto.BOX_BYTES)]], _FOR_EACH_SITE]
    """One for every other offer, by recipient."""


class ConfirmationRequest(Body):
    signature: Annotated[str, _hex(crypto.SIGNATURE_BYTES)]


class SharesRequest(Body):
    seeds: Shares
    """This site's share of the seed of each site that uploaded."""
    mask_keys: Shares
    """Its share of the mask key of each site that shared but did not upload."""


class WithdrawalRequest(Body):
    reason: Annotated[str, Field(min_length=1, max_length=2000, examples=["the box from oslo does not open"])]


class Waiter:
    """Waits until a task's round has something to show its site."""

    def __init__(self, call: Call, uid: str, seconds: float) -> None:
        self._call, self._uid, self._seconds = call, uid, seconds

    async def until(self, look: Callable[[Party], T | None]) -> T | Response:
        call = self._call
        with Waiting(call, self._seconds, topics.phases_of(call.site)) as waiting:
            while (answer := await _read(call, self._uid, look)) is None:
                if not await waiting.should_look_again():
                    return Response(status_code=204)
            return answer


async def _waiter(
    call: ThisCall,
    id: TaskId,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for it.")] = 0,
) -> Waiter:
    return Waiter(call, id, wait)


TheWaiter = Annotated[Waiter, Depends(_waiter)]


@router.put("/tasks/{id}/secure/offer", **_PUT)
async def send_offer(call: ThisCall, settings: TheSettings, id: TaskId, body: OfferRequest) -> None:
    """Answers the task with a signed offer to take part in the sum. After a 422 the task stays open."""

    def setting(party: Party) -> tuple[Json, Layout] | None:
        if party.is_repeat(Phase.OFFER, digest):
            return None
        party.require_open()
        task = task_views.show(party.tx, party.run, party.task).model_dump(mode="json")
        return task, phases.terms_of(party.run).layout(layout_of(party.run))

    def check(task: Json, layout: Layout) -> tuple[messages.Offer, admission.Figures]:
        offer = secure_answers.checked_offer(body.offer, call.site, messages.context(task, layout))
        return offer, admission.well_formed(body.metrics, body.extras)

    digest = await call.transfers.parsers.run(lambda: digest_of(dict(body)))
    if found := await _read(call, id, setting):
        offer, figures = await call.transfers.parsers.run(lambda: check(*found))
        await _write(call, id, secure_answers.accept_offer, offer, figures, digest, settings.shard_bytes)


@router.get("/tasks/{id}/secure/offers", response_model=views.Offers, **_GET)
async def get_offers(waiting: TheWaiter) -> views.Offers | Response:
    """The round's offers, once that phase has closed."""
    return await waiting.until(views.offers)


@router.put("/tasks/{id}/secure/boxes", **_PUT)
async def send_boxes(call: ThisCall, settings: TheSettings, id: TaskId, body: BoxesRequest) -> None:
    """Sends every other site its encrypted shares of this site's two secrets."""
    await _write(call, id, secure_answers.accept_boxes, body.boxes, settings.shard_bytes)


@router.get("/tasks/{id}/secure/boxes", response_model=views.Boxes, **_GET)
async def get_boxes(waiting: TheWaiter) -> views.Boxes | Response:
    """The boxes for this site, once the share phase has closed. Its masked upload is due next."""
    return await waiting.until(views.boxes)


@router.get("/tasks/{id}/secure/uploads", response_model=views.Uploads, **_GET)
async def get_uploads(waiting: TheWaiter) -> views.Uploads | Response:
    """The sites whose uploads make up the sum, once that phase has closed."""
    return await waiting.until(views.uploads)


@router.put("/tasks/{id}/secure/confirmation", **_PUT)
async def send_confirmation(
    call: ThisCall, settings: TheSettings, id: TaskId, body: ConfirmationRequest
) -> None:
    """Signs the list of uploads. If this is too late, the site's upload still counts and it may still reveal."""
    await _write(call, id, secure_answers.accept_confirmation, body.signature, settings.shard_bytes)


@router.get("/tasks/{id}/secure/confirmations", response_model=views.Confirmations, **_GET)
async def get_confirmations(waiting: TheWaiter) -> views.Confirmations | Response:
    """The signatures on the list of uploads, once there are as many as the threshold."""
    return await waiting.until(views.confirmations)


@router.put("/tasks/{id}/secure/shares", **_PUT)
async def reveal_shares(call: ThisCall, settings: TheSettings, id: TaskId, body: SharesRequest) -> None:
    """Reveals the shares that open the sum. If this is too late, the site's upload still counts."""
    await _write(call, id, secure_answers.accept_shares, dict(body), settings.shard_bytes)


@router.get("/tasks/{id}/secure/outcome", response_model=views.Outcome, **_GET)
async def get_outcome(waiting: TheWaiter) -> views.Outcome | Response:
    """Whether the site's update counted, once the round has ended or has gone on without it."""
    return await waiting.until(views.outcome)


@router.put("/tasks/{id}/secure/withdrawal", **_PUT)
async def withdraw(call: ThisCall, settings: TheSettings, id: TaskId, body: WithdrawalRequest) -> None:
    """Says why the site will send nothing more in this round, which then stops waiting for it."""
    await _write(call, id, secure_answers.accept_withdrawal, body.reason, settings.shard_bytes)


async def _read(call: Call, uid: str, look: Callable[[Party], T]) -> T:
    return await call.read_task(uid, lambda tx, run, task: look(Party.of(tx, run, task)))


async def _write(call: Call, uid: str, accept: Callable[..., None], *message: object) -> None:
    await call.write_task(uid, lambda tx, run, task: accept(Party.of(tx, run, task), *message))
