"""Checks each request under ``/v1``: its token, its rate, its role, and only then its body."""

import logging
import random
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from structlog.contextvars import bind_contextvars, reset_contextvars

from fedmill.coordinator import bodies, problems
from fedmill.coordinator.call import Call
from fedmill.federation.access.authorization import Action, authorize, roles_for
from fedmill.logs import Throttle, log
from fedmill_client.errors import FedmillError, Transient, Unavailable

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Endpoint = TypeVar("Endpoint")
_EXPRESS: set[object] = set()
_LINES = Throttle(burst=100, every=1)


def allow(action: Action, responses: dict[int, Any] | None = None, **operation: Any) -> dict[str, Any]:
    """A route's arguments that name its action. The OpenAPI document shows it, with the roles that may do it."""
    problem = {"content": {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    return {
        "openapi_extra": {
            "x-action": action.name,
            "x-roles": roles_for(action),
            "security": [{"token": []}],
            **operation,
        },
        "responses": {
            **(responses or {}),
            "4XX": {"description": "Refused. `detail` names the cause.", **problem},
            "5XX": {"description": "Try again after `Retry-After` seconds.", **problem},
        },
    }


def express(endpoint: Endpoint) -> Endpoint:
    """Marks a route for ``coordinator.express``. It takes the call and plain parameters, and returns a ``Response``.

    It must do nothing before its first transaction, which checks a site's token in place of a look-up of its own.
    """
    _EXPRESS.add(endpoint)
    return endpoint


class GuardedRoute(APIRoute):
    """A route that does not use ``allow`` fails as it is defined, so none can be left open."""

    @property
    def is_express(self) -> bool:
        return self.endpoint in _EXPRESS

    def get_route_handler(self) -> Handler:
        self._action = Action[(self.openapi_extra or {})["x-action"]]
        return partial(self.guard, super().get_route_handler())

    async def guard(self, handle: Handler, request: Request) -> Response:
        request_id = f"{random.getrandbits(64):016x}"
        outer = bind_contextvars(request=request_id, **_names_in(request))
        try:
            response = await self._respond(request, self._action, handle)
        except FedmillError as error:
            if (skipped := _may_log(request, "refused")) is not None:
                log.info(
                    "request.refused", route=self.name, code=error.code, detail=error.detail[:1000], **skipped
                )
            response = problems.answer(error)
            problems.free_frames(error)
        except Exception:
            if (skipped := _may_log(request, "crashed")) is not None:
                log.exception("request.crashed", route=self.name, **skipped)
            response = problems.problem(
                500, "error", f"a fault in fedmill; see request {request_id} in its log"
            )
        else:
            if log.isEnabledFor(logging.DEBUG):
                log.debug("request.answered", route=self.name, status=response.status_code)
        finally:
            reset_contextvars(**outer)
        response.raw_headers.append((b"x-request-id", request_id.encode()))
        return response

    async def refused(self, call: Call, error: FedmillError) -> None:
        """Called when a caller with the right role is refused."""

    async def _respond(self, request: Request, action: Action, handle: Handler) -> Response:
        app = request.app
        recalled = app.authenticator.recall(request) if self.is_express else None
        caller = recalled or await app.authenticator.authenticate(request)
        request.state.token, share = caller.name, app.shares[caller.name]
        call = Call(request, caller, action, app.database, app.transfers, share, is_checked=not recalled)
        request.state.call = call
        try:
            share.pay_for_request()
            authorize(caller, action)
            return await self._handle(call, handle)
        except FedmillError as error:
            await _check_token(call, error)
            # A site's own work is no change, and its refusals are counted with its task.
            is_change = request.method != "GET" and not (caller.site and action is Action.TAKE_PART)
            if is_change and not isinstance(error, Transient):
                with suppress(FedmillError):
                    await call.note_refusal(error)
            raise

    async def _handle(self, call: Call, handle: Handler) -> Response:
        try:
            try:
                if not self.body_field:
                    return await handle(call.request)
                async with bodies.as_json(call) as parsed:
                    return await handle(parsed)
            except RequestValidationError as error:
                body_type = self.body_field and self.body_field.field_info.annotation
                raise problems.invalid_request(error, body_type) from None
        except FedmillError as error:
            await _check_token(call, error)
            await self.refused(call, error)
            raise


def router(tag: str, route_class: type[GuardedRoute] = GuardedRoute) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=route_class,
        generate_unique_id_function=lambda route: route.name,
    )


async def _check_token(call: Call, refusal: FedmillError) -> None:
    """A token that is no longer good learns nothing from a refusal but that."""
    if not (call.is_checked or isinstance(refusal, Unavailable)):
        call.is_checked = True
        await call.request.app.authenticator.authenticate(call.request)


def _may_log(request: Request, kind: str) -> dict[str, int] | None:
    """Each token has its share of the log. Requests with no good token have one between them."""
    return _LINES.admit((kind, getattr(request.state, "token", None)))


def _names_in(request: Request) -> dict[str, str]:
    params = request.path_params
    return {key: params[name][:80] for key, name in (("run", "run"), ("task", "id")) if name in params}
