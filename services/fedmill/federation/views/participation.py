"""A site's standing in a run: what it is asked, whether it has declined, and the model that it can take home."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select

from fedmill.federation.access.tokens import Caller
from fedmill.federation.lookup import decline_of, spec_of
from fedmill.federation.models import downloads, retention
from fedmill.federation.states import RunState
from fedmill.federation.tasks import assignment
from fedmill.federation.views import site_spec
from fedmill.federation.views.base import Digest, ModelName, ProjectName, RunName, SiteName, TaskId, View
from fedmill.storage import tables
from fedmill.storage.store import Transaction

MOST_DECLINES = 100


class RunOutline(View):
    """What a site sees of a run that it may take part in."""

    name: RunName
    state: RunState


class RunOffer(RunOutline):
    """What a site needs to decide on a run."""

    id: int
    project: ProjectName
    app: Annotated[str | None, Field(examples=["sepsis-lstm"])]
    spec: Annotated[dict[str, Any], Field(examples=[{"name": "sepsis", "rounds": 20}])]
    """With no site's name or URI."""
    data: dict[str, Any] | None
    """This site's own data descriptor."""
    declined: Annotated[str | None, Field(examples=[None])]
    """This site's own reason, if it has declined the run."""


class Decline(View):
    site: SiteName
    reason: Annotated[str, Field(examples=["policy: projects does not list 'default'"])]
    at: datetime


class SiteModel(View):
    """A run's result, with what a site needs to put its own layers back."""

    run: RunName
    run_id: int
    site: SiteName
    model: ModelName
    """At `/v1/runs/{run}/models/{model}/weights`."""
    model_sha256: Digest
    model_size: int
    last_counted: TaskId | None
    """This site's latest task that went into the model's lineage."""
    frozen: list[str]
    local: list[str]
    buffers: list[str]
    auxiliary: list[str]


class SiteStates(View):
    """Which of the states that a site keeps by task are still needed, however old they are."""

    tasks: list[TaskId]
    """The site's `last_counted` for each model that has an alias or is in use."""
    ended: bool
    """Whether the run has ended."""


def offer(tx: Transaction, site: str, run: tables.Run) -> RunOffer:
    spec, decline = spec_of(run), decline_of(tx, run, site)
    return RunOffer.of(
        run,
        app=spec.app,
        spec=site_spec.of_run(run),
        data=spec.data and spec.data.descriptor(site),
        declined=decline and decline.reason,
    )


def declines(tx: Transaction, run: tables.Run) -> list[Decline]:
    query = select(tables.Decline).where(tables.Decline.run_id == run.id).order_by(tables.Decline.site)
    return [Decline.of(row) for row in tx.scalars(query.limit(MOST_DECLINES))] if run.declines else []


def site_states(tx: Transaction, run: tables.Run, site: str) -> SiteStates:
    models = filter(None, retention.needed_models(tx, run))
    tasks = filter(None, {assignment.last_counted(tx, run, site, model) for model in models})
    return SiteStates(tasks=sorted(tasks), ended=run.ended_at is not None)


def site_model(tx: Transaction, run: tables.Run, name: str, caller: Caller) -> SiteModel:
    assert caller.site is not None
    found = downloads.locate(tx, run, name, caller)
    return SiteModel.of(
        spec_of(run),
        run=run.name,
        run_id=run.id,
        site=caller.site,
        model=found.model,
        model_sha256=found.sha256,
        model_size=found.blob.size,
        last_counted=assignment.last_counted(tx, run, caller.site, found.model),
    )
