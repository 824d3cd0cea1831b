"""The FastAPI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from fedmill.coordinator import problems
from fedmill.coordinator.authentication import Authenticator
from fedmill.coordinator.express import Express
from fedmill.coordinator.group_commit import Database
from fedmill.coordinator.handout import SmallModels
from fedmill.coordinator.limits import Shares, Transfers
from fedmill.coordinator.routes import (
    access,
    answers,
    dashboard,
    events,
    initial,
    models,
    monitoring,
    participation,
    privacy,
    projects,
    public,
    results,
    rounds,
    runs,
    secure,
    side_files,
    tasks,
)
from fedmill.coordinator.siblings import Siblings
from fedmill.coordinator.small_uploads import SmallUploads
from fedmill.coordinator.wakeups import Wakeups
from fedmill.settings import Settings
from fedmill.storage.store import Store

DESCRIPTION = """
Trains one model across sites that cannot share their data.

Press **Authorize** and paste the admin token. Then enrol your sites (`POST /v1/sites`), create a run
(`POST /v1/runs`), give it a safetensors file (`PUT /v1/runs/{run}/models/initial`) and start it
(`POST /v1/runs/{run}/start`).
"""
_TAGS = [
    "Runs",
    "Initial model",
    "Sites, tokens and workers",
    "Projects",
    "Tasks",
    "Secure rounds",
    "Models",
    "Rounds",
    "Privacy",
    "Events",
    "Monitoring",
    "Public",
]


class Coordinator(FastAPI):
    """Nothing that it holds between requests matters if the process dies."""

    def __init__(self, store: Store, settings: Settings, admin_token: str, siblings: Siblings) -> None:
        super().__init__(
            title="fedmill",
            version=version("fedmill"),
            description=DESCRIPTION,
            openapi_tags=[{"name": tag} for tag in _TAGS],
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            exception_handlers={HTTPException: problems.on_http_error},
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        self.settings, self.database, self.siblings = settings, Database(store), siblings
        self.authenticator = Authenticator(self.database, admin_token, settings.max_backlog)
        self.shares = Shares(settings.requests_per_second, siblings.counts)
        self.transfers = Transfers(settings.max_transfers, settings.stall_seconds, siblings.counts)
        self.small_models, self.small_uploads = SmallModels(), SmallUploads(store, self.transfers.pool)
        self.wakeups = Wakeups(store.signals, hears_workers=store.is_postgres or not settings.broker_url)
        # Routes are tried in order, so those that sites call most come first.
        for module in (
            tasks,
            answers,
            secure,
            models,
            runs,
            initial,
            side_files,
            rounds,
            results,
            events,
            access,
            projects,
            participation,
            privacy,
            monitoring,
            public,
            dashboard,
        ):
            self.include_router(module.router)
        self.mount("/docs", public.SWAGGER_FILES)
        self._express = Express(
            route for module in (tasks, answers, models) for route in module.router.routes
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        if scope["type"] != "http" or not await self._express.answer(scope, receive, send):
            await super().__call__(scope, receive, send)

    def note_backlog(self) -> None:
        queues = (self.database, self.database.operator_pool, self.transfers.pool, self.transfers.parsers)
        self.siblings.note_backlog([queue.backlog for queue in queues])

    def close(self) -> None:
        database, transfers = self.database, self.transfers
        for pool in (database.site_pool, database.operator_pool, transfers.pool, transfers.parsers):
            pool.close()

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = super().openapi()
            document["components"]["schemas"]["Problem"] = problems.SCHEMA
            document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            for operations in document["paths"].values():
                for operation in operations.values():
                    if roles := operation.get("x-roles"):
                        operation["description"] += f"\n\nRoles: {', '.join(roles)}."
                    for parameter in operation.get("parameters", ()):
                        if parameter["in"] == "path":  # Swagger UI does not look into a parameter's schema.
                            parameter["example"] = parameter["schema"].get("examples", [None])[0]
        return super().openapi()
