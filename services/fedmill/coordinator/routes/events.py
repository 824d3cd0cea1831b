"""The event log, in pages and as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from fastapi import Header, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from fedmill.coordinator import guard
from fedmill.coordinator.call import Call, TheAuthenticator, TheWakeups, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import CURSOR, Paging, RunName
from fedmill.coordinator.routes import projects
from fedmill.coordinator.routes.projects import OfProject
from fedmill.federation.access.authorization import Action
from fedmill.federation.views import access as views
from fedmill.federation.views.base import Page, Window
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import FedmillError

router = guard.router("Events")
Tail = Annotated[int | None, Query(ge=1, le=1000, description="Begin this many events before the end.")]
Before = Annotated[
    int | None, Query(ge=1, le=10**18, description="End before this id. With `tail`, it pages backwards.")
]
_MESSAGE = {
    "type": "object",
    "description": "One server-sent event. Its `data` is an event as JSON, and its `id` that event's.",
    "properties": {field: {"type": "string"} for field in ("id", "event", "data")},
}
LOOK_EVERY_SECONDS = 0.25
STREAMS_AT_FULL_SPEED = 8
"""A token's further streams slow all of its own down, and cost the database no more."""
KEEP_ALIVE_SECONDS = 15


@router.get("/events", **allow(Action.READ))
async def list_all_events(
    call: ThisCall, window: Paging, tail: Tail = None, project: OfProject = None
) -> Page[views.Event]:
    """Every run's events, deleted runs' too, and what admins did. A token with a project gets only its project's."""
    return await call.read(
        lambda tx: views.list_all_events(tx, call.caller, projects.chosen(tx, call, project), window, tail)
    )


@router.get("/runs/{run}/events", **allow(Action.READ))
async def list_events(
    call: ThisCall, run: RunName, window: Paging, tail: Tail = None, before: Before = None
) -> Page[views.Event]:
    """Who did what in this run, and when. An event's id is also its cursor."""
    return await call.read_run(run, lambda tx, row: views.list_events(tx, row, window, tail, before))


@router.get(
    "/runs/{run}/events/stream",
    response_class=StreamingResponse,
    **allow(Action.READ, responses={200: {"content": {"text/event-stream": {"schema": _MESSAGE}}}}),
)
async def stream_events(
    call: ThisCall,
    authenticator: TheAuthenticator,
    wakeups: TheWakeups,
    run: RunName,
    cursor: Annotated[str, Query(pattern=CURSOR, description="Begin after the event with this id.")] = "0",
    last_event_id: Annotated[str | None, Header(pattern=CURSOR, description="Overrides `cursor`.")] = None,
) -> StreamingResponse:
    """The run's events as they happen. Once the run has ended and all are sent, an `end` event closes the stream.

    It cannot be tried on this page, which shows an answer only once it has ended. Use `fedmill events RUN --follow`,
    or `curl -N` with the same `Authorization` header.
    """
    await call.read_run(run, lambda *_: None)
    return StreamingResponse(
        _stream(call, authenticator, wakeups, run, int(last_event_id or cursor)),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
    )


async def _stream(
    call: Call, authenticator: TheAuthenticator, wakeups: TheWakeups, name: str, after: int
) -> AsyncIterator[bytes]:
    def look(tx: Transaction, run: Run) -> tuple[bool, Page[views.Event]]:
        return run.ended_at is not None, views.list_events(tx, run, Window(500, after))

    # After an error the stream just stops. The client comes back, and is then told what is wrong.
    with suppress(FedmillError), _counted(call):
        keep_alive_at = 0.0
        while not wakeups.draining:
            await authenticator.authenticate(call.request)
            ended, page = await call.read_run(name, look)
            for event in page.items:
                after = event.id
                yield format_sse_event(data_str=event.model_dump_json(), id=str(after))
            if page.next is None:
                if ended:
                    yield format_sse_event(data_str="{}", event="end")
                    return
                if time.monotonic() >= keep_alive_at:
                    keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS
                    yield format_sse_event(comment="waiting")
                await asyncio.sleep(LOOK_EVERY_SECONDS * max(call.share.streams / STREAMS_AT_FULL_SPEED, 1))


@contextmanager
def _counted(call: Call) -> Iterator[None]:
    call.share.streams += 1
    try:
        yield
    finally:
        call.share.streams -= 1
