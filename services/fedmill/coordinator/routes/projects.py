"""Projects."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import Field

from fedmill.coordinator import guard
from fedmill.coordinator.call import Call, TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, Paging
from fedmill.federation import projects as commands
from fedmill.federation.access import projects
from fedmill.federation.access.authorization import Action, authorize
from fedmill.federation.names import Name
from fedmill.federation.spec.sites import Sites
from fedmill.federation.views import access as views
from fedmill.federation.views.base import Page
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Project

router = guard.router("Projects")
ProjectName = Annotated[str, Path(examples=["sepsis"])]
OfProject = Annotated[str | None, Query(description="Only this project's.")]


class ProjectChange(Body):
    sites: Annotated[Sites, Field(examples=[["oslo", "bergen"]])]
    """All of its sites, or `"*"` for every site, present and future."""


class ProjectRequest(ProjectChange):
    name: Annotated[Name, Field(examples=["sepsis"])]


def get(tx: Transaction, call: Call, name: str) -> Project:
    authorize(call.caller, call.action, project := projects.get(tx, name))
    return project


def chosen(tx: Transaction, call: Call, name: str | None) -> str | None:
    """The name in a list's filter. One that the caller cannot see is an error, and not an empty list."""
    return get(tx, call, name).name if name else None


@router.post("/projects", status_code=201, **allow(Action.MANAGE_ACCESS))
async def create_project(call: ThisCall, body: ProjectRequest) -> views.Project:
    """Creates a project. Its sites need not be enrolled yet."""
    return views.show_project(await call.write(lambda tx: commands.create(tx, body.name, body.sites)))


@router.get("/projects", **allow(Action.READ))
async def list_projects(call: ThisCall, window: Paging) -> Page[views.Project]:
    """The projects. A token that has one sees only that."""
    return await call.read(lambda tx: views.list_projects(tx, call.caller, window))


@router.get("/projects/{name}", **allow(Action.READ))
async def get_project(call: ThisCall, name: ProjectName) -> views.Project:
    """A project, with its sites."""
    return views.show_project(await call.read(lambda tx: get(tx, call, name)))


@router.patch("/projects/{name}", **allow(Action.MANAGE_ACCESS))
async def change_project(
    call: ThisCall, settings: TheSettings, name: ProjectName, body: ProjectChange
) -> views.Project:
    """Replaces its sites. A site that is left out is out of the project's runs at once."""
    return views.show_project(
        await call.write(lambda tx: commands.set_sites(tx, name, body.sites, settings.shard_bytes))
    )


@router.delete("/projects/{name}", status_code=204, **allow(Action.MANAGE_ACCESS))
async def delete_project(call: ThisCall, name: ProjectName) -> None:
    """Deletes a project that has no runs, and revokes its tokens."""
    await call.write(lambda tx: commands.remove(tx, name))
