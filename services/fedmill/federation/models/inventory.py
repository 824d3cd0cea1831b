"""A run's models: versions, aliases and lineage."""

import re

from sqlalchemy import bindparam, delete, select, update

from fedmill.federation import events
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import is_storable, listing
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Alias, Model, Run
from fedmill_client.errors import Conflict, Invalid, NotFound, Pruned

INITIAL = "v0"
MAX_ALIASES = 100
_RESERVED = re.compile(r"initial|latest|best|v\d+|local-.*", re.IGNORECASE)
_BY_NAME = select(Model).where(Model.run_id == bindparam("run_id"), Model.name == bindparam("name"))


def local_name(site: str, round: int) -> str:
    """The name of the model that a site trained in a round."""
    return f"local-{site}-{round}"


def find(tx: Transaction, run_id: int, name: str | None) -> Model | None:
    """The model with this name. Aliases are not looked up."""
    return tx.scalar(_BY_NAME, {"run_id": run_id, "name": name})


def get(tx: Transaction, run_id: int, name: str | None) -> Model:
    """A model that a row of this run names."""
    return tx.scalars(_BY_NAME, {"run_id": run_id, "name": name}).one()


def aliases(tx: Transaction, run: Run) -> dict[str, str]:
    """Every alias, and the name of its model."""
    own = tx.execute(select(Alias.name, Alias.model).where(Alias.run_id == run.id).order_by(Alias.name))
    built_in = {"initial": run.latest and INITIAL, "latest": run.latest, "best": run.best}
    return {alias: model for alias, model in (*built_in.items(), *own) if model}


def locate(tx: Transaction, run: Run, name: str) -> Model:
    """The model with this name or alias."""
    if is_storable(name) and (model := find(tx, run.id, name)):
        return model
    known = aliases(tx, run)
    if name in known:
        return get(tx, run.id, known[name])
    if spec_of(run).analysis:
        raise NotFound(f"run {run.name!r} is an analysis, so it has no models; ask for its result")
    if not known:
        raise NotFound(f"run {run.name!r} has no models yet; upload its initial model")
    versions = INITIAL if run.versions == 1 else f"{INITIAL} to v{run.versions - 1}"
    hint = " (best appears once the spec has `best` and enough sites have reported)" if name == "best" else ""
    raise NotFound(
        f"run {run.name!r} has no model {name[:80]!r}{hint}; it has {versions}, "
        f"and the aliases {listing(known, most=20)}"
    )


def weights_key(model: Model) -> str:
    if model.blob is None:
        raise Pruned(f"the weights of {model.name} were pruned under keep_models; an alias keeps a model")
    return model.blob


def add_version(tx: Transaction, run: Run, model: Model) -> Model:
    """Gives the model the next version's name, and makes it ``latest``."""
    model.run_id, model.name, model.parent, model.in_lineage = run.id, f"v{run.versions}", run.latest, True
    run.versions += 1
    run.latest = model.name
    tx.add(model)
    tx.flush()
    return model


def move_latest(tx: Transaction, run: Run, target: Model) -> None:
    """Makes another version ``latest``, and marks its lineage."""
    parents = dict(tx.execute(select(Model.name, Model.parent).where(Model.run_id == run.id)).all())
    lineage: list[dict[str, str]] = []
    name: str | None = target.name
    while name is not None:
        lineage.append({"ancestor": name})
        name = parents[name]
    of_run = update(Model).where(Model.run_id == run.id)
    tx.connection().execute(of_run.values(in_lineage=False))
    tx.connection().execute(
        of_run.where(Model.name == bindparam("ancestor")).values(in_lineage=True), lineage
    )
    run.latest = target.name


def set_alias(tx: Transaction, run: Run, alias: str, name: str) -> Model:
    _refuse_reserved(alias)
    model = locate(tx, run, name)
    weights_key(model)
    own = [known for known in aliases(tx, run) if not _RESERVED.fullmatch(known)]
    if alias not in own and len(own) >= MAX_ALIASES:
        raise Conflict(f"a run can have {MAX_ALIASES} aliases; remove one")
    tx.merge(Alias(run_id=run.id, name=alias, model=model.name))
    events.record(tx, run, "alias.set", alias=alias, model=model.name)
    return model


def remove_alias(tx: Transaction, run: Run, alias: str) -> None:
    _refuse_reserved(alias)
    if not tx.scalar(delete(Alias).where(Alias.run_id == run.id, Alias.name == alias).returning(Alias.name)):
        raise NotFound(f"run {run.name!r} has no alias {alias!r}")
    events.record(tx, run, "alias.removed", alias=alias)


def _refuse_reserved(alias: str) -> None:
    if _RESERVED.fullmatch(alias):
        raise Invalid(f"{alias!r} is a name that fedmill gives; choose another, such as 'production'")
