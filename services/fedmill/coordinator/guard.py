"""What stands before every route under ``/v1``: the token, the role, the rate, and only then the body."""

import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from structlog.contextvars import bound_contextvars

from fedmill.coordinator import bodies, problems
from fedmill.coordinator.call import Call
from fedmill.coordinator.hub import Hub
from fedmill.federation.tokens import Caller, Role
from fedmill.logs import log
from fedmill_client.errors import FedmillError, Forbidden, Unauthenticated

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
ADMIN = (Role.ADMIN,)
OPERATORS = (Role.ADMIN, Role.VIEWER)
SITE = (Role.SITE,)


def allow(*roles: Role, responses: dict[int, Any] | None = None, **operation: Any) -> dict[str, Any]:
    """A route's arguments that say who may call it. The OpenAPI document shows the same list."""
    problem = {"content": {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    return {
        "openapi_extra": {"x-roles": list(roles), "security": [{"token": []}], **operation},
        "responses": {
            **(responses or {}),
            "4XX": {"description": "Refused. `detail` names the cause.", **problem},
            "5XX": {"description": "Try again after `Retry-After` seconds.", **problem},
        },
    }


def bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
    return secret.strip()


class GuardedRoute(APIRoute):
    """A route that does not use ``allow`` fails as it is defined, so none can be left open."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        roles = (self.openapi_extra or {})["x-roles"]

        async def guarded(request: Request) -> Response:
            request_id = uuid.uuid4().hex[:16]
            with bound_contextvars(request=request_id, **_names_in(request)):
                try:
                    response = await self._respond(request, await _admit(request, roles), handle)
                except FedmillError as error:
                    log.info("request.refused", route=self.name, code=error.code, detail=error.detail)
                    response = problems.answer(error)
                except Exception:
                    log.exception("request.crashed", route=self.name)
                    response = problems.problem(
                        500, "error", f"a fault in fedmill; see request {request_id} in its log"
                    )
                else:
                    log.debug("request.answered", route=self.name, status=response.status_code)
            response.headers["X-Request-Id"] = request_id
            return response

        return guarded

    async def refused(self, call: Call, error: FedmillError) -> None:
        """Called when a caller with the right role is refused."""

    async def _respond(self, request: Request, caller: Caller, handle: Handler) -> Response:
        call = request.state.call = Call(request, request.app.state.hub, caller)
        try:
            try:
                return await handle(await bodies.as_json(call) if self.body_field else request)
            except RequestValidationError as error:
                body_type = self.body_field and self.body_field.field_info.annotation
                raise problems.invalid_request(error, body_type) from None
        except FedmillError as error:
            await self.refused(call, error)
            raise


def router(tag: str, route_class: type[GuardedRoute] = GuardedRoute) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=route_class,
        generate_unique_id_function=lambda route: route.name,
    )


async def _admit(request: Request, roles: list[Role]) -> Caller:
    hub: Hub = request.app.state.hub
    caller = await hub.authenticate(bearer(request))
    hub.spend_request(caller)
    if caller.role not in roles:
        raise Forbidden(f"this needs a token with the role {' or '.join(roles)}; yours has {caller.role}")
    return caller


def _names_in(request: Request) -> dict[str, str]:
    params = request.path_params
    return {key: params[name][:80] for key, name in (("run", "run"), ("task", "id")) if name in params}
