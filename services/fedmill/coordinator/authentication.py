"""Finds out whose token a request carries, and notes when each site was last seen."""

import hmac
from datetime import datetime

from fastapi import Request

from fedmill.coordinator.group_commit import Database
from fedmill.federation.access import sites, tokens
from fedmill.federation.access.tokens import Caller, Role
from fedmill.storage.tables import now
from fedmill_client.errors import Unauthenticated, Unavailable

_OPERATORS = tuple(tokens.prefix(role) for role in Role if role is not Role.SITE)


def secret_in(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Authenticator:
    def __init__(self, database: Database, admin_token: str, max_backlog: int) -> None:
        self._database, self._admin_digest, self._max_backlog = (
            database,
            tokens.digest(admin_token),
            max_backlog,
        )
        self._seen: dict[str, datetime] = {}

    async def authenticate(self, request: Request) -> Caller:
        if not (secret := secret_in(request.headers.get("authorization", ""))):
            raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
        if hmac.compare_digest(tokens.digest(secret), self._admin_digest):
            return tokens.ROOT
        database = self._database
        if secret.startswith(_OPERATORS):
            caller: Caller = await database.tokens.alone(database.operator_pool, secret)
        elif database.backlog >= self._max_backlog:
            raise Unavailable("the coordinator is overloaded; try again shortly")
        else:
            caller = await database.tokens.submit(secret)
        if caller.site:
            self._seen[caller.site] = now()
        return caller

    def save_last_seen(self) -> None:
        """Writes in one transaction what would otherwise be a write for each request."""
        if seen := {site: self._seen.pop(site) for site in list(self._seen)}:
            with self._database.store.write() as tx:
                sites.note_seen(tx, seen)
