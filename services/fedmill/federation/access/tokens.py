"""Named tokens. Only their SHA-256 is stored: they are random, so a slow hash would add nothing."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, bindparam, or_, select
from sqlalchemy.exc import IntegrityError

from fedmill.federation import events, topics
from fedmill.federation.access import projects
from fedmill.federation.names import is_storable
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Site, Token, now
from fedmill_client.errors import AlreadyExists, Conflict, Invalid, NotFound, Unauthenticated


class Role(StrEnum):
    ADMIN = "admin"
    LEAD = "lead"
    VIEWER = "viewer"
    SITE = "site"


@dataclass(frozen=True)
class Caller:
    """Whoever holds a good token. ``name`` is the token's."""

    name: str
    role: Role
    site: str | None = None
    expires_at: datetime | None = None
    digest: str = ""
    revocations: int = 0
    project: str | None = None
    """If set, no other project exists for this caller."""


ROOT = Caller("admin", Role.ADMIN)
"""The holder of ``FEDMILL_ADMIN_TOKEN``, which is in no table."""

_TOKENS = select(
    Token.digest,
    Token.name,
    Token.role,
    Token.site,
    Token.expires_at,
    Token.revoked_at,
    Token.revocations,
    Token.project,
)
_BY_DIGEST = _TOKENS.where(Token.digest.in_(bindparam("digests", expanding=True)))
_BY_NAME = _TOKENS.where(Token.name.in_(bindparam("names", expanding=True)))
_HELD_BY_NAME = _BY_NAME.with_for_update(read=True)


def prefix(role: str) -> str:
    """What a role's tokens begin with, for people and secret scanners. It grants nothing."""
    return f"fm_{role}_"


def new_secret(role: str) -> str:
    return prefix(role) + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def find(tx: Transaction, secrets: Sequence[str]) -> list[Any]:
    """Each secret's token, or None."""
    digests = [digest(secret) for secret in secrets]
    found = {token.digest: token for token in tx.connection().execute(_BY_DIGEST, {"digests": digests})}
    return [found.get(one) for one in digests]


def caller_of(token: Any) -> Caller:
    if token is None:
        raise Unauthenticated("this coordinator does not know the token; it may have been rotated")
    if token.revoked_at:
        raise Unauthenticated(f"token {token.name!r} has been revoked")
    if token.expires_at and token.expires_at <= now():
        raise Unauthenticated(f"token {token.name!r} expired at {token.expires_at:%Y-%m-%dT%H:%M:%SZ}")
    return Caller(
        token.name,
        Role(token.role),
        token.site,
        token.expires_at,
        token.digest,
        token.revocations,
        token.project,
    )


def current(tx: Transaction, callers: Iterable[Caller], *, hold: bool) -> dict[str, Any]:
    """These callers' tokens by name. With ``hold``, none can be revoked or rotated before this transaction ends."""
    names = list({caller.name for caller in callers if caller is not ROOT})
    found = tx.connection().execute(_HELD_BY_NAME if hold else _BY_NAME, {"names": names}) if names else ()
    return {token.name: token for token in found}


def confirm(caller: Caller, held: Mapping[str, Any], *, is_transfer: bool) -> None:
    """Raises if the caller's token is no longer good. A transfer outlasts rotation and expiry, not revocation."""
    if caller is ROOT:
        return
    token = held.get(caller.name)
    if token is None or token.revoked_at or token.revocations != caller.revocations:
        raise Unauthenticated(f"token {caller.name!r} has been revoked")
    if not is_transfer:
        caller_of(token if token.digest == caller.digest else None)


def is_usable() -> ColumnElement[bool]:
    return Token.revoked_at.is_(None) & or_(Token.expires_at.is_(None), Token.expires_at > now())


def mint(name: str, role: Role, site: str | None, expires_in: float | None) -> tuple[Token, str]:
    """A row that is yet to be added, and its secret."""
    secret = new_secret(role)
    return Token(name=name, role=role, site=site, digest=digest(secret), expires_at=_in(expires_in)), secret


def create(
    tx: Transaction,
    name: str,
    role: Role,
    site: str | None,
    expires_in: float | None,
    project: str | None = None,
) -> tuple[Token, str]:
    if role is Role.LEAD and project is None:
        raise Invalid("project: is required for the role lead")
    if project is not None:
        if role not in (Role.LEAD, Role.VIEWER):
            raise Invalid(f"project: is for the roles lead and viewer; a token with the role {role} has none")
        projects.get(tx, project, lock="share")
    if (role is Role.SITE) != (site is not None):
        raise Invalid("site: is required for the role site, and for no other role")
    if site is not None and not tx.scalar(select(Site.id).where(Site.name == site)):
        raise NotFound(f"there is no site named {site!r}")
    if name in (ROOT.name, "fedmill"):
        raise AlreadyExists(f"the name {name!r} is reserved")
    token, secret = mint(name, role, site, expires_in)
    token.project = project
    tx.add(token)
    try:
        tx.flush()
    except IntegrityError:
        raise AlreadyExists(f"there is a token named {name!r} already; rotate it instead") from None
    events.record(tx, None, "token.created", name=name, role=role, site=site, project=project)
    return token, secret


def rotate(tx: Transaction, name: str, expires_in: float | None) -> tuple[Token, str]:
    """Gives the token a new secret, and revives it if it was revoked. The old secret stops at once."""
    token = _lock(tx, name)
    if token.project and not projects.find(tx, token.project):
        raise Conflict(f"the project of token {name!r} has been deleted; make a new token")
    if expires_in is None and token.expires_at:
        expires_in = round((token.expires_at - token.issued_at).total_seconds(), 1)
    secret = new_secret(token.role)
    token.digest, token.revoked_at = digest(secret), None
    token.issued_at, token.expires_at = now(), _in(expires_in)
    tx.signal(topics.token(name))
    events.record(tx, None, "token.rotated", name=name)
    return token, secret


def revoke(tx: Transaction, name: str) -> Token:
    token = _lock(tx, name)
    if token.revoked_at is None:
        token.revoked_at, token.revocations = now(), token.revocations + 1
        tx.signal(topics.token(name))
        events.record(tx, None, "token.revoked", name=name)
    return token


def site_of(tx: Transaction, name: str) -> str | None:
    return tx.scalar(select(Token.site).where(Token.name == name)) if is_storable(name) else None


def of_project(tx: Transaction, project: str) -> list[str]:
    """The names of its tokens, which are locked."""
    return list(
        tx.scalars(select(Token.name).where(Token.project == project).order_by(Token.id).with_for_update())
    )


def _lock(tx: Transaction, name: str) -> Token:
    if name == ROOT.name:
        raise NotFound("the first admin token is a setting: change FEDMILL_ADMIN_TOKEN and restart")
    query = select(Token).where(Token.name == name).with_for_update()
    token = tx.scalar(query) if is_storable(name) else None
    if token is None:
        raise NotFound(f"there is no token named {name[:80]!r}; a site's own is named 'site:NAME'")
    return token


def _in(seconds: float | None) -> datetime | None:
    return None if seconds is None else now() + timedelta(seconds=seconds)
