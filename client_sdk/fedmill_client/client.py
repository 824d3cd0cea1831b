"""The client, for sites and operators alike."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

import platformdirs

from fedmill_client.data import SiteData
from fedmill_client.errors import Invalid
from fedmill_client.operator.access import Projects, Sites, Tokens
from fedmill_client.operator.context import Context
from fedmill_client.operator.records import Event
from fedmill_client.operator.runs import Runs
from fedmill_client.records import Record
from fedmill_client.site.gate import Gate
from fedmill_client.site.intake import Intake
from fedmill_client.site.outlet import Outlet
from fedmill_client.site.policy import Policy, Source
from fedmill_client.site.site_model import SiteModel
from fedmill_client.site.state import StateDirectory
from fedmill_client.site.task import Task
from fedmill_client.transport.connection import Connection, PathLike, path
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire.values import ValueType

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A connection to a coordinator. What it may do follows from its token.

    ``url``, ``token``, ``policy``, ``state_dir``, ``cache_dir``, ``ca`` and ``cert`` default to the
    environment's ``FEDMILL_URL``, ``FEDMILL_TOKEN``, ``FEDMILL_POLICY`` and so on.

    Args:
        policy: Which runs this site joins and what may leave it: the policy's keys, or a file of them.
        state_dir: Where the site keeps its audit and its state. By default it is under the user's state
            directory, by coordinator and site, and has an audit only if there is a policy.
        never_send: Patterns of tensors that never leave this machine, whatever a spec says.
        data: What ``task.data()`` may read.
        types: The user's own classes that may travel in ``config`` and ``extras``.
        patience: Seconds to keep retrying an outage. By default a site's work is retried without end,
            and an operator's call for ten seconds.
        ca: A PEM file of the authorities to trust, in place of the public ones.
        cert: A client certificate: one PEM file with its key, or a pair of files.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        policy: Source | Policy | None = None,
        state_dir: PathLike | StateDirectory | None = None,
        never_send: Sequence[str] = (),
        data: SiteData | None = None,
        types: Sequence[ValueType] = (),
        cache_dir: PathLike | None = None,
        patience: float | None = None,
        ca: PathLike | None = None,
        cert: PathLike | tuple[PathLike, PathLike] | None = None,
    ) -> None:
        token = token or os.environ.get("FEDMILL_TOKEN")
        if not token or token.isspace():
            raise Invalid("there is no token: pass one, or set FEDMILL_TOKEN")
        if policy is None:
            policy = os.environ.get("FEDMILL_POLICY") or Policy.absent()
        policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self._connection = Connection(
            url or os.environ.get("FEDMILL_URL") or DEFAULT_URL,
            token,
            ca or os.environ.get("FEDMILL_CA"),
            cert or os.environ.get("FEDMILL_CERT"),
            patience,
        )
        cache_dir = cache_dir or os.environ.get("FEDMILL_CACHE_DIR") or platformdirs.user_cache_dir("fedmill")
        self._cache = cache = Cache(Path(cache_dir).expanduser(), self._connection)
        gate = Gate(self._connection, cache, policy, state_dir or os.environ.get("FEDMILL_STATE_DIR") or None)
        self._outlet = outlet = Outlet(gate, _several(never_send))
        self._types = tuple(types)
        self._intake = Intake(outlet, data or SiteData(), self._types)
        self.sites = Sites(self._connection)
        self.projects = Projects(self._connection)
        self.tokens = Tokens(self._connection)
        self.runs = Runs(Context(self._connection, cache, outlet, tuple(types)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, *_: object) -> None:
        self._close(wait=kind is None)

    def close(self) -> None:
        """Waits for any update that is still on its way in the background."""
        self._close(wait=True)

    def tasks(
        self, run: str | None = None, kinds: Sequence[str] = ("train",), *, follow: bool = False
    ) -> Iterator[Task]:
        """This site's tasks, one at a time. Waits for work, rides out restarts, and ends with the run.

        With ``follow`` it goes on waiting after the run has finished, for evaluations that an admin asks for.
        If the site's policy refuses the run, it is declined and ``PolicyError`` is raised.

        With no ``run`` it serves all of the site's runs in turn, present and future, and never ends. A run
        that the policy refuses is then declined with a warning.
        """
        if run is None:
            return self._intake.of_all_runs(_several(kinds))
        return self._intake.of_run(run, _several(kinds), follow)

    def next_task(self, run: str, *, wait: float = 0, kinds: Sequence[str] = ("train",)) -> Task | None:
        """This site's task, or None if there is none within ``wait`` seconds or the run is over."""
        return self._intake.next_task(run, wait, _several(kinds))

    def task(self, id: str) -> Task:
        """One of this site's tasks, by the id that another process was given."""
        return self._intake.by_id(id)

    def model(self, run: str, which: Literal["latest", "best"] = "latest") -> SiteModel:
        """The run's result for this site, with its own layers. ``best`` is there once the run has finished."""
        if which not in ("latest", "best"):
            raise Invalid(f'a site can have the model "latest" or "best", not {which!r}')
        fields = self._connection.call("GET", path("runs", run, "site-models", which))
        return SiteModel(fields, self._outlet, self._types)

    def whoami(self) -> Record:
        """The token's ``name``, ``role``, ``site`` and ``project``."""
        return Record(self._connection.call("GET", path("whoami")))

    def workers(self) -> list[Record]:
        return [Record(item) for item in self._connection.items(path("workers"))]

    def outages(self) -> list[Record]:
        """What the coordinator cannot use just now: its blob store, its broker, or any worker."""
        return [Record(item) for item in self._connection.items(path("outages"))]

    def events(
        self, *, after: int | None = None, tail: int | None = None, project: str | None = None
    ) -> Iterator[Event]:
        """The events of every run, and of sites and tokens."""
        return map(Event, self._connection.items(path("events"), cursor=after, tail=tail, project=project))

    def _close(self, *, wait: bool) -> None:
        try:
            self._outlet.close(wait)
        finally:
            self._connection.close()


def _several(names: Sequence[str]) -> tuple[str, ...]:
    """A lone string is one name, not a sequence of letters."""
    return (names,) if isinstance(names, str) else tuple(names)
