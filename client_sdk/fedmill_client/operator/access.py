"""Sites, projects and tokens."""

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

    def privacy(self, name: str) -> Record:
        """The site's ledger: the ``runs`` that have used its data, and their ``totals`` for each unit."""
        return Record(self._connection.call("GET", path("sites", name, "privacy")))

    def list(self, *, project: str | None = None) -> builtins.list[Record]:
        return [Record(item) for item in self._connection.items(path("sites"), project=project)]


class Projects:
    """``sites`` is a list of names, or ``"*"`` for every site, present and future."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str, sites: Iterable[str]) -> Record:
        body = {"name": name, "sites": _sites(sites)}
        return Record(self._connection.call("POST", path("projects"), body, repeatable=False))

    def get(self, name: str) -> Record:
        return Record(self._connection.call("GET", path("projects", name)))

    def change(self, name: str, *, sites: Iterable[str]) -> Record:
        """Replaces its sites. One that is left out is out of the project's runs at once."""
        return Record(self._connection.call("PATCH", path("projects", name), {"sites": _sites(sites)}))

    def delete(self, name: str) -> None:
        """Deletes a project that has no runs, and revokes its tokens."""
        self._connection.call("DELETE", path("projects", name), repeatable=False)

    def list(self) -> builtins.list[Record]:
        return [Record(item) for item in self._connection.items(path("projects"))]


class Tokens:
    """A site's own token is named ``site:NAME``."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(
        self,
        name: str,
        role: str,
        *,
        site: str | None = None,
        project: str | None = None,
        expires_in: float | None = None,
    ) -> Record:
        """``role`` is admin, lead, viewer or site. The result's ``token`` is shown this once.

        A lead needs a ``project``, and a viewer may have one.
        """
        body = {"name": name, "role": role, "site": site, "expires_in": expires_in}
        body |= {} if project is None else {"project": project}  # An older coordinator refuses the key.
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


def _sites(sites: Iterable[str]) -> str | list[str]:
    return sites if isinstance(sites, str) else list(sites)
