"""One round at a time: each site trains once on the latest model, and a late update is refused."""

from fedmill.federation.closing import close_tasks
from fedmill.federation.rounds import sampling
from fedmill.federation.rounds.protocols.base import RoundProtocol
from fedmill.federation.spec import Spec
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, Task


class Synchronous(RoundProtocol):
    def applies(self, spec: Spec) -> bool:
        return spec.mode == "sync"

    def may_open(self, live: list[Round]) -> bool:
        return not live

    def offers_task(self, tx: Transaction, run: Run, site: str, live: list[Round], has_joined: bool) -> bool:
        return not has_joined and sampling.admits(tx, run, live[0], site)

    def round_for(self, tx: Transaction, run: Run, task: Task) -> tuple[Round, int]:
        return tx.get_one(Round, (run.id, task.round)), 0

    def close(self, tx: Transaction, run: Run, round: Round) -> None:
        super().close(tx, run, round)
        if round.accepted != round.joined:
            close_tasks(tx, run, Task.round == round.number)
