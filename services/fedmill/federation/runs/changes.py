"""Changes the spec of a run that lasts, and takes a finished one on to more rounds."""

from fedmill.federation import events, lookup, topics
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations
from fedmill.federation.names import listing
from fedmill.federation.rounds import clock
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import commands, exhaustion, home, lifecycle, membership
from fedmill.federation.runs.commands import Prepared
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.spec import Spec, schedule
from fedmill.federation.states import RoundState, RunState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Round, Run
from fedmill_client.errors import Conflict, InvalidSpec

_QUORUM_KEYS = ("updates_per_round", "min_updates", "deadline", "grace")


def prepare(run: Run, changes: Json) -> Prepared:
    """A null restores a key's default."""
    if "sites" in changes and _waits_for_whole_project(run):
        changes = {"updates_per_round": None} | changes
    document = {key: value for key, value in (run.spec | changes).items() if value is not None}
    prepared = commands.prepare(document, run.project_sites, run.revision)
    _require_effect(run, spec_of(run), prepared.spec)
    return prepared


def change(
    tx: Transaction, run: Run, changes: Json, prepared: Prepared, shard_bytes: int, *, now: bool = False
) -> None:
    """With ``now``, a lowered quorum holds for the open rounds too."""
    if run.ended_at:
        remedy = (
            "extend it first" if run.state == RunState.FINISHED else "start a new run from one of its models"
        )
        raise Conflict(f"run {run.name!r} is {run.state}; {remedy}")
    prepared = prepared if prepared.revision == run.revision else prepare(run, changes)
    spec, live = prepared.spec, lookup.live_rounds(tx, run)
    if spec.rounds is not None and spec.rounds < (begun := run.completed_rounds + len(live)):
        raise Conflict(f"rounds: {begun} are completed or under way, so it cannot be {spec.rounds}")
    if now and kind_of(run).pinned_sites(tx, run):
        raise Conflict(
            "every round of an analysis needs the sites of its first, so its quorum cannot be lowered"
        )
    events.record(tx, run, "run.changed", changes=changes, **({"now": True} if now else {}))
    with membership.following(tx, [run], shard_bytes):
        commands.set_spec(run, spec, prepared.round_limit if changes.get("rounds") else run.round_limit)
        if changes.get("rounds"):
            _go_on(run)
    for round in live if now else ():
        if round.state == RoundState.OPEN:
            _lower_quorum(tx, run, round)
    lifecycle.after_round(tx, run, shard_bytes)


def prepare_extension(run: Run, rounds: int) -> Prepared:
    if not kind_of(run).has_set_rounds:
        raise Conflict(f"run {run.name!r} takes the rounds that it needs, and cannot be extended")
    return prepare(run, {"rounds": rounds})


def extend(tx: Transaction, run: Run, rounds: int, prepared: Prepared) -> None:
    """Its next round starts from ``latest``, with the state that is stored there. Saying it twice does no harm."""
    if run.state != RunState.FINISHED:
        if run.state == RunState.RUNNING and spec_of(run).rounds == rounds and not run.stop_reason:
            return
        remedy = "start a new run from one of its models" if run.ended_at else "change its rounds instead"
        raise Conflict(f"run {run.name!r} is {run.state}, and only a finished run can be extended; {remedy}")
    if rounds <= run.completed_rounds:
        raise Conflict(f"rounds: is the new total, and {run.completed_rounds} are completed; it must be more")
    prepared = prepared if prepared.revision == run.revision else prepare_extension(run, rounds)
    commands.set_spec(run, prepared.spec, prepared.round_limit)
    _go_on(run)
    if not kind_of(run).needs_round(run, []):
        raise Conflict(f"run {run.name!r} has spent its privacy budget; another round would pass max_epsilon")
    evaluations.stop_waiting(tx, run)
    run.state, run.reason, run.ended_at = RunState.RUNNING, None, None
    events.record(tx, run, "run.extended", rounds=rounds)
    tx.signal(topics.RUNS)
    lifecycle.advance(tx, run)
    if run.round_limit == run.completed_rounds:
        raise Conflict(f"run {run.name!r} cannot go on: {exhaustion.note(tx, run)}")


def _waits_for_whole_project(run: Run) -> bool:
    """Under ``"*"`` that default is stored as a number. It still follows a change of ``sites``."""
    spec, pool = spec_of(run), run.project_sites
    is_open = spec.members is None and spec.sample is None
    return is_open and pool is not None and (spec.updates_per_round or 0) >= len(pool)


def _go_on(run: Run) -> None:
    """A run that was stopped early and is told to go on has its patience anew."""
    if run.stop_reason and run.round_limit > run.completed_rounds:
        run.stop_reason, run.patient_after = None, run.opened_rounds


def _require_effect(run: Run, old: Spec, new: Spec) -> None:
    """Refuses a change that would be stored and then do nothing."""
    added = home.named_sites(new) - home.named_sites(old)
    home.require_members(run.project, run.project_sites, added)
    if new.members is not None and (without := sorted(added - new.members)):
        raise InvalidSpec(f"sites: {listing(without)} would have no URI, and data cannot be changed")
    before, after = schedule.numbers_in(old.config), schedule.numbers_in(new.config)
    if overruled := [key for key in new.schedule if before.get(key) != after.get(key)]:
        raise InvalidSpec(f"{overruled[0]}: follows the run's schedule, which cannot be changed")


def _lower_quorum(tx: Transaction, run: Run, round: Round) -> None:
    """The round also takes the spec's deadline and grace, which say when the lower quorum is enough."""
    spec = spec_of(run)
    most, fewest = spec.quorum_for(spec.sample_size() if spec.members else round.sample)
    round.as_opened = round.as_opened or {key: getattr(round, key) for key in _QUORUM_KEYS}
    round.updates_per_round = max(min(round.updates_per_round, most), round.answers)
    round.min_updates = min(round.min_updates, fewest)
    if round.grace != spec.grace:
        # Past a secure round's offers, ``grace_at`` is the end of a phase's wait.
        round.grace, round.grace_at = spec.grace, round.grace_at if round.threshold else None
    if round.deadline != spec.deadline:
        round.deadline, round.deadline_at = spec.deadline, None
        if round.joined:
            clock.start_deadline(run, round)
    protocol_of(run).review(tx, run, round)
