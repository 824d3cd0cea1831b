"""The client, for sites and operators alike."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import platformdirs

from fedmill_client.data import SiteData
from fedmill_client.errors import Invalid, NotFound, Pruned, RunOver
from fedmill_client.operator.access import Sites, Tokens
from fedmill_client.operator.context import Context
from fedmill_client.operator.records import Event
from fedmill_client.operator.runs import Runs
from fedmill_client.records import Record
from fedmill_client.site.outlet import Outlet
from fedmill_client.site.task import Task
from fedmill_client.transport.connection import BRIEF, ENDLESS, Connection, PathLike, log, path
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire.values import ValueType

DEFAULT_URL = "http://127.0.0.1:8000"
POLL_SECONDS = 30
"""Below the idle timeout of the usual proxies."""


class Client:
    """A connection to a coordinator. What it may do follows from its token.

    ``url``, ``token``, ``cache_dir``, ``ca`` and ``cert`` default to the environment's ``FEDMILL_URL``,
    ``FEDMILL_TOKEN``, ``FEDMILL_CACHE_DIR``, ``FEDMILL_CA`` and ``FEDMILL_CERT``.

    Args:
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
        self._connection = Connection(
            url or os.environ.get("FEDMILL_URL") or DEFAULT_URL,
            token,
            ca or os.environ.get("FEDMILL_CA"),
            cert or os.environ.get("FEDMILL_CERT"),
            patience,
        )
        cache_dir = cache_dir or os.environ.get("FEDMILL_CACHE_DIR") or platformdirs.user_cache_dir("fedmill")
        self._cache = cache = Cache(Path(cache_dir).expanduser(), self._connection)
        outlet = Outlet(self._connection, cache, _several(never_send))
        self._task = partial(Task, outlet=outlet, cache=cache, data=data or SiteData(), types=tuple(types))
        self.sites = Sites(self._connection)
        self.tokens = Tokens(self._connection)
        self.runs = Runs(Context(self._connection, cache, outlet, tuple(types)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def tasks(self, run: str, kinds: Sequence[str] = ("train",), *, follow: bool = False) -> Iterator[Task]:
        """This site's tasks, one at a time. Waits for work, rides out restarts, and ends with the run.

        With ``follow`` it goes on waiting after the run has finished, for evaluations that an admin asks for.
        """
        site, run_id = None, None
        with suppress(RunOver):
            task = self._first_task(run, kinds, follow, ENDLESS)
            # From here on the run is known to have existed, so a 404 means that it has been deleted.
            with suppress(NotFound):
                while True:
                    run_id = run_id if task is None else task.get("run_id")
                    if task is not None and _fetch_model(self._cache, task):
                        site = task.site
                        yield task
                    task = self._poll(run, kinds, follow, POLL_SECONDS, ENDLESS, run_id)
        if site is not None:
            self._cache.clear(run, site)

    def next_task(self, run: str, *, wait: float = 0, kinds: Sequence[str] = ("train",)) -> Task | None:
        """This site's task, or None if there is none within ``wait`` seconds or the run is over."""
        until = time.monotonic() + wait
        with suppress(RunOver):
            task = self._first_task(run, kinds, False, wait)
            while task is None and (left := until - time.monotonic()) > 0:
                task = self._poll(run, kinds, False, left, max(left, BRIEF))
            return task
        return None

    def task(self, id: str) -> Task:
        """One of this site's tasks, by the id that another process was given."""
        return self._task(self._connection.call("GET", path("tasks", id), patience=ENDLESS))

    def whoami(self) -> Record:
        """The token's ``name``, ``role`` and ``site``."""
        return Record(self._connection.call("GET", path("whoami")))

    def workers(self) -> list[Record]:
        return [Record(item) for item in self._connection.items(path("workers"))]

    def events(self, *, after: int | None = None, tail: int | None = None) -> Iterator[Event]:
        """The events of every run, and of sites and tokens."""
        return map(Event, self._connection.items(path("events"), cursor=after, tail=tail))

    def _first_task(self, run: str, kinds: Sequence[str], follow: bool, wait: float) -> Task | None:
        """Waits for the run to exist, and asks it once."""
        until, warned = time.monotonic() + wait, False
        while True:
            try:
                return self._poll(run, kinds, follow, 0, max(wait, BRIEF))
            except NotFound as error:
                if not warned:
                    log.warning("%s; waiting for it", error)
                warned, left = True, until - time.monotonic()
                time.sleep(min(max(left, 0), 1))
                if left <= 1:
                    return None

    def _poll(
        self,
        run: str,
        kinds: Sequence[str],
        follow: bool,
        wait: float,
        patience: float,
        run_id: int | None = None,
    ) -> Task | None:
        params: dict[str, Any] = {
            "wait": round(min(wait, POLL_SECONDS), 3),
            "kinds": ",".join(_several(kinds)),
        }
        fields = self._connection.of_run(run_id).call(
            "POST", path("runs", run, "tasks"), patience=patience, follow=follow, **params
        )
        return None if fields is None else self._task(fields)


def _fetch_model(cache: Cache, task: Task) -> bool:
    """Downloads it before the site's code asks, since the model of a task that closes meanwhile may be pruned."""
    try:
        with cache.model_of(task):
            return True
    except Pruned as error:
        log.warning("site %s was too late: %s", task.site, error)
        return False


def _several(names: Sequence[str]) -> tuple[str, ...]:
    """A lone string is one name, not a sequence of letters."""
    return (names,) if isinstance(names, str) else tuple(names)
