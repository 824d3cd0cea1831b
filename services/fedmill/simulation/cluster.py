"""A temporary coordinator, with a client for its admin and for each site."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedmill.server import Server
from fedmill.settings import Settings
from fedmill_client import Client

PATIENCE_SECONDS = 5


class LocalCluster:
    def __init__(self, server: Server, cache_dir: Path, client_options: Mapping[str, Any]) -> None:
        self.url, self.admin_token = server.url, server.admin_token
        self._options: dict[str, Any] = {
            "cache_dir": cache_dir,
            "patience": PATIENCE_SECONDS,
            **client_options,
        }
        self._tokens: dict[str, str] = {}
        self.admin = Client(self.url, self.admin_token, **{**self._options, "never_send": ()})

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
        with Client(self.url, self._tokens[name], **self._options | {"cache_dir": cache_dir}) as client:
            yield client
        for model in cache_dir.glob("*/*.model"):
            model.unlink()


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
            cluster = LocalCluster(server, Path(scratch, "cache"), client_options)
            with cluster.admin:
                yield cluster
