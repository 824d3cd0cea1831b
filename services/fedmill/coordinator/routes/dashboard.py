"""The dashboard's files. They hold no data: the page asks the API for that, with its user's token."""

import base64
import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

FOLDER = Path(__file__).parents[1] / "dashboard"
_FILES = StaticFiles(directory=FOLDER)
# plotly.js adds an empty <style> and fills it through the object model, so the empty style is allowed.
_EMPTY = base64.b64encode(hashlib.sha256().digest()).decode()
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    f"style-src 'self' 'sha256-{_EMPTY}'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class _Plotly:
    path: Path
    version: str
    map_style_id: str
    """It adds an inline style for maps, which the policy forbids, unless the page has an element of this id."""


@router.api_route("/", methods=["GET", "HEAD"])
def page() -> HTMLResponse:
    plotly, template = _plotly(), Template((FOLDER / "index.html").read_text("utf-8"))
    html = template.substitute(plotly_version=plotly.version, map_style_id=plotly.map_style_id)
    return HTMLResponse(html, headers=_HEADERS)


@router.get("/dashboard/plotly.js")
def chart_library(request: Request) -> Response:
    """The page asks for it with its version in the query, so a browser may keep it for good."""
    headers = {**_HEADERS, "Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        body, headers["Content-Encoding"] = _compressed_plotly(), "gzip"
    else:
        body = _plotly().path.read_bytes()
    return Response(body, headers=headers, media_type="text/javascript")


@router.get("/dashboard/{path:path}")
async def file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response


@cache
def _plotly() -> _Plotly:
    """The bundle inside the plotly package, which is never imported."""
    package = distribution("plotly")
    path = Path(str(package.locate_file("plotly/package_data/plotly.min.js")))
    map_style = re.search(r'getElementById\("([0-9a-f]{64})"\)', path.read_text("utf-8"))
    return _Plotly(path, package.version, map_style[1] if map_style else "no-map-style")


@cache
def _compressed_plotly() -> bytes:
    return gzip.compress(_plotly().path.read_bytes(), compresslevel=4)
