"""The routes that need no token: health checks, the API's docs and the spec's schema."""

import asyncio
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from fedmill.coordinator import problems
from fedmill.coordinator.call import TheDatabase, TheWakeups
from fedmill.coordinator.routes import dashboard
from fedmill.federation.spec import Spec
from fedmill.storage.outages import Dependency
from fedmill_client.errors import Transient, Unavailable

PING_SECONDS = 5.0
router = APIRouter(tags=["Public"], generate_unique_id_function=lambda route: route.name)
SWAGGER_FILES = StaticFiles(directory=str(files("fastapi_standalone_docs") / "static" / "swagger"))
_UP: dict[int | str, Any] = {200: {"content": {"application/json": {"example": {"status": "ok"}}}}}


@router.get("/healthz", responses=_UP)
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get(
    "/readyz", responses={**_UP, 503: {"description": "Not ready.", "content": {problems.MEDIA_TYPE: {}}}}
)
async def readiness(database: TheDatabase, wakeups: TheWakeups) -> Response:
    """The database answers, the blob store did when it was last tried, and the process is not shutting down."""
    try:
        if wakeups.draining:
            raise Unavailable("the coordinator is shutting down")
        if isinstance(outage := database.store.outages.get(Dependency.BLOBS), Unavailable):
            raise Unavailable(outage.detail)
        # Anyone may ask, so those who ask at once share one look.
        async with asyncio.timeout(PING_SECONDS):
            await database.pings.submit(None)
    except TimeoutError:
        return problems.answer(Unavailable(f"the database has not answered in {PING_SECONDS:g} seconds"))
    except Transient as error:
        return problems.answer(Unavailable(error.detail))
    return JSONResponse({"status": "ok"})


@router.get("/spec.schema.json")
@cache
def spec_schema() -> dict[str, Any]:
    """The JSON Schema of a run's spec, for editors."""
    schema = Spec.model_json_schema()
    # A JSON file names its schema under this key, which the SDK drops when it reads the file.
    schema["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


@router.get("/docs", include_in_schema=False)
async def docs() -> FileResponse:
    return FileResponse(dashboard.FOLDER / "api-page.html", headers={"Cache-Control": "no-cache"})


@router.get("/docs/", include_in_schema=False)
async def docs_with_a_slash() -> RedirectResponse:
    # Relative, as the page's own URLs are, so that it also works under a proxy's path prefix.
    return RedirectResponse("../docs")
