"""Who may do what. Every route names its action, and every run or project that it touches passes through here."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, true

from fedmill.federation import lookup
from fedmill.federation.access import projects
from fedmill.federation.access.tokens import Caller, Role
from fedmill.storage.tables import Project, Run
from fedmill_client.errors import Forbidden


class Action(Enum):
    LOOK_AROUND = auto()
    """Learn who one is, and which runs one can see."""
    READ = auto()
    """Read any record but weights and tokens."""
    READ_WEIGHTS = auto()
    """Download ``latest``, a finished run's ``best``, or a model that a task of one's own names."""
    READ_ANY_WEIGHTS = auto()
    MANAGE_RUNS = auto()
    MANAGE_ACCESS = auto()
    """Change sites, projects and tokens."""
    TAKE_PART = auto()
    """Take tasks and answer them."""


_GRANTS = {
    Role.ADMIN: set(Action) - {Action.TAKE_PART},
    Role.LEAD: set(Action) - {Action.TAKE_PART, Action.MANAGE_ACCESS},
    Role.VIEWER: {Action.LOOK_AROUND, Action.READ},
    Role.SITE: {Action.LOOK_AROUND, Action.READ_WEIGHTS, Action.TAKE_PART},
}


def roles_for(action: Action) -> list[Role]:
    return [role for role, actions in _GRANTS.items() if action in actions]


def authorize(caller: Caller, action: Action, target: Run | Project | None = None) -> None:
    """Raises unless the caller may do this, and do it to this run or project if one is given.

    What lies outside a token's project is refused in the very words that a missing one is.
    """
    if isinstance(target, Project) and caller.project not in (None, target.name):
        raise projects.no_project(target.name)
    if isinstance(target, Run) and caller.project not in (None, target.project):
        raise lookup.no_run(target.name)
    if action not in _GRANTS[caller.role]:
        if caller.site and action is Action.READ_ANY_WEIGHTS:
            raise Forbidden(
                "a site can download only latest, the models that its tasks name, and a finished run's best"
            )
        roles = " or ".join(roles_for(action))
        raise Forbidden(f"this needs a token with the role {roles}; yours has {caller.role}")
    if isinstance(target, Run) and not _can_see(caller, target):
        raise Forbidden(f"site {caller.site!r} does not take part in run {target.name!r}")


def within(caller: Caller, project: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """The filter of every list that spans projects: whether a row of this project exists for the caller."""
    return true() if caller.project is None else project == caller.project


def visible(caller: Caller, runs: Iterable[Run]) -> Iterator[Run]:
    """Those of the runs that the caller may find in a list."""
    return (run for run in runs if _can_see(caller, run))


def _can_see(caller: Caller, run: Run) -> bool:
    return caller.project in (None, run.project) and (caller.site is None or lookup.admits(run, caller.site))
