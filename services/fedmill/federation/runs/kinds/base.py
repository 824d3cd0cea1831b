"""The interface of a kind of run."""

from abc import ABC, abstractmethod

from fedmill.federation.spec import Spec
from fedmill.federation.states import TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run


class RunKind(ABC):
    """Holds no state, and is called with the run locked."""

    task_kind = TaskKind.TRAIN
    """Of the tasks in its rounds."""
    has_set_rounds = False
    """Whether it has a result after any number of rounds, so that it can be finished early and extended."""

    @abstractmethod
    def applies(self, spec: Spec) -> bool: ...

    @abstractmethod
    def require_ready(self, run: Run) -> None:
        """Raises ``Conflict`` if the run cannot start yet."""

    def pinned_sites(self, tx: Transaction, run: Run) -> list[str] | None:
        """The sites that its rounds must have, all of them and no others, if it is bound to any."""
        return None

    def review(self, tx: Transaction, run: Run, live: list[Round]) -> None:  # noqa: B027
        """Pauses a running run that cannot go on."""

    @abstractmethod
    def needs_round(self, run: Run, live: list[Round]) -> bool:
        """Whether the run needs a round beyond those under way."""

    @abstractmethod
    def open_round(self, tx: Transaction, run: Run) -> None: ...

    @abstractmethod
    def queue_job(self, tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
        """Queues the work on a closed round, and sets the round's ``base`` or ``shards``."""

    @abstractmethod
    def conclude(self, tx: Transaction, run: Run) -> list[str] | None:
        """After the last round: None while the run must wait, and then whatever did not go as planned."""
