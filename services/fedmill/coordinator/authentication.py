"""Finds out whose token a request carries, and notes when each site was last seen."""

import hmac
from collections import OrderedDict
from datetime import datetime

from fastapi import Request

from fedmill.coordinator.group_commit import Database
from fedmill.federation.access import sites, tokens
from fedmill.federation.access.tokens import Caller, Role
from fedmill.storage.tables import now
from fedmill_client.errors import Unauthenticated, Unavailable

SITES_REMEMBERED = 100_000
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
        self._remembered: OrderedDict[str, Caller] = OrderedDict()

    async def authenticate(self, request: Request) -> Caller:
        if not (secret := secret_in(request.headers.get("authorization", ""))):
            raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
        if hmac.compare_digest(digest := tokens.digest(secret), self._admin_digest):
            return tokens.ROOT
        database = self._database
        self._remembered.pop(digest, None)
        if secret.startswith(_OPERATORS):
            caller: Caller = await database.tokens.alone(database.operator_pool, secret)
        elif self._is_overloaded:
            raise Unavailable("the coordinator is overloaded; try again shortly")
        else:
            caller = await database.tokens.submit(secret)
        if caller.site:
            self._remembered[digest] = caller
            if len(self._remembered) > SITES_REMEMBERED:
                self._remembered.popitem(last=False)
        self.note_seen(caller)
        return caller

    def recall(self, request: Request) -> Caller | None:
        """The site that had this token when it was last looked up. The token may be good no longer."""
        digest = tokens.digest(secret_in(request.headers.get("authorization", "")))
        return None if self._is_overloaded else self._remembered.get(digest)

    def note_seen(self, caller: Caller) -> None:
        if caller.site:
            self._seen[caller.site] = now()

    @property
    def _is_overloaded(self) -> bool:
        return self._database.backlog >= self._max_backlog

    def save_last_seen(self) -> None:
        """Writes in one transaction what would otherwise be a write for each request."""
        if seen := {site: self._seen.pop(site) for site in list(self._seen)}:
            with self._database.store.write() as tx:
                sites.note_seen(tx, seen)
