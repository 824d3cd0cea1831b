"""Errors as RFC 9457 problem documents."""

import math
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from fedmill.federation.spec import Spec, SpecChanges
from fedmill.federation.spec.problems import explain
from fedmill_client.errors import FedmillError, Invalid, InvalidSpec, Transient, Unauthenticated

MEDIA_TYPE = "application/problem+json"
SCHEMA = {
    "type": "object",
    "required": ["title", "status", "code", "detail"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "code": {"type": "string", "description": "Stable, for programs."},
        "detail": {"type": "string", "description": "Names the cause, for people."},
        "tensor": {"type": "string", "description": "The first tensor at fault, if there is one."},
    },
    "examples": [
        {"title": "Not Found", "status": 404, "code": "not_found", "detail": "there is no run named 'sepsis'"}
    ],
}


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None, **fields: str
) -> JSONResponse:
    document = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return JSONResponse(document | fields, status, headers, MEDIA_TYPE)


def answer(error: FedmillError) -> JSONResponse:
    headers = {}
    if isinstance(error, Unauthenticated):
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Transient):
        headers["Retry-After"] = str(max(math.ceil(error.retry_after), 1))
    fields = {} if error.tensor is None else {"tensor": error.tensor}
    return problem(error.status, error.code, error.detail, headers, **fields)


def free_frames(error: BaseException | None) -> None:
    """A refusal's frames hold the request's body, in cycles that the collector would be slow to find.

    They are let go, and not cleared: clearing would end a coroutine that the error passed through, such as a batcher's.
    """
    while error is not None:
        error.__traceback__ = None
        error = error.__context__


def invalid_request(error: RequestValidationError, body_type: Any) -> Invalid:
    """Locations lose their first part, which says only whether they are in the body, query or path."""
    errors = [{**item, "loc": item["loc"][1:] or item["loc"][:1]} for item in error.errors()]
    kind = InvalidSpec if body_type in (Spec, SpecChanges) else Invalid
    return kind(explain(errors, body_type))


async def on_http_error(request: Request, error: Exception) -> JSONResponse:
    """What the router itself refuses: an unknown path or method."""
    assert isinstance(error, HTTPException)
    detail = f"{error.detail}: {request.method} {request.url.path[:200]}; /docs lists the routes"
    if request.url.path.startswith("/v1/v1/"):
        detail += ". Leave /v1 off the coordinator's URL"
    return problem(error.status_code, "unknown_route", detail, error.headers)
