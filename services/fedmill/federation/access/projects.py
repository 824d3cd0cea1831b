"""Finds a project. Changing one is the work of ``federation.projects``."""

from typing import Literal

from sqlalchemy import select

from fedmill.federation.names import is_storable
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Project
from fedmill_client.errors import NotFound

DEFAULT = "default"
Lock = Literal["share", "update"] | None


def find(tx: Transaction, name: str, *, lock: Lock = None) -> Project | None:
    query = select(Project).where(Project.name == name)
    query = query.with_for_update(read=lock == "share") if lock else query
    return tx.scalar(query) if is_storable(name) else None


def get(tx: Transaction, name: str, *, lock: Lock = None) -> Project:
    if (project := find(tx, name, lock=lock)) is None:
        raise no_project(name)
    return project


def no_project(name: str) -> NotFound:
    return NotFound(f"there is no project named {name[:80]!r}")
