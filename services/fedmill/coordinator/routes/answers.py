"""Updates and reports."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from fedmill.coordinator import bodies, guard, joining
from fedmill.coordinator.call import Call, ThisCall
from fedmill.coordinator.declarations import Meter, charge_unread
from fedmill.coordinator.guard import GuardedRoute, allow
from fedmill.coordinator.joining import Join, Transact
from fedmill.coordinator.parameters import FILE_BODY, Body, JoinWait, PartCount, Sha256, TaskId
from fedmill.coordinator.routes.parts import add_routes
from fedmill.coordinator.transfer_signs import TransferSigns
from fedmill.federation.access.authorization import Action
from fedmill.federation.lookup import layout_of, spec_of
from fedmill.federation.privacy.declarations import require_budget
from fedmill.federation.tasks import answers
from fedmill.federation.tasks.answers import UpdateTerms
from fedmill.federation.tasks.masked_uploads import MaskedAdmission
from fedmill.federation.uploads import admission, parts
from fedmill.federation.uploads.admission import MAX_EXAMPLES, UpdateAdmission
from fedmill.federation.uploads.header_limits import HeaderLimit
from fedmill.federation.uploads.scan import Scan
from fedmill.federation.views.tasks import Receipt
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, Task, Update
from fedmill_client import errors

_THE_SITES_DOING = (
    errors.Invalid,
    errors.Conflict,
    errors.TooLarge,
    errors.Interrupted,
    errors.DigestMismatch,
)
Admission = UpdateAdmission | MaskedAdmission
_AGAIN = {200: {"model": Receipt, "description": "The task has this very answer already."}}


class AnswerRoute(GuardedRoute):
    """Counts each refusal against the task, whichever check made it."""

    async def refused(self, call: Call, error: errors.FedmillError) -> None:
        if call.request.method != "GET" and isinstance(error, _THE_SITES_DOING):
            with suppress(errors.NotFound, errors.Unauthenticated):
                await charge_unread(call, call.request.path_params["id"], error)
        # An upload in parts is judged once, when they are joined.
        is_answer = call.request.method != "GET" and "number" not in call.request.path_params
        if is_answer and isinstance(error, _THE_SITES_DOING):
            with suppress(errors.NotFound, errors.Unauthenticated):
                uid = call.request.path_params["id"]
                await call.write_task(uid, lambda tx, run, task: answers.note_rejection(tx, run, task, error))


router = guard.router("Tasks", AnswerRoute)


class ReportRequest(Body):
    examples: Annotated[int, Field(ge=1, le=MAX_EXAMPLES, strict=True, examples=[412])]
    metrics: Annotated[dict[str, Any], Field(examples=[{"accuracy": 0.92}])] = Field(default={})
    """Finite numbers, or null."""
    extras: Annotated[dict[str, Any], Field(examples=[{"confusion": [[200, 12], [21, 179]]}])] = Field(
        default={}
    )
    """Typed values, kept for the operator."""


Examples = Annotated[
    int, Query(ge=1, le=MAX_EXAMPLES, description="How many it trained on.", examples=[1280])
]
Delta = Annotated[bool, Query(description="The tensors are differences from the task's model.")]
Share = Annotated[bool, Query(description="Other sites may score this local model at the end.")]
Masked = Annotated[bool, Query(description="It is the masked upload of a secure round.")]


@router.put(
    "/tasks/{id}/update",
    status_code=201,
    response_model=Receipt,
    **allow(Action.TAKE_PART, responses=_AGAIN, requestBody=FILE_BODY),
)
@guard.express
async def upload_update(
    call: ThisCall,
    id: TaskId,
    examples: Examples,
    delta: Delta = False,
    share: Share = False,
    masked: Masked = False,
    sha256: Sha256 = None,
) -> Response:
    """Answers a train task. 201 means that the update is durable and will count; after a 422 the task stays open.

    `metrics`, `extras` and `dp_steps` travel in the file's metadata, each as JSON.
    """
    terms = UpdateTerms(examples, delta, share, masked)
    check, earlier = await call.read_task(id, lambda tx, run, task: _begin(call, tx, run, task, terms))
    if earlier is None:
        return await _receive(call, id, terms, check, sha256)
    digest = hashlib.sha256()
    # It may be masked, or an analysis may have gone on to a step whose answers are smaller.
    limit = max(check.limit, earlier.size)
    async with Meter(call, id, check.spec, check.layout) as meter:
        await bodies.consume(call, limit, meter.before(digest.update))
    return _receipt(id, answers.confirm_same(earlier, terms, digest.hexdigest()), is_new=False)


async def _parts_of_update(call: ThisCall, id: TaskId) -> Transact:
    def target(tx: Transaction, run: Run, task: Task) -> parts.Target:
        if answers.earlier_update(tx, run, task):
            raise errors.AlreadyAnswered("the task has its update already")
        limit = (
            _masked(call, tx, run, task).limit
            if spec_of(run).secure
            else admission.update_limit(layout_of(run))
        )
        return parts.Target(run.id, id, limit)

    return lambda work, writes: (call.write_task if writes else call.read_task)(
        id, lambda tx, run, task: work(tx, target(tx, run, task))
    )


add_routes(router, "/tasks/{id}/update", "update", Action.TAKE_PART, _parts_of_update)


@router.post(
    "/tasks/{id}/update/parts",
    status_code=201,
    response_model=Receipt,
    **allow(Action.TAKE_PART, responses=_AGAIN | joining.RESPONSES),
)
async def join_update_parts(
    call: ThisCall,
    id: TaskId,
    examples: Examples,
    count: PartCount,
    delta: Delta = False,
    share: Share = False,
    masked: Masked = False,
    sha256: Sha256 = None,
    wait: JoinWait = None,
) -> Response:
    """Joins the parts, and goes on as if the whole file had been uploaded. With `sha256` it can be repeated."""
    terms = UpdateTerms(examples, delta, share, masked)

    async def earlier() -> Response | None:
        update = await call.read_task(id, lambda tx, run, task: answers.earlier_update(tx, run, task, terms))
        if update is None:
            return None
        return _receipt(id, answers.confirm_same(update, terms, (sha256 or "").lower()), is_new=False)

    async def receive(chunks: Iterator[bytes]) -> Response:
        check, _ = await call.read_task(id, lambda tx, run, task: _begin(call, tx, run, task, terms))
        return await _receive(call, id, terms, check, sha256, chunks)

    return await Join(
        call, await _parts_of_update(call, id), count, (terms, sha256), receive, earlier
    ).outcome(wait)


@router.put("/tasks/{id}/report", status_code=201, **allow(Action.TAKE_PART, responses=_AGAIN))
async def send_report(call: ThisCall, id: TaskId, body: ReportRequest, response: Response) -> Receipt:
    """Answers an evaluate task."""
    figures = await call.transfers.parsers.run(lambda: admission.well_formed(body.metrics, body.extras))
    is_new = await call.write_task(
        id, lambda tx, run, task: answers.accept_report(tx, run, task, body.examples, figures)
    )
    response.status_code = 201 if is_new else 200
    return Receipt(task=id)


def _begin(
    call: Call, tx: Transaction, run: Run, task: Task, terms: UpdateTerms
) -> tuple[Admission, Update | None]:
    earlier = answers.earlier_update(tx, run, task, terms)
    if terms.masked and earlier is None:
        return _masked(call, tx, run, task), None
    return UpdateAdmission(spec_of(run), layout_of(run), terms.delta), earlier


def _masked(call: Call, tx: Transaction, run: Run, task: Task) -> MaskedAdmission:
    """From here on, the call also tells the round that the upload is moving."""
    check = MaskedAdmission.of(tx, run, task)
    call.on_bytes = TransferSigns(call, task.uid, check.size, run, tx.get_one(Round, (run.id, task.round)))
    return check


async def _receive(
    call: Call,
    uid: str,
    terms: UpdateTerms,
    check: Admission,
    sha256: str | None,
    stored: Iterator[bytes] | None = None,
) -> Response:
    shard_bytes = call.request.app.settings.shard_bytes
    scan = Scan(check, HeaderLimit.of_update(check.layout), call.share.pay_for_values)
    async with Meter(call, uid, check.spec, check.layout) as meter:
        file = await bodies.receive(call, stored, check.limit, meter.before(scan.feed), scan, sha256)

    def accept(tx: Transaction, run: Run, task: Task) -> Response:
        require_budget(tx, run, task.site)
        update, is_new = answers.accept_update(tx, run, task, terms, file, check.figures, shard_bytes)
        if stored is not None:
            parts.drop(tx, run.id, uid)
        return _receipt(uid, update, is_new)

    return await call.commit(file.blob, call.write_task(uid, accept))


def _receipt(uid: str, update: Update, is_new: bool) -> Response:
    receipt = Receipt(task=uid, round=update.round, sha256=update.sha256)
    return Response(receipt.model_dump_json(), 201 if is_new else 200, media_type="application/json")
