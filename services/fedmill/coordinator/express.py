"""A short way to the routes that every site calls in every round.

FastAPI's middleware, routing and dependencies cost more than these routes' own work. Each is still declared to FastAPI,
which documents it and answers any request whose parameters are wrong, so both ways give the same answers.
"""

import inspect
from collections.abc import Iterable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from pydantic import ValidationError, create_model
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from fedmill.coordinator.guard import GuardedRoute


class _Shortcut:
    def __init__(self, route: GuardedRoute) -> None:
        _, *parameters = inspect.signature(route.endpoint).parameters.values()
        fields: dict[str, Any] = {
            one.name: (one.annotation, ... if one.default is one.empty else one.default) for one in parameters
        }
        self._methods = route.methods or ()
        self.route, self._parameters = route, create_model(route.name, **fields)

    def arguments(self, scope: Scope) -> dict[str, Any] | None:
        if scope["method"] not in self._methods or not (match := self.route.path_regex.match(scope["path"])):
            return None
        query = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
        try:
            parameters = self._parameters.model_validate(query | match.groupdict())
        except ValidationError:
            return None
        scope["path_params"] = match.groupdict()
        return dict(vars(parameters))

    async def handle(self, arguments: dict[str, Any], request: Request) -> Response:
        response: Response = await self.route.endpoint(request.state.call, **arguments)
        return response


class Express:
    def __init__(self, routes: Iterable[BaseRoute]) -> None:
        self._shortcuts = [
            _Shortcut(one) for one in routes if isinstance(one, GuardedRoute) and one.is_express
        ]

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> bool:
        """False, with nothing done, for a request that must go the usual way."""
        for shortcut in self._shortcuts:
            if (arguments := shortcut.arguments(scope)) is not None:
                request = Request(scope, receive, send)
                response = await shortcut.route.guard(partial(shortcut.handle, arguments), request)
                await response(scope, receive, send)
                return True
        return False
