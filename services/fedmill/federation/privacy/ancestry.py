"""What a run inherits with a model that it copies from another.

``Run.ancestry`` is a copy, so that deleting an ancestor changes nothing. It has ``runs``, the nearest first;
``gap``, which says why there is no guarantee over them, or is null; and ``precision``, their Σ 1/z² for a site.
"""

from sqlalchemy import func, select

from fedmill.federation.lookup import spec_of
from fedmill.federation.privacy import accounts
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Model, Run, SiteAccount
from fedmill_client.privacy import accounting
from fedmill_client.privacy.steps import History, Steps, from_json, merged, to_json

MOST_NAMED = 100
_FOREIGN = "a run of another project"


def recognise(tx: Transaction, run: Run, sha256: str) -> Json | None:
    """The origin of a private run's uploaded model, if that is the export of a private run in its project."""
    if spec_of(run).privacy is None:
        return None
    alike = select(Run, Model).where(
        Run.project == run.project, Model.run_id == Run.id, Model.sha256 == sha256
    )
    for source, model in tx.execute(alike.order_by(Model.id).limit(MOST_NAMED)).all():
        if model.parent is None and model.origin is None:
            return None  # These bytes, such as all zeros, were known before any training gave them.
        if model.parent is not None and spec_of(source).privacy:
            return {"run": source.name, "model": model.name}
    return None


def inherit(tx: Transaction, run: Run, origin: Json, sha256: str) -> None:
    """Takes over all that the source has spent so far, since the choice of a model may rest on later rounds."""
    its_model = (Model.run_id == Run.id, Model.name == origin["model"], Model.sha256 == sha256)
    found = tx.execute(select(Run, Model.parent).where(Run.name == origin["run"], *its_model)).first()
    if found is None:
        run.ancestry = {"runs": [], "gap": "an ancestor was deleted while it was copied", "precision": 0.0}
        return
    source, is_trained = found
    if not is_trained and source.ancestry is None:
        return
    earlier = source.ancestry or {"runs": [], "gap": None, "precision": 0.0}
    names = [source.name, *earlier["runs"]][:MOST_NAMED] if source.project == run.project else [_FOREIGN]
    own, theirs = spec_of(run).privacy, spec_of(source).privacy
    gap = earlier["gap"]
    if theirs is None:
        gap = "an ancestor was not private"
    elif own and own.unit != theirs.unit:
        gap = gap or f"an ancestor's unit of privacy was the {theirs.unit}"
    elif spec_of(source).auxiliary:
        gap = gap or "an ancestor had auxiliary tensors, which take no noise"
    precision = earlier["precision"] + accounting.precision(accounts.history(source))
    run.ancestry = {"runs": names, "gap": gap, "precision": precision}
    if (privacy := spec_of(run).record_privacy) and not gap:
        for old in accounts.of_sites(tx, source):
            steps = merged(from_json(old.inherited), from_json(old.steps))
            account = accounts.open_for(tx, run, old.site)
            is_same = theirs is not None and theirs.delta == privacy.delta
            account.inherited = to_json(steps)
            account.epsilon_total = old.epsilon_total if is_same else accounting.epsilon(steps, privacy.delta)


def gap(run: Run) -> str | None:
    """Why a private run has no ``epsilon_total``."""
    return run.ancestry["gap"] if spec_of(run).privacy and run.ancestry else None


def history(run: Run, account: SiteAccount | None) -> History:
    """What is charged to a site over the run and its ancestors. Their unsampled releases come as one."""
    inherited = from_json(account.inherited if account else None)
    if spec_of(run).site_privacy and run.ancestry and run.ancestry["precision"]:
        inherited = (Steps(run.ancestry["precision"] ** -0.5, 1.0, 1),)
    return merged(inherited, accounts.history(run, account))


def epsilon_total(tx: Transaction, run: Run) -> float | None:
    spec = spec_of(run)
    if spec.privacy is None or gap(run):
        return None
    if spec.record_privacy:
        worst = select(func.max(SiteAccount.epsilon_total)).where(SiteAccount.run_id == run.id)
        return tx.scalar(worst) if run.ancestry else run.epsilon
    precision = accounting.precision(accounts.history(run)) + (run.ancestry or {}).get("precision", 0)
    if precision and (run.ancestry or run.failed_releases):
        return accounting.gaussian_epsilon(precision**-0.5, spec.privacy.delta)
    return run.epsilon
