"""Sums a closed round of an analysis, and has the analysis make its next step or its result of that."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from fedmill.federation import events, topics
from fedmill.federation.closing import close_tasks
from fedmill.federation.jobs import unmasking
from fedmill.federation.jobs.base import Held, JobKind, Workspace
from fedmill.federation.lookup import layout_of, live_rounds, spec_of
from fedmill.federation.models import retention
from fedmill.federation.names import listing
from fedmill.federation.queue import Claim
from fedmill.federation.rounds import clock, steps, transitions
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.spec import Spec
from fedmill.federation.states import RoundState
from fedmill.storage import tables
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Round, Run, Update
from fedmill_client.analyses import AnalysisError, Result, Step, Sum
from fedmill_client.wire.header import Layout

STAGE = "analyse"


@dataclass(frozen=True)
class StepInput:
    spec: Spec
    step: Step
    layout: Layout
    updates: Sequence[Update]
    masked: unmasking.MaskedRound | None


@dataclass(frozen=True)
class NextStep:
    step: Step
    layout: dict[str, Sum]


class Analyse(JobKind[StepInput, NextStep | Result | AnalysisError]):
    stages = (STAGE,)

    def load(self, tx: Transaction, run: Run, round: Round, claim: Claim) -> StepInput:
        row = tx.get_one(tables.Analysis, run.id)
        updates = tx.scalars(
            select(Update).where(Update.run_id == run.id, Update.round == round.number)
        ).all()
        step = Step(row.request or {}, row.state or {})
        return StepInput(spec_of(run), step, layout_of(run), updates, unmasking.load(tx, run, round))

    def compute(self, given: StepInput, workspace: Workspace) -> NextStep | Result | AnalysisError:
        from fedmill.aggregation.engine.exact_sums import exact_sums

        analysis = steps.analysis_of(given.spec)
        if given.masked:
            sums = unmasking.exact_sums(given.masked, workspace)
        else:
            sums = exact_sums(map(workspace.source, given.updates), given.layout)
        try:
            outcome = analysis.advance(given.step, sums)
        except AnalysisError as error:
            return error
        # What cannot be stored must fail the job here, and not its commit.
        json.dumps(vars(outcome), allow_nan=False)
        return outcome if isinstance(outcome, Result) else NextStep(outcome, analysis.layout(outcome.request))

    def commit(self, tx: Transaction, held: Held, result: NextStep | Result | AnalysisError) -> None:
        run, round, job, device = held
        row = tx.get_one(tables.Analysis, run.id)
        summed = sorted(
            tx.scalars(select(Update.site).where(Update.run_id == run.id, Update.round == round.number))
        )
        if row.sites is not None and summed != row.sites:
            self.give_up(tx, held, f"its sum is not over the sites of the first round, {listing(row.sites)}")
            return
        row.sites, row.request, row.state = summed, None, None
        round.claimed_at, round.device = job.claimed_at, device
        run.completed_rounds += 1
        if isinstance(result, NextStep):
            steps.set_next(run, row, result.step, result.layout)
            round.rounds = run.round_limit  # Or its record would pass for that of the last round.
        elif isinstance(result, Result):
            row.result = _with_sites(result.document, summed, spec_of(run))
        else:
            row.failure = result.detail
        transitions.end(tx, run, round, RoundState.COMPLETED)
        events.record(tx, run, "round.completed", round=round.number, model=None, sha256=None)
        protocol_of(run).on_completed(tx, run)
        retention.tidy(tx, run)
        tx.signal(topics.tasks_of(run.name))

    def give_up(self, tx: Transaction, held: Held, reason: str) -> None:
        stop(tx, held.run, f"round {held.round.number} failed: {reason}")
        held.round.reason = reason


def stop(tx: Transaction, run: Run, reason: str) -> None:
    """Pauses the run and gives up its round. Once it is resumed, the step is asked anew."""
    clock.pause(tx, run, reason)
    for round in live_rounds(tx, run):
        transitions.fail(tx, run, round, reason)
    close_tasks(tx, run)
    retention.tidy(tx, run)


def note_changed_data(tx: Transaction, run: Run, site: str) -> None:
    stop(
        tx,
        run,
        f"the data of {site} has changed since the analysis began, or the site has lost its record of it, and every "
        "round must use the same data; put it back and resume the run, or cancel it and create another",
    )


def _with_sites(document: Json, summed: list[str], spec: Spec) -> Json:
    warnings = list(document.get("warnings", ()))
    if left_out := sorted((spec.members or frozenset()).difference(summed)):
        warnings.append(f"The first round closed without {listing(left_out)}, whose rows are in no figure.")
    return {"type": (spec.analysis or {})["type"], **document, "sites": summed, "warnings": warnings}
