"""An analysis: as many rounds of sums as it needs, each over the same sites, and then a result."""

from fedmill.federation import queue
from fedmill.federation.jobs import analyse
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import listing
from fedmill.federation.rounds import absence, steps, transitions
from fedmill.federation.runs.kinds.base import RunKind
from fedmill.federation.spec import Spec
from fedmill.federation.states import TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run


class Analysis(RunKind):
    """The first round closes by the spec's quorum. Every later one needs exactly the sites of the first."""

    task_kind = TaskKind.ANALYSE

    def applies(self, spec: Spec) -> bool:
        return spec.analysis is not None

    def require_ready(self, run: Run) -> None:
        steps.analysis_of(spec_of(run))

    def pinned_sites(self, tx: Transaction, run: Run) -> list[str] | None:
        row = steps.progress(tx, run)
        return row.sites if row else None

    def review(self, tx: Transaction, run: Run, live: list[Round]) -> None:
        if run.completed_rounds == run.round_limit or any(round.closed_at for round in live):
            return
        pinned = self.pinned_sites(tx, run)
        if pinned and (left := absence.among(tx, run, pinned)):
            has, it_is = ("has", "it is") if len(left) == 1 else ("have", "they are")
            analyse.stop(
                tx,
                run,
                f"{listing(sorted(left))} {has} left, and every round of an analysis must have the same sites; "
                f"resume the run once {it_is} back, or cancel it and create another",
            )

    def needs_round(self, run: Run, live: list[Round]) -> bool:
        return run.completed_rounds + len(live) < run.round_limit

    def open_round(self, tx: Transaction, run: Run) -> None:
        row = steps.progress(tx, run) or steps.begin(tx, run)
        round = transitions.open_next(tx, run)
        if row.sites:
            round.updates_per_round = round.min_updates = len(row.sites)

    def queue_job(self, tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
        round.shards = 1
        queue.enqueue(tx, run.id, round.number, analyse.STAGE, [0], "cpu")

    def conclude(self, tx: Transaction, run: Run) -> list[str] | None:
        row = steps.progress(tx, run)
        return [f"there is no result: {row.failure}"] if row and row.failure else []
