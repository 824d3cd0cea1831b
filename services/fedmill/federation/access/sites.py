"""Enrolling sites."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby

from sqlalchemy import Select, bindparam, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import aliased

from fedmill.federation import events
from fedmill.federation.access import tokens
from fedmill.federation.names import listing
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Site, Token
from fedmill_client.errors import AlreadyExists, Invalid

_other = aliased(Token)
_REVOKED = select(Token.site).where(
    Token.revoked_at.is_not(None),
    ~select(_other.id).where(_other.site == Token.site, _other.revoked_at.is_(None)).exists(),
)
# A row that is locked is being noted by another coordinator. Not to wait for it rules out a deadlock.
_FREE = select(Site.id).where(Site.name.in_(bindparam("names", expanding=True)))
_NOTE_SEEN = (
    update(Site)
    .where(Site.id.in_(_FREE.with_for_update(key_share=True, skip_locked=True)))
    .values(last_seen_at=bindparam("at"))
)


def enrol(tx: Transaction, names: Sequence[str], expires_in: float | None = None) -> dict[str, str]:
    """Enrols all of these sites or none, and returns each one's token."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Invalid(f"names: {listing(repeated)} must be listed only once")
    if taken := tx.scalars(select(Site.name).where(Site.name.in_(names)).order_by(Site.id)).all():
        raise AlreadyExists(f"enrolled already: {listing(taken)}; for a new token, rotate 'site:{taken[0]}'")
    try:
        tx.execute(insert(Site), [{"name": name} for name in names])
    except IntegrityError:
        raise AlreadyExists("another request has just enrolled one of these sites") from None
    minted = {name: tokens.mint(f"site:{name}", tokens.Role.SITE, name, expires_in) for name in names}
    tx.add_all(token for token, _ in minted.values())
    events.record(tx, None, "sites.enrolled", count=len(names), names=list(names[:100]))
    return {name: secret for name, (_, secret) in minted.items()}


def enrolled(tx: Transaction) -> list[str]:
    return list(tx.scalars(select(Site.name)))


def having_access() -> Select[str]:
    """The sites that have a token that works."""
    return select(Site.name).where(
        select(Token.id).where(Token.site == Site.name, tokens.is_usable()).exists()
    )


def with_access(tx: Transaction) -> list[str]:
    return list(tx.scalars(having_access()))


def revoked(tx: Transaction) -> set[str]:
    """The sites all of whose tokens are revoked."""
    return {site for site in tx.scalars(_REVOKED) if site}


def note_seen(tx: Transaction, seen: Mapping[str, datetime]) -> None:
    """To within a second, so that thousands of sites need a few statements."""
    for _, group in groupby(sorted(seen, key=seen.__getitem__), lambda site: int(seen[site].timestamp())):
        names = list(group)
        tx.connection().execute(_NOTE_SEEN, {"names": names, "at": seen[names[-1]]})
