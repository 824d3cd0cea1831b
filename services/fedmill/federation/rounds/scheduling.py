"""Applies a spec's schedules. They go by a model's lineage, and so follow a rollback."""

from typing import Any

from sqlalchemy import select

from fedmill.federation.lookup import spec_of
from fedmill.federation.spec import Spec, schedule
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Model, Round, Run


def next_config(tx: Transaction, run: Run) -> dict[str, Any]:
    """For a round that opens now, and is not counted yet. Under ``async``, others may be ahead of it."""
    spec = spec_of(run)
    if not spec.schedule:
        return spec.config
    latest = tx.scalars(select(Model).where(Model.run_id == run.id, Model.name == run.latest)).one()
    return schedule.config_at(
        spec.schedule, spec.config, _step_after(latest) + run.opened_rounds - run.ended_rounds
    )


def scoring_config(tx: Transaction, run: Run, model: str | None) -> dict[str, Any]:
    """Today's config, with the scheduled keys as the model was trained with them."""
    spec = spec_of(run)
    if not spec.schedule:
        return spec.config
    its_round = select(Model.round).where(Model.run_id == run.id, Model.name == model).scalar_subquery()
    # A site's own model is in no round's name, so its round is that of the update that it was made of.
    number = int(model.rpartition("-")[2]) if model and model.startswith("local-") else its_round
    trained = tx.scalar(select(Round.config).where(Round.run_id == run.id, Round.number == number))
    if trained is None:
        return schedule.config_at(spec.schedule, spec.config, 1)
    then = schedule.numbers_in(trained)
    return schedule.with_numbers(spec.config, {key: then[key] for key in spec.schedule if key in then})


def method_after(spec: Spec, base: Model) -> Spec:
    """The spec for making a child of ``base``."""
    if (one := spec.schedule.get(schedule.SERVER_LR)) is None:
        return spec
    lr = one.at(_step_after(base), spec.optimizer.model_dump()["lr"])
    return spec.model_copy(update={"optimizer": spec.optimizer.model_copy(update={"lr": float(lr)})})


def _step_after(model: Model) -> int:
    return int((model.state or {}).get("steps", 0)) + 1
