"""Sites, tokens and workers."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from fedmill.cli import cells
from fedmill.cli.parameters import OfProject, duration
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table
from fedmill_client import Record
from fedmill_client.errors import Invalid, UnknownRoute

sites = typer.Typer(help="Enrol sites, and see when each was last heard from.", no_args_is_help=True)
tokens = typer.Typer(help="Make, rotate and revoke tokens.", no_args_is_help=True)

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="A site's own token is named site:NAME.")]
ExpiresIn = Annotated[float | None, duration("How long a token lasts.")]


class Role(StrEnum):
    ADMIN = "admin"
    LEAD = "lead"
    VIEWER = "viewer"
    SITE = "site"


@sites.command("create")
@connected
def create_sites(
    session: Session,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Up to 10,000 names.")],
    expires_in: ExpiresIn = None,
    token_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each token to DIR/NAME.token, and print none.")
    ] = None,
) -> None:
    """Enrol all of these sites, or none, and show their tokens this once."""
    if token_dir:
        try:
            token_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            TemporaryFile(dir=token_dir).close()
        except OSError as error:
            raise Invalid(f"cannot write tokens to {token_dir}: {error.strerror}") from None
    names = [name.strip() for name in names]
    files = {name: token_dir / f"{name}.token" for name in names} if token_dir else {}
    if taken := next(filter(os.path.lexists, files.values()), None):
        raise Invalid(f"{taken} exists already, and may hold a token that is in use; move it first")

    enrolled = session.client.sites.create_many(names, expires_in=expires_in)
    name = Column("SITE", lambda site: site["name"])
    if token_dir:
        try:
            for site in enrolled:
                with open(
                    files[site.name], "x", opener=lambda path, flags: os.open(path, flags, 0o600)
                ) as file:
                    print(site.token, file=file)
        except OSError as error:
            session.err.print(cells.cell(f"cannot write to {token_dir} ({error.strerror}), so here they are"))
        else:
            kept = [{"name": name, "token_file": str(file)} for name, file in files.items()]
            session.show(kept, Table([name, Column("TOKEN FILE", lambda site: site["token_file"])], kept))
            return
    session.show(enrolled, Table([name, Column("TOKEN", lambda site: site.token)], enrolled))
    session.hint("A token is shown only this once. Each site sets its own as FEDMILL_TOKEN.")


@sites.command("list")
@connected
def list_sites(session: Session, project: OfProject = None) -> None:
    """List the sites."""
    found = session.client.sites.list(project=project)
    columns = [
        Column("SITE", lambda site: site.name),
        Column("ACCESS", lambda site: cells.state(site.get("access", ""))),
        Column("LAST SEEN", lambda site: cells.relative(site.last_seen_at) or cells.cell("never", "dim")),
        Column("ENROLLED", lambda site: cells.relative(site.created_at)),
    ]
    may_enrol = not found and session.client.whoami().role == Role.ADMIN
    advice = "Enrol some with `fedmill sites create NAME...`" if may_enrol else "An admin enrols them"
    session.show(found, Table(columns, found, f"No sites yet. {advice}."))


@tokens.command("create")
@connected
def create_token(
    session: Session,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name in lists and events.")],
    role: Annotated[
        Role | None, typer.Option(case_sensitive=False, show_default="site with --site, else viewer")
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="The site that it is a further token of.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="The only project that a lead or a viewer sees.")
    ] = None,
    expires_in: ExpiresIn = None,
) -> None:
    """Make a token, and print it this once."""
    role = role or (Role.SITE if site else Role.VIEWER)
    _show_secret(
        session, session.client.tokens.create(name, role, site=site, project=project, expires_in=expires_in)
    )


@tokens.command("list")
@connected
def list_tokens(session: Session) -> None:
    """List the tokens, without their secrets."""
    found = session.client.tokens.list()
    columns = [
        Column("TOKEN", lambda token: token.name),
        Column("ROLE", lambda token: token.role),
        Column("SITE", lambda token: token.site),
        Column("PROJECT", lambda token: token.get("project")),
        Column("STATE", lambda token: cells.state(_token_state(token))),
        Column("MADE", lambda token: cells.relative(token.issued_at)),
        Column("EXPIRES", lambda token: cells.relative(token.expires_at) or cells.cell("never", "dim")),
    ]
    session.show(found, Table(columns, found, "No tokens yet, beside the coordinator's own admin token."))


@tokens.command()
@connected
def rotate(session: Session, name: TokenName, expires_in: ExpiresIn = None) -> None:
    """Give a token a new secret, and print it. The old one stops working at once."""
    _show_secret(session, session.client.tokens.rotate(name, expires_in=expires_in))


@tokens.command()
@connected
def revoke(session: Session, name: TokenName) -> None:
    """Stop a token from working, at once."""
    session.show(session.client.tokens.revoke(name), f"Token {name} is revoked.")


@connected
def workers(session: Session) -> None:
    """List the workers with their devices and jobs, and any outage."""
    found = session.client.workers()
    columns = [
        Column("WORKER", lambda worker: worker.name),
        Column("STATE", lambda worker: cells.state(_worker_state(worker))),
        Column("JOB", lambda worker: (job := worker.get("job")) and f"{job['run']}, round {job['round']}"),
        Column("DEVICE", lambda worker: worker.device),
        Column("JOBS", lambda worker: worker.jobs_done, right=True),
        Column(
            "BUSY",
            lambda worker: cells.span(worker.job_seconds),
            right=True,
            spare=True,
        ),
        Column("LAST SEEN", lambda worker: cells.relative(worker.last_seen_at), spare=True),
        Column("HARDWARE", lambda worker: worker.hardware, prose=True),
    ]
    session.show(found, Table(columns, found, "No worker is running. Start one with `fedmill worker`."))
    with suppress(UnknownRoute):  # An older coordinator has no such route.
        for outage in session.client.outages():
            if outage.dependency != "workers":
                session.hint(f"Outage: {outage.detail}, so {outage.effect}.")


def _worker_state(worker: Record) -> str:
    return ("busy" if worker.get("job") else "alive") if worker.alive else "lost"


def _show_secret(session: Session, token: Record) -> None:
    session.show(token, Table([Column("", lambda token: token.token)], [token], titled=False))
    expiry = f"expires on {cells.clock(token.expires_at)}" if token.expires_at else "does not expire"
    scope = f" in project {token.project}" if token.get("project") else ""
    session.hint(
        f"Token {token.name} has the role {token.role}{scope} and {expiry}. It is shown only this once."
    )


def _token_state(token: Record) -> str:
    if token.revoked_at:
        return "revoked"
    return "expired" if token.expires_at and token.expires_at <= datetime.now(UTC) else "active"
