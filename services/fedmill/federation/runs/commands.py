"""An operator's commands on a run: create, start, pause, roll back and delete."""

import secrets
import uuid
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from fedmill.aggregation.editions import CURRENT
from fedmill.federation import events, topics
from fedmill.federation.access.tokens import ROOT, Caller
from fedmill.federation.closing import close_tasks
from fedmill.federation.models import evaluations, inventory, retention
from fedmill.federation.privacy import ancestry, ledger
from fedmill.federation.rounds import clock, transitions
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import home, lifecycle
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.spec import Spec, parse_spec
from fedmill.federation.states import COMMANDS, RoundState, RunState
from fedmill.federation.uploads import parts
from fedmill.federation.uploads.spool import Upload
from fedmill.storage.store import Transaction
from fedmill.storage.tables import BLOB_COLUMNS, Json, Model, Round, Run, Task
from fedmill_client.errors import AlreadyExists, Conflict, Invalid


@dataclass(frozen=True)
class Prepared:
    """A checked spec, and how many rounds it will complete. ``revision`` is that of the run that it changes."""

    spec: Spec
    round_limit: int
    revision: str | None = None


def prepare(document: Any, project_sites: list[str] | None = None, revision: str | None = None) -> Prepared:
    """Slow for a private run, so hold no lock."""
    spec = parse_spec(home.with_quorum(document, project_sites), is_new=revision is None)
    return Prepared(spec, spec.affordable_rounds(spec.planned_rounds), revision)


def create(tx: Transaction, prepared: Prepared, caller: Caller = ROOT) -> Run:
    project = home.find(tx, caller, prepared.spec.project, lock="share")
    home.require_members(project.name, project.sites, home.named_sites(prepared.spec))
    spec = prepared.spec.model_copy(update={"project": project.name})
    if spec.seed is None:
        spec = spec.model_copy(update={"seed": secrets.randbits(32)})
    run = Run(name=spec.name, project=project.name, state=RunState.CREATED, edition=CURRENT.number)
    set_spec(run, spec, prepared.round_limit)
    tx.add(run)
    try:
        tx.flush()
    except IntegrityError:
        raise AlreadyExists(f"there is a run named {spec.name!r} already; choose another name") from None
    events.record(tx, run, "run.created")
    return run


def set_initial(tx: Transaction, run: Run, upload: Upload, origin: Json | None = None) -> tuple[Model, bool]:
    """Gives the run its first model. Also says whether that is new: the same bytes may come twice."""
    if existing := inventory.find(tx, run.id, inventory.INITIAL):
        if existing.sha256 != upload.sha256:
            raise AlreadyExists(
                f"run {run.name!r} has a different initial model already; models never change"
            )
        tx.discard(upload.blob.key)
        return existing, False
    if run.ended_at:
        raise Conflict(f"run {run.name!r} is {run.state}")
    run.layout, run.revision = dict(upload.header.layout), uuid.uuid4().hex
    model = Model(sha256=upload.sha256, size=upload.blob.size, blob=tx.adopt(upload.blob), origin=origin)
    inventory.add_version(tx, run, model)
    parts.drop(tx, run.id, parts.INITIAL)
    if source := origin or ancestry.recognise(tx, run, model.sha256):
        ancestry.inherit(tx, run, source, model.sha256)
    events.record(tx, run, "model.added", model=model.name, sha256=model.sha256, origin=origin)
    return model, True


def command(tx: Transaction, run: Run, name: str) -> None:
    """Starts, pauses, resumes or cancels the run. Saying it twice is the same as saying it once."""
    sources, target = COMMANDS[name]
    if run.state == target:
        return
    if run.state not in sources:
        possible = [other for other, (states, _) in COMMANDS.items() if run.state in states]
        remedy = f"; you can {' or '.join(possible)} it" if possible else ""
        raise Conflict(f"cannot {name} run {run.name!r}: it is {run.state}{remedy}")
    if target == RunState.PAUSED:
        clock.pause(tx, run)
    elif target == RunState.CANCELLED:
        lifecycle.end(tx, run, target)
    else:
        kind_of(run).require_ready(run)
        clock.start(tx, run)
        tx.signal(topics.RUNS)
        tx.signal(topics.tasks_of(run.name))
        lifecycle.advance(tx, run)


def rollback(tx: Transaction, run: Run, to: str) -> None:
    """Makes an earlier version, with the state that it was stored with, the start of the next round."""
    if run.state != RunState.PAUSED:
        raise Conflict(f"run {run.name!r} is {run.state}; a rollback needs a paused run")
    target = inventory.locate(tx, run, to)
    if target.site is not None:
        raise Invalid(f"to: {target.name} is one site's local model; name a version")
    inventory.weights_key(target)
    lifecycle.abandon_rounds(tx, run, f"the run was rolled back to {target.name}")
    evaluations.stop_waiting(tx, run)
    events.record(tx, run, "run.rolled_back", model=target.name, previous=run.latest)
    inventory.move_latest(tx, run, target)
    retention.tidy(tx, run)


def close_round(tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
    """Closes an open round with the updates that it has, so that a site which is gone does not cost them."""
    if round.closed_at is not None:
        return
    if round.state != RoundState.OPEN:
        raise Conflict(f"round {round.number} has {round.state}")
    if kind_of(run).pinned_sites(tx, run):
        raise Conflict(
            f"round {round.number} needs every site of the first round, or its sums would not agree"
        )
    protocol_of(run).require_closable(tx, run, round)
    protocol_of(run).close(tx, run, round)
    lifecycle.after_round(tx, run, shard_bytes)


def abandon_round(tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
    """Fails a round that has not ended, so that the next one trains anew."""
    if round.state == RoundState.FAILED:
        return
    if round.state == RoundState.COMPLETED:
        raise Conflict(f"round {round.number} has completed; to undo it, roll the run back")
    if round.number != (oldest := run.ended_rounds + 1):
        raise Conflict(f"rounds end in order, and round {oldest} has not ended yet")
    transitions.fail(tx, run, round, "it was abandoned")
    close_tasks(tx, run, Task.round == round.number)
    retention.tidy(tx, run)
    lifecycle.after_round(tx, run, shard_bytes)


def remove(tx: Transaction, run: Run) -> None:
    """Deletes the run with its models and records. Its events stay, and so does its part of each site's ledger."""
    if run.state in (RunState.RUNNING, RunState.PAUSED):
        raise Conflict(f"run {run.name!r} is {run.state}; cancel it before you delete it")
    ledger.preserve(tx, run)
    for column in BLOB_COLUMNS:
        tx.discard(*tx.scalars(select(column).where(column.class_.run_id == run.id)))
    events.record(tx, run, "run.deleted")
    tx.write_events()
    tx.signal(topics.tasks_of(run.name))
    tx.execute(delete(Run).where(Run.id == run.id))


def set_spec(run: Run, spec: Spec, limit: int) -> None:
    run.spec, run.revision, run.round_limit = spec.model_dump(mode="json"), uuid.uuid4().hex, limit
