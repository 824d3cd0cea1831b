"""Sites and tokens."""

import builtins
from collections.abc import Iterable

from fedmill_client.errors import Invalid
from fedmill_client.records import Record
from fedmill_client.transport.connection import Connection, path


class Sites:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str, *, expires_in: float | None = None) -> Record:
        """Enrols a site. The result's ``token`` is shown this once."""
        body = {"name": name, "expires_in": expires_in}
        return Record(self._connection.call("POST", path("sites"), body, repeatable=False))

    def create_many(self, names: Iterable[str], *, expires_in: float | None = None) -> list[Record]:
        """Enrols up to 10,000 sites: all of them, or none."""
        if isinstance(names, str):
            raise Invalid("create_many takes a list of names; for one site, use create")
        body = {"names": builtins.list(names), "expires_in": expires_in}
        page = self._connection.call("POST", path("sites", "bulk"), body, repeatable=False)
        return [Record(item) for item in page["items"]]

    def list(self) -> builtins.list[Record]:
        return [Record(item) for item in self._connection.items(path("sites"))]


class Tokens:
    """A site's own token is named ``site:NAME``."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(
        self, name: str, role: str, *, site: str | None = None, expires_in: float | None = None
    ) -> Record:
        """``role`` is admin, viewer or site. The result's ``token`` is shown this once."""
        body = {"name": name, "role": role, "site": site, "expires_in": expires_in}
        return Record(self._connection.call("POST", path("tokens"), body, repeatable=False))

    def rotate(self, name: str, *, expires_in: float | None = None) -> Record:
        """Gives the token a new secret. The old one stops working at once."""
        return Record(
            self._connection.call("POST", path("tokens", name, "rotate"), {"expires_in": expires_in})
        )

    def revoke(self, name: str) -> Record:
        return Record(self._connection.call("DELETE", path("tokens", name)))

    def list(self) -> builtins.list[Record]:
        return [Record(item) for item in self._connection.items(path("tokens"))]
