"""The worker's loop: claims a job, computes it and records the outcome."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import tenacity
from structlog.contextvars import bind_contextvars, clear_contextvars

from fedmill.aggregation.devices import DeviceLost, OutOfDeviceMemory, describe_device, resolve_device
from fedmill.aggregation.masking import CannotOpen
from fedmill.aggregation.method.components import MissingPlugin
from fedmill.background import Background
from fedmill.federation import jobs, queue, sweeping, workers
from fedmill.federation.jobs.base import Workspace
from fedmill.federation.outcomes import Outcomes
from fedmill.federation.queue import Claim
from fedmill.logs import log
from fedmill.storage.outages import cause_of
from fedmill.storage.store import Expired, Store
from fedmill.storage.tables import Round, Run
from fedmill_client.errors import NotFinite, Transient, Unavailable

SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1, 60
"""Before a job that met a full disk or a service that is down is tried again."""


@dataclass(frozen=True)
class Identity:
    name: str
    host: str
    device: str
    hardware: str

    @classmethod
    def of_this_process(cls, device: str, hardware: str) -> "Identity":
        return cls(own_name(), socket.gethostname(), device, hardware)


def own_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def find_device(name: str) -> tuple[str, str]:
    """The device, which has been tried, and its description."""
    device = resolve_device(name)
    return device, describe_device(device)


def start_heartbeat(store: Store, identity: Identity, background: Background) -> None:
    """Also starts the sweep of this worker's scratch files."""

    def heartbeat() -> None:
        with store.write() as tx:
            workers.heartbeat(tx, identity.name, identity.host, identity.device, identity.hardware)

    with suppress(Transient):  # A worker that says it has started is listed already.
        heartbeat()
    background.repeat("heartbeat", heartbeat, workers.HEARTBEAT_SECONDS, at_once=False)
    background.repeat("scratch", lambda: sweeping.sweep_scratch(store), store.sweep_after / 4)


def sign_off(store: Store, identity: Identity) -> None:
    try:
        with store.write() as tx:
            workers.sign_off(tx, identity.name)
    except Transient as error:
        log.warning("could not sign off", error=error.detail)


@dataclass(frozen=True)
class Runner:
    store: Store
    identity: Identity
    lease_seconds: float
    shard_bytes: int
    threads: int | None = None

    def drain(self, stopping: Callable[[], bool]) -> None:
        while not stopping() and self.run_one(stopping):
            pass

    def run_one(self, stopping: Callable[[], bool] = lambda: False) -> bool:
        """Does one job, and says whether there was one. After ``DeviceLost``, this process can use no GPU."""
        with self.store.read() as tx:
            if not queue.any_claimable(tx):
                return False
        with self.store.write() as tx:
            claim = queue.claim(tx, self.identity.name, self.identity.device, self.lease_seconds)
        if claim is None:
            return False
        bind_contextvars(round=claim.round, stage=claim.stage, shard=claim.item, attempt=claim.attempts)
        try:
            with Background() as background:
                background.repeat("lease", lambda: self._renew(claim), self.lease_seconds / 4, at_once=False)
                self._attempt(claim, stopping)
        finally:
            clear_contextvars()
        return True

    def _attempt(self, claim: Claim, stopping: Callable[[], bool]) -> None:
        outcomes, record = Outcomes(claim, self.shard_bytes), partial(self._record, stopping)
        if claim.attempts > queue.MAX_ATTEMPTS:
            record(outcomes.crash)
            return
        started = time.perf_counter()
        try:
            kind = jobs.kind_of(claim.stage)
            with self.store.read() as tx:
                run, its_round = tx.get(Run, claim.run_id), tx.get(Round, (claim.run_id, claim.round))
                if run is None or its_round is None:
                    return
                bind_contextvars(run=run.name)
                given = kind.load(tx, run, its_round, claim)
            with self._own_faults(), Workspace(self.store, claim.device, self.threads) as workspace:
                result = kind.compute(given, workspace)
            seconds = time.perf_counter() - started
            event = (
                "job.done" if record(outcomes.commit, result, workspace.kept, seconds) else "job.superseded"
            )
            log.info(event, seconds=round(seconds, 4), device=claim.device)
        except (NotFinite, CannotOpen) as error:
            record(outcomes.give_up, error.detail)
        except (OutOfDeviceMemory, DeviceLost) as error:
            log.warning("a job's device failed it", error=error.detail, cause=cause_of(error))
            record(outcomes.device_fault, error)
            if isinstance(error, DeviceLost):
                raise
        except Transient as error:
            log.warning("a job must wait", error=error.detail, cause=cause_of(error))
            # A job that fills the disk must leave it free for as long again: others write there too.
            wait = min(max(time.perf_counter() - started, SHORTEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
            record(outcomes.postpone, error.detail, wait)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A plugin's sys.exit() must not end the worker.
            if record(outcomes.crash, f"{type(error).__name__}: {str(error)[:1000]!r}"):
                log.exception("a job crashed")
            else:
                log.info("job.superseded")

    @contextmanager
    def _own_faults(self) -> Iterator[None]:
        """A worker that is set up wrongly must not use up a job's attempts, and with them the round's updates."""
        try:
            yield
        except MissingPlugin as error:
            raise Unavailable(f"on worker {self.identity.name}, {error}") from error
        except FileNotFoundError as error:
            if any(self.store.blobs.keys(self.store.folder)):
                raise
            raise Unavailable(
                f"worker {self.identity.name} sees none of the coordinator's files; check its FEDMILL_STORAGE_URL"
            ) from error

    def _record(
        self, stopping: Callable[[], bool], outcome: Callable[..., bool | None], *details: object
    ) -> bool | None:
        """Waits for a database that is down or full, which then costs neither the work nor an attempt."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: (
                    isinstance(error, Transient) and not isinstance(error, Expired) and not stopping()
                )
            ),
            wait=tenacity.wait_exponential(multiplier=0.05, max=1),
        )

        def write() -> bool | None:
            with self.store.write() as tx:
                return outcome(tx, *details)

        return retrying(write)

    def _renew(self, claim: Claim) -> None:
        with self.store.write() as tx:
            queue.renew(tx, claim, self.lease_seconds)
