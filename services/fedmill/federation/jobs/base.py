"""The interface of a kind of job."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from fedmill.aggregation.records import Source
from fedmill.federation.queue import Claim
from fedmill.storage.store import Blob, Store, Transaction
from fedmill.storage.tables import Job, Model, Round, Run, Update

JobInput = TypeVar("JobInput")
JobResult = TypeVar("JobResult")


class Held(NamedTuple):
    """A job whose claim is still good, with its run locked. ``device`` is where it ran."""

    run: Run
    round: Round
    job: Job
    device: str


class Workspace(ExitStack):
    """A job's files and device. Leaving the block removes its scratch files; ``kept`` are the blobs it made."""

    def __init__(self, store: Store, device: str, threads: int | None) -> None:
        super().__init__()
        self.store, self.device, self.threads = store, device, threads
        self.kept: list[Blob] = []

    def source(self, row: Model | Update) -> Source:
        if row.blob is None:
            raise FileNotFoundError("a file that the job needs has been removed")
        return self.store.blobs.source(row.blob, row.size)

    def scratch_file(self) -> Path:
        return self.enter_context(self.store.scratch_file())

    def keep(self, file: Path) -> Blob:
        self.kept.append(self.store.keep(file))
        return self.kept[-1]


class JobKind(ABC, Generic[JobInput, JobResult]):
    stages: tuple[str, ...]
    """The values of ``Job.stage`` that belong to this kind."""

    @abstractmethod
    def load(self, tx: Transaction, run: Run, round: Round, claim: Claim) -> JobInput: ...

    @abstractmethod
    def compute(self, given: JobInput, workspace: Workspace) -> JobResult:
        """Uses no database, and may be repeated. Import the engine in here: coordinators must not load it."""

    @abstractmethod
    def commit(self, tx: Transaction, held: Held, result: JobResult) -> None:
        """Records the result, once, and removes the job or marks it done."""

    @abstractmethod
    def give_up(self, tx: Transaction, held: Held, reason: str) -> None:
        """Records that there will be no result, and removes the job."""

    def avoid_device_fault(self, tx: Transaction, held: Held, error: Exception) -> bool:
        """Replaces the job with some that a GPU's error should spare, if it can. Otherwise the job waits."""
        return False
