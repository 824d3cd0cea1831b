"""Doing jobs until none is left."""

import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

from structlog.contextvars import bind_contextvars, clear_contextvars

from fedmill.aggregation.devices import describe_device, resolve_device
from fedmill.chores import Chores
from fedmill.federation import jobs, orders, outcomes, reconciler, workers
from fedmill.federation.jobs import Claim
from fedmill.logs import log
from fedmill.storage.store import Store
from fedmill.worker.compute import compute
from fedmill_client.errors import NotFinite, Transient


@dataclass(frozen=True)
class Identity:
    name: str
    host: str
    device: str
    hardware: str

    @classmethod
    def of_this_process(cls, device: str) -> "Identity":
        host, device = socket.gethostname(), resolve_device(device)
        return cls(f"{host}:{os.getpid()}", host, device, describe_device(device))


def keep_house(store: Store, identity: Identity, chores: Chores) -> None:
    """Starts the chores of a process that works: its heartbeat, and the sweep of its scratch files."""

    def heartbeat() -> None:
        with store.write() as tx:
            workers.heartbeat(tx, identity.name, identity.host, identity.device, identity.hardware)

    chores.repeat("heartbeat", heartbeat, workers.HEARTBEAT_SECONDS)
    chores.repeat("scratch", lambda: reconciler.sweep_scratch(store), store.sweep_after / 4)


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
    threads: int | None = None

    def drain(self, stopping: Callable[[], bool]) -> None:
        while not stopping() and self.run_one():
            pass

    def run_one(self) -> bool:
        """Does one job, and says whether there was one."""
        with self.store.read() as tx:
            if not jobs.any_claimable(tx):
                return False
        with self.store.write() as tx:
            claim = jobs.claim(tx, self.identity.name, self.identity.device, self.lease_seconds)
        if claim is None:
            return False
        bind_contextvars(round=claim.round, stage=claim.stage, shard=claim.shard, attempt=claim.attempts)
        try:
            with Chores() as chores:
                chores.repeat("lease", lambda: self._renew(claim), self.lease_seconds / 4, at_once=False)
                self._attempt(claim)
        except NotFinite as error:
            with self.store.write() as tx:
                outcomes.refuse(tx, claim, error.detail)
        except Transient as error:
            log.warning("a job must wait", error=error.detail)
            with self.store.write() as tx:
                outcomes.postpone(tx, claim, error.detail)
        except Exception as error:
            log.exception("a job crashed")
            with self.store.write() as tx:
                outcomes.crash(tx, claim, f"{type(error).__name__}: {str(error)[:1000]!r}")
        finally:
            clear_contextvars()
        return True

    def _attempt(self, claim: Claim) -> None:
        if claim.attempts > jobs.MAX_ATTEMPTS:
            with self.store.write() as tx:
                outcomes.crash(tx, claim)
            return
        started = time.perf_counter()
        with self.store.read() as tx:
            order = orders.order_for(tx, claim)
        if order is None:
            return
        bind_contextvars(run=order.run)
        product = compute(self.store, claim, order, self.threads)
        seconds = time.perf_counter() - started
        with self.store.write() as tx:
            outcomes.commit(tx, claim, product, seconds)
        log.info("job.done", seconds=round(seconds, 4), device=claim.device)

    def _renew(self, claim: Claim) -> None:
        with self.store.write() as tx:
            jobs.renew(tx, claim, self.lease_seconds)
