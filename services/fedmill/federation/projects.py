"""An admin's commands on a project: create, change its sites, delete."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from fedmill.federation import events, workers
from fedmill.federation.access import projects, tokens
from fedmill.federation.names import listing
from fedmill.federation.runs import membership
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Project, Run, Table
from fedmill_client.errors import AlreadyExists, Conflict

MOST_NAMED = 100


def create(tx: Transaction, name: str, sites: Sequence[str] | Literal["*"]) -> Project:
    project = Project(name=name, sites=None if sites == "*" else list(sites))
    tx.add(project)
    try:
        tx.flush()
    except IntegrityError:
        raise AlreadyExists(f"there is a project named {name!r} already") from None
    events.record_for_project(tx, name, "project.created", name=name, sites=sites[:MOST_NAMED])
    return project


def set_sites(tx: Transaction, name: str, sites: Sequence[str] | Literal["*"], shard_bytes: int) -> Project:
    """Its runs lose and gain sites in the same transaction."""
    project, listed = projects.get(tx, name, lock="update"), None if sites == "*" else list(sites)
    if project.sites == listed:
        return project
    if name == projects.DEFAULT:
        raise Conflict("the project 'default' always has every site; create another for a narrower circle")
    its_runs = select(Run).where(Run.project == name).order_by(Run.id).with_for_update(key_share=True)
    with membership.following(tx, tx.scalars(its_runs).all(), shard_bytes):
        project.sites = listed
        events.record_for_project(tx, name, "project.changed", name=name, sites=sites[:MOST_NAMED])
    return project


def remove(tx: Transaction, name: str) -> None:
    """Revokes its tokens. What stays of it is marked, so that a later project of that name inherits nothing."""
    if name == projects.DEFAULT:
        raise Conflict("the project 'default' cannot be deleted")
    # First with no lock, since whoever holds one of its runs may be about to want a token.
    _require_no_runs(tx, projects.get(tx, name))
    tokens.of_project(tx, name)  # A request locks its token before its project, so this must too.
    _require_no_runs(tx, project := projects.get(tx, name, lock="update"))
    for token in tokens.of_project(tx, name):
        tokens.revoke(tx, token)
    events.record_for_project(tx, name, "project.deleted", name=name)
    workers.forget(tx, name)
    tx.delete(project)
    tx.write_events()
    for table in Table.metadata.sorted_tables:
        if "project" in table.c:
            tx.execute(update(table).where(table.c.project == name).values(project=f"{name} (deleted)"))


def _require_no_runs(tx: Transaction, project: Project) -> None:
    if runs := tx.scalars(select(Run.name).where(Run.project == project.name).order_by(Run.id)).all():
        raise Conflict(f"project {project.name!r} still has runs; delete {listing(runs)} first")
