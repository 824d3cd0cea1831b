"""The interface of a kind of run."""

from abc import ABC, abstractmethod

from fedmill.federation.spec import Spec
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run


class RunKind(ABC):
    """Holds no state, and is called with the run locked."""

    @abstractmethod
    def applies(self, spec: Spec) -> bool: ...

    @abstractmethod
    def require_ready(self, run: Run) -> None:
        """Raises ``Conflict`` if the run cannot start yet."""

    @abstractmethod
    def needs_round(self, run: Run, live: list[Round]) -> bool:
        """Whether the run needs a round beyond those under way."""

    @abstractmethod
    def open_round(self, tx: Transaction, run: Run) -> None: ...

    @abstractmethod
    def queue_job(self, tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
        """Queues the work on a closed round, and sets the round's ``base``."""

    @abstractmethod
    def conclude(self, tx: Transaction, run: Run) -> list[str] | None:
        """After the last round: None while the run must wait, and then whatever did not go as planned."""
