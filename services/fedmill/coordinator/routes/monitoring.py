"""Figures for Prometheus."""

from functools import partial

from fastapi import APIRouter, Response
from prometheus_client import Gauge, generate_latest

from fedmill.coordinator.call import ThisCall
from fedmill.coordinator.guard import GuardedRoute, allow
from fedmill.coordinator.parameters import TEXT
from fedmill.federation.access.authorization import Action
from fedmill.federation.views import monitoring

router = APIRouter(
    tags=["Monitoring"], route_class=GuardedRoute, generate_unique_id_function=lambda route: route.name
)


@router.get(
    "/metrics",
    response_class=Response,
    **allow(Action.READ, responses={200: {"content": {"text/plain": TEXT}}}),
)
async def scrape(call: ThisCall) -> Response:
    """Rounds, rejections, bytes, the queue of jobs and the workers, in Prometheus's text format."""
    app, database, sees_all = call.request.app, call.database, call.caller.project is None
    figures = partial(monitoring.of_installation, caller=call.caller)
    registry = monitoring.registry(
        database.store, figures, with_process=sees_all, processes=app.siblings.ids()
    )
    backlog = Gauge(
        "fedmill_coordinator_backlog",
        "Pieces of work that hold one of this coordinator's threads or wait for one.",
        ["lane"],
        registry=registry if sees_all else None,
    )
    app.note_backlog()
    for lane, count in app.siblings.backlog().items():
        backlog.labels(lane).set(count)
    async with call.share.database_turns:
        text = await database.operator_pool.run(lambda: generate_latest(registry))
    return Response(text, media_type="text/plain; version=0.0.4")
