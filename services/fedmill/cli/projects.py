"""Projects."""

from typing import Annotated

import typer

from fedmill.cli import cells
from fedmill.cli.parameters import Yes, confirm, site_names
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts
from fedmill_client import Record
from fedmill_client.errors import Invalid

projects = typer.Typer(help="Give each study its own sites, runs and leads.", no_args_is_help=True)

ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="The project's name.")]
_SITES_HELP = "All of its sites, with commas between, or '*' for every site."


@projects.command()
@connected
def create(
    session: Session,
    name: ProjectName,
    sites: Annotated[list[str], typer.Option(metavar="A,B", help=_SITES_HELP)],
) -> None:
    """Create a project."""
    _report(session, session.client.projects.create(name, site_names(sites)))
    session.hint(f"Give it a lead with `fedmill tokens create {name}-lead --role lead --project {name}`.")


@projects.command("list")
@connected
def list_projects(session: Session) -> None:
    """List the projects that the token can see."""
    found = session.client.projects.list()
    columns = [
        Column("PROJECT", lambda project: project.name),
        Column("CREATED", lambda project: cells.relative(project.created_at), spare=True),
        Column("SITES", _sites, prose=True),
    ]
    session.show(found, Table(columns, found))


@projects.command()
@connected
def show(session: Session, name: ProjectName) -> None:
    """Show a project, with its sites and runs."""
    project = session.client.projects.get(name)
    overview = {
        "Project": cells.cell(project.name, "bold"),
        "Sites": _sites(project),
        "Runs": _listing([run.name for run in session.client.runs.list(project=name)]) or "none",
        "Created": cells.moment(project.created_at),
    }
    session.show(project, facts(overview))


@projects.command()
@connected
def change(
    session: Session,
    name: ProjectName,
    sites: Annotated[list[str] | None, typer.Option(metavar="A,B", help=_SITES_HELP)] = None,
    add: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Sites to add.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Sites to take out.")] = None,
) -> None:
    """Change a project's sites. One that is taken out leaves the project's runs at once."""
    if bool(sites) == bool(add or remove):
        raise typer.BadParameter("give --sites, or else --add or --remove")
    wanted = (
        site_names(sites)
        if sites
        else _changed(session.client.projects.get(name), site_names(add), site_names(remove))
    )
    _report(session, session.client.projects.change(name, sites=wanted))
    for run in session.client.runs.list(project=name):
        for warning in () if run.ended_at else run.warnings:
            session.hint(f"Run {run.name}: {warning}")


@projects.command()
@connected
def delete(session: Session, name: ProjectName, yes: Yes = False) -> None:
    """Delete a project that has no runs, and revoke its tokens."""
    project = session.client.projects.get(name)
    confirm(f"Delete project {project.name} and revoke its tokens?", yes)
    session.client.projects.delete(name)
    session.show(project, f"Project {project.name} is deleted.")


def _changed(project: Record, add: list[str], remove: list[str]) -> list[str]:
    if project.sites == "*":
        raise Invalid(f"project {project.name!r} has every site; name those that it is to have with --sites")
    if strangers := [site for site in remove if site not in project.sites]:
        raise Invalid(f"project {project.name!r} has no site {strangers[0]!r}")
    return [site for site in dict.fromkeys([*project.sites, *add]) if site not in remove]


def _listing(names: list[str]) -> str:
    return cells.compact(names).strip("[]")


def _sites(project: Record) -> str:
    return "every site" if project.sites == "*" else _listing(project.sites)


def _report(session: Session, project: Record) -> None:
    session.show(project, f"Project {project.name} has {_sites(project)}.")
    if project.sites != "*":
        enrolled = {site.name for site in session.client.sites.list(project=project.name)}
        if unknown := [site for site in project.sites if site not in enrolled]:
            session.hint(f"Not enrolled yet: {_listing(unknown)}.")
