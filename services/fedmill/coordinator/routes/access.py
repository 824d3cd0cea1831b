"""Sites, tokens and workers."""

from typing import Annotated

from fastapi import Path
from pydantic import Field

from fedmill.coordinator import guard
from fedmill.coordinator.call import TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, ExpiresIn, Paging
from fedmill.coordinator.routes import projects
from fedmill.coordinator.routes.projects import OfProject
from fedmill.federation.access import sites, tokens
from fedmill.federation.access.authorization import Action
from fedmill.federation.access.tokens import Role
from fedmill.federation.names import Name
from fedmill.federation.runs import membership
from fedmill.federation.views import access as views
from fedmill.federation.views import outages
from fedmill.federation.views.base import Page, ProjectName, SiteName, View

router = guard.router("Sites, tokens and workers")
TokenName = Annotated[
    str, Path(description="A site's own token is named `site:NAME`.", examples=["site:oslo"])
]


class SiteRequest(Body):
    name: Annotated[Name, Field(examples=["oslo"])]
    expires_in: Annotated[ExpiresIn, Field(examples=[None])] = None


class SitesRequest(Body):
    names: Annotated[list[Name], Field(min_length=1, max_length=10_000, examples=[["bergen", "tromso"]])]
    expires_in: Annotated[ExpiresIn, Field(examples=[None])] = None


class TokenRequest(Body):
    name: Annotated[Name, Field(examples=["grafana"])]
    role: Annotated[Role, Field(examples=["viewer"])]
    site: Annotated[Name | None, Field(examples=[None])] = None
    """For the role `site`: whose token it is. A second token lets a site change over with no gap."""
    project: Annotated[Name | None, Field(examples=[None])] = None
    """The only project that exists for it. A `lead` needs one, and a `viewer` may have one."""
    expires_in: Annotated[ExpiresIn, Field(examples=[90 * 24 * 3600])] = None


class Rotation(Body):
    expires_in: Annotated[ExpiresIn, Field(examples=[None])] = None
    """Seconds until the new secret expires. Default: as long as the old one was given."""


class Identity(View):
    name: Annotated[str, Field(examples=["admin"])]
    role: Role
    site: SiteName | None
    project: ProjectName | None


@router.post("/sites", status_code=201, **allow(Action.MANAGE_ACCESS))
async def enrol_site(call: ThisCall, body: SiteRequest) -> views.NewSite:
    """Enrols a site and shows its token, this once."""
    secrets = await call.write(lambda tx: sites.enrol(tx, [body.name], body.expires_in))
    return views.NewSite(name=body.name, token=secrets[body.name])


@router.post("/sites/bulk", status_code=201, **allow(Action.MANAGE_ACCESS))
async def enrol_sites(call: ThisCall, body: SitesRequest) -> Page[views.NewSite]:
    """Enrols all of these sites, or none of them."""
    secrets = await call.write(lambda tx: sites.enrol(tx, body.names, body.expires_in))
    return Page(items=[views.NewSite(name=name, token=token) for name, token in secrets.items()], next=None)


@router.get("/sites", **allow(Action.READ))
async def list_sites(call: ThisCall, window: Paging, project: OfProject = None) -> Page[views.Site]:
    """The sites, with when each was last seen. A token with a project gets only that project's."""
    name = project or call.caller.project
    return await call.read(
        lambda tx: views.list_sites(tx, window, projects.get(tx, call, name) if name else None)
    )


@router.post("/tokens", status_code=201, **allow(Action.MANAGE_ACCESS))
async def create_token(call: ThisCall, body: TokenRequest) -> views.NewToken:
    """Makes a named token.

    A lead does with its project's runs all that an admin can. A viewer reads all but weights and tokens.
    """
    row, secret = await call.write(
        lambda tx: tokens.create(tx, body.name, body.role, body.site, body.expires_in, body.project)
    )
    return views.NewToken.of(row, token=secret)


@router.get("/tokens", **allow(Action.MANAGE_ACCESS))
async def list_tokens(call: ThisCall, window: Paging) -> Page[views.Token]:
    """The tokens, without their secrets."""
    return await call.read(lambda tx: views.list_tokens(tx, window))


@router.post("/tokens/{name}/rotate", **allow(Action.MANAGE_ACCESS))
async def rotate_token(call: ThisCall, name: TokenName, body: Rotation | None = None) -> views.NewToken:
    """Gives a token a new secret, and revives it if it was revoked. The old secret stops working at once."""
    row, secret = await call.write(lambda tx: tokens.rotate(tx, name, body.expires_in if body else None))
    return views.NewToken.of(row, token=secret)


@router.delete("/tokens/{name}", **allow(Action.MANAGE_ACCESS))
async def revoke_token(call: ThisCall, settings: TheSettings, name: TokenName) -> views.Token:
    """Revokes a token at once, also for a request that is waiting for a task. No run waits for a revoked site."""
    return views.Token.of(await call.write(lambda tx: membership.revoke(tx, name, settings.shard_bytes)))


@router.get("/whoami", **allow(Action.LOOK_AROUND))
async def whoami(call: ThisCall) -> Identity:
    """The name, role and project of the token that asks."""
    return Identity.of(call.caller)


@router.get("/workers", **allow(Action.READ))
async def list_workers(call: ThisCall, window: Paging) -> Page[views.Worker]:
    """The workers and their devices and jobs. One that died without signing off is listed for a day."""
    return await call.read(lambda tx: views.list_workers(tx, call.caller, window))


@router.get("/outages", **allow(Action.READ))
async def list_outages(call: ThisCall) -> Page[outages.Outage]:
    """What this coordinator cannot use just now, and what follows. Without its database, it answers 503."""
    return await call.read(outages.list_outages)
