"""A temporary coordinator, with a client for its admin and for each site."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fedmill.server import Server
from fedmill.settings import Settings
from fedmill_client import Client
from fedmill_client.site.policy import Policy
from fedmill_client.site.state import StateDirectory, safe_name

PATIENCE_SECONDS = 5


class LocalCluster:
    def __init__(self, server: Server, scratch: Path, client_options: Mapping[str, Any]) -> None:
        self.url, self.admin_token = server.url, server.admin_token
        self._options: dict[str, Any] = {
            "cache_dir": scratch / "cache",
            # The environment's policy and state directory may be those of a real site.
            "policy": Policy.absent(),
            "patience": PATIENCE_SECONDS,
            **client_options,
        }
        self._tokens: dict[str, str] = {}
        self._states = scratch / "state"
        self.declined: set[str] = set()
        """The sites that have declined. To give one another turn would put it back in the run."""
        self._lingering: list[tuple[str, Client]] = []
        """The clients whose turn is over, and whose part in a secure round was not."""
        admin: dict[str, Any] = {"never_send": (), "policy": Policy.absent(), "state_dir": self._state("")}
        self.admin = Client(self.url, self.admin_token, **self._options | admin)

    def enrol(self, names: Iterable[str]) -> None:
        """A site that an earlier simulation left in the data directory gets a new token."""
        wanted, known = set(names), {site.name for site in self.admin.sites.list()}
        new = sorted(wanted - known)
        for start in range(0, len(new), 10_000):
            self._tokens |= {
                site.name: site.token for site in self.admin.sites.create_many(new[start : start + 10_000])
            }
        self._tokens |= {name: self.admin.tokens.rotate(f"site:{name}").token for name in wanted & known}

    @contextmanager
    def site(self, name: str) -> Iterator[Client]:
        """A client for one turn, so that thousands of sites need no more connections and models than are at work."""
        cache_dir = self._options["cache_dir"] / name
        own = {"cache_dir": cache_dir, "state_dir": self._state(name)}
        with ExitStack() as turn:
            client = turn.enter_context(Client(self.url, self._tokens[name], **self._options | own))
            yield client
            if client._outlet.busy:
                self._lingering.append((name, client))
                turn.pop_all()
        if client._outlet.gate.declined:
            self.declined.add(name)
        for model in cache_dir.glob("*/*.model"):
            model.unlink()

    @property
    def in_phases(self) -> set[str]:
        """The sites that are going through a secure round's phases."""
        return {name for name, client in self._lingering if client._outlet.busy}

    def close_sites(self, wait: bool) -> None:
        while self._lingering:
            self._lingering.pop()[1]._close(wait=wait)

    def _state(self, name: str) -> StateDirectory:
        return StateDirectory(self._states / safe_name(name), scratch=True)


@contextmanager
def local_cluster(
    data_dir: Path | None, port: int = 0, device: str = "auto", **client_options: Any
) -> Iterator[LocalCluster]:
    with tempfile.TemporaryDirectory(prefix="fedmill-") as scratch:
        # Not from the environment, whose settings may be those of a real deployment.
        settings = Settings.model_construct(
            data_dir=data_dir or Path(scratch, "data"), requests_per_second=1e9
        )
        with Server(settings, port=port, device=device).in_background() as server:
            cluster = LocalCluster(server, Path(scratch), client_options)
            with cluster.admin:
                try:
                    yield cluster
                finally:
                    cluster.close_sites(wait=False)
