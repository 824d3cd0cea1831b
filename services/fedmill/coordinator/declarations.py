"""Charges an upload's ``dp_steps`` in a transaction of its own, so that refusing the upload cannot undo it."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Self

from fedmill.coordinator import bodies
from fedmill.coordinator.call import Call
from fedmill.federation.lookup import layout_of, spec_of
from fedmill.federation.privacy import declarations
from fedmill.federation.privacy.declarations import Declaration
from fedmill.federation.runs import membership
from fedmill.federation.spec import Spec
from fedmill.federation.states import TaskKind
from fedmill.federation.uploads import admission
from fedmill.federation.uploads.header_limits import HeaderLimit
from fedmill.federation.uploads.scan import Bounds, Scan
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, Task
from fedmill_client.errors import BudgetSpent, FedmillError, TooLate
from fedmill_client.privacy.steps import History
from fedmill_client.wire.header import Header, Layout


async def charge(call: Call, uid: str, declaration: Declaration) -> None:
    if due := await call.read_task(uid, partial(declarations.foresee, declaration=declaration)):
        await call.transfers.parsers.run(due.epsilons)
    await call.write_task(uid, partial(declarations.charge, declaration=declaration))


async def charge_unread(call: Call, uid: str, error: FedmillError) -> None:
    """An upload that was refused unread, as a late one is, has left its site all the same."""
    request = call.request
    if hasattr(request.state, "is_metered") or (watched := await call.read_task(uid, _watched)) is None:
        return
    if request.url.path.endswith("/update"):
        with suppress(FedmillError):
            async with Meter(call, uid, *watched) as meter:
                await bodies.consume(call, admission.update_limit(watched[1]), meter.feed)
    elif isinstance(error, TooLate) and request.path_params.get("number", "1") == "1":
        await call.write_task(uid, declarations.note_undeclared)


class Meter:
    """Watches one upload, and charges it as the block ends. Idle unless the run's unit of privacy is the record."""

    def __init__(self, call: Call, uid: str, spec: Spec, layout: Layout) -> None:
        self._call, self._uid, self._is_on = call, uid, _declares_in_file(spec)
        self._layout, self._size, self._hash = layout, 0, hashlib.sha256()
        self._stated_size: int | None = None
        self._steps: History | None = None

    async def __aenter__(self) -> Self:
        self._call.request.state.is_metered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._steps is not None:
            await charge(self._call, self._uid, Declaration(self._steps, self._identity()))
            await self._call.write_task(self._uid, self._take_out_if_spent)
        elif self._stated_size is not None:
            await self._call.write_task(self._uid, declarations.note_undeclared)

    def before(self, take: Callable[[bytes], None]) -> Callable[[bytes], None]:
        """``take``, but with the meter seeing each chunk first."""

        def feed_both(chunk: bytes) -> None:
            self.feed(chunk)
            take(chunk)

        return feed_both if self._is_on else take

    def feed(self, chunk: bytes) -> None:
        """Refuses a file that declares no steps."""
        self._size += len(chunk)
        self._hash.update(chunk)
        if self._stated_size is None:
            self._scan.feed(chunk)

    @cached_property
    def _scan(self) -> Scan:
        return Scan(self._read_steps, HeaderLimit.of_update(self._layout), self._call.share.pay_for_values)

    def _read_steps(self, header: Header) -> Bounds:
        self._stated_size = header.size
        self._steps = declarations.in_metadata(header.metadata.get("dp_steps"))
        return {}

    def _identity(self) -> str:
        """Its digest. One that was cut off can be known again only by the digest that its request states."""
        if self._size == self._stated_size:
            return self._hash.hexdigest()
        return self._call.request.query_params.get("sha256", "").lower()[:64] or uuid.uuid4().hex

    def _take_out_if_spent(self, tx: Transaction, run: Run, task: Task) -> None:
        try:
            declarations.require_budget(tx, run, task.site)
        except BudgetSpent as error:
            shard_bytes = self._call.request.app.settings.shard_bytes
            membership.decline(tx, run, task.site, error.detail, shard_bytes, budget_spent=True)


def _declares_in_file(spec: Spec) -> bool:
    """Under ``secure`` the steps come ahead of the offer."""
    return spec.record_privacy is not None and spec.secure is None


def _watched(tx: Transaction, run: Run, task: Task) -> tuple[Spec, Layout] | None:
    is_due = _declares_in_file(spec_of(run)) and task.kind == TaskKind.TRAIN
    return (spec_of(run), layout_of(run)) if is_due and not declarations.is_paid_for(tx, run, task) else None
