"""Answers the sites that ask for tasks, many in one transaction, and sends a small model along with its task."""

import asyncio
import base64
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

from fastapi import Response

from fedmill.coordinator import weights
from fedmill.coordinator.call import Call
from fedmill.coordinator.limits import SMALL_TRANSFER_BYTES
from fedmill.federation.models import downloads
from fedmill.federation.models.downloads import Download
from fedmill.federation.tasks import assignment
from fedmill.federation.views import tasks as views
from fedmill.logs import log
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import FedmillError, Transient

MODELS_KEPT = 32


class Ask(NamedTuple):
    request: assignment.Request
    has: Collection[str] | None
    """The digests of the models that need not come inline, or None if none is to."""


class Handed(NamedTuple):
    task: views.Task
    inline: Download | None
    """It has been counted as sent."""


class SmallModels:
    """The latest small models in base64. Blobs never change, and sites that want one at once share one read."""

    def __init__(self) -> None:
        self._files: dict[str, asyncio.Task[bytes | None]] = {}

    async def read(self, call: Call, blob: Blob) -> bytes | None:
        """None if the blob store cannot give it now."""
        if (reading := self._files.get(blob.key)) is None:
            reading = self._files[blob.key] = asyncio.create_task(self._read(call, blob))
            if len(self._files) > MODELS_KEPT:
                del self._files[next(iter(self._files))]
        return reading.result() if reading.done() else await asyncio.shield(reading)

    async def _read(self, call: Call, blob: Blob) -> bytes | None:
        chunks = call.database.store.stream(blob.key, 0, blob.size)
        try:
            return await call.transfers.pool.run(lambda: base64.b64encode(b"".join(chunks)))
        except Exception as error:
            if not isinstance(error, Transient):
                log.exception("a model cannot be read", key=blob.key)
            self._files.pop(blob.key, None)
            return None


async def take(call: Call, run: str, ask: Callable[[Transaction, Run], Ask | None]) -> Response | None:
    """The answer that holds the site's task, or None if it has none now."""
    handed: Handed | None = await call.write_together(run, ask, _hand_out)
    if handed is None:
        return None
    task, inline = handed
    body = task.model_dump_json().encode()
    if inline and (file := await call.request.app.small_models.read(call, inline.blob)):
        # Base64 needs no escaping, and to search it for some would cost more than all the rest.
        body = b'%b,"model_file":"%b"}' % (body[:-1], file)
    elif inline:  # The site will ask for it, and be told what is wrong.
        await weights.count(call, inline, -inline.blob.size)
    return Response(body, media_type="application/json")


def _hand_out(tx: Transaction, run: Run, asks: Sequence[Ask]) -> list[Handed | FedmillError | None]:
    setting_of = cache(partial(views.setting_of, tx, run))

    def hand(taken: assignment.Taken, has: Collection[str] | None) -> Handed:
        task, inline = taken.task, None
        setting = setting_of(task.model, task.round)
        is_wanted = taken.is_new and has is not None and setting.sha256 not in has
        if is_wanted and task.model and setting.blob and setting.size <= SMALL_TRANSFER_BYTES:
            inline = Download(
                run.name, task.model, setting.sha256, Blob(setting.blob, setting.size), task.round
            )
            downloads.count(tx, run, inline, setting.size)
        return Handed(views.show(tx, run, task, setting), inline)

    outcomes = assignment.take(tx, run, [ask.request for ask in asks])
    return [
        hand(outcome, ask.has) if isinstance(outcome, assignment.Taken) else outcome
        for ask, outcome in zip(asks, outcomes, strict=True)
    ]
