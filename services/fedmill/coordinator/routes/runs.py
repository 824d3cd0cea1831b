"""Creating and steering runs."""

from collections.abc import Callable
from typing import Annotated

import fastapi
from pydantic import Field, SkipValidation

from fedmill.coordinator import guard
from fedmill.coordinator.call import Call, TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, Paging, RunName
from fedmill.coordinator.routes import projects
from fedmill.coordinator.routes.projects import OfProject
from fedmill.federation.access.authorization import Action
from fedmill.federation.runs import changes, commands, home, stopping
from fedmill.federation.spec import Spec, SpecChanges
from fedmill.federation.spec.fields import Positive
from fedmill.federation.views import runs as views
from fedmill.federation.views.base import Page
from fedmill.federation.views.participation import RunOffer, RunOutline
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run

router = guard.router("Runs")

_BASE = {"name": "sepsis", "rounds": 20, "sites": ["oslo", "bergen"], "config": {"lr": 0.05}}
_SPECS = {
    "FedAvg": _BASE,
    "FedAdam with clipping, evaluated": {
        **_BASE,
        "filters": [{"type": "clip", "norm": "adaptive"}],
        "optimizer": {"type": "adam", "lr": 0.01},
        "evaluate": {"every": 1},
        "best": {"metric": "accuracy", "mode": "max"},
    },
    "A fleet, sampled": {**_BASE, "sites": "*", "sample": 100, "min_updates": 80, "deadline": 600},
}


class Extension(Body):
    rounds: Annotated[Positive, Field(examples=[40])]
    """The new total."""


class Rollback(Body):
    to: Annotated[str, Field(examples=["v3"])]
    """A version or an alias."""


@router.post("/runs", status_code=201, **allow(Action.MANAGE_RUNS))
async def create_run(
    call: ThisCall,
    document: Annotated[
        SkipValidation[Spec],
        fastapi.Body(openapi_examples={name: {"value": spec} for name, spec in _SPECS.items()}),
    ],
) -> views.Run:
    """Creates a run from its spec. Give it its initial model next, then start it."""
    project_sites = await call.read(lambda tx: home.sites_for(tx, call.caller, document))
    # Off the event loop: checking a spec may import plugins and run the privacy accountant.
    prepared = await call.transfers.parsers.run(lambda: commands.prepare(document, project_sites))
    return await call.write(lambda tx: views.show(tx, commands.create(tx, prepared, call.caller)))


@router.get("/runs", **allow(Action.LOOK_AROUND))
async def list_runs(
    call: ThisCall,
    window: Paging,
    project: OfProject = None,
    specs: Annotated[bool, fastapi.Query(description="For a site: add what each run asks of it.")] = False,
) -> Page[views.Run | RunOffer | RunOutline]:
    """The runs that the token can see. A site sees only those that it may take part in, and only in outline."""
    return await call.read(
        lambda tx: views.list_runs(tx, call.caller, window, projects.chosen(tx, call, project), specs=specs)
    )


@router.get("/runs/{run}", **allow(Action.READ))
async def get_run(call: ThisCall, run: RunName) -> views.Run:
    """A run, with one sentence on what it is waiting for."""
    return await call.read_run(run, views.show)


@router.patch("/runs/{run}", **allow(Action.MANAGE_RUNS))
async def change_run(
    call: ThisCall,
    settings: TheSettings,
    run: RunName,
    body: Annotated[SpecChanges, fastapi.Body(examples=[{"rounds": 40, "config": {"lr": 0.01}}])],
    now: Annotated[bool, fastapi.Query(description="A lowered quorum holds for the open round too.")] = False,
) -> views.Run:
    """Changes the rounds, config, quorum or deadline from the next round on, and the sites at once."""
    keys = body.model_dump(exclude_unset=True)
    prepared = await call.read_run(run, lambda _, row: changes.prepare(row, keys))
    return await _steer(
        call, run, lambda tx, row: changes.change(tx, row, keys, prepared, settings.shard_bytes, now=now)
    )


@router.delete("/runs/{run}", status_code=204, **allow(Action.MANAGE_RUNS))
async def delete_run(call: ThisCall, run: RunName) -> None:
    """Deletes a run that is not under way, with its models and records. Its events stay."""
    await call.write_run(run, commands.remove)


@router.post("/runs/{run}/start", **allow(Action.MANAGE_RUNS))
async def start_run(call: ThisCall, run: RunName) -> views.Run:
    """Opens the first round. The run needs its initial model."""
    return await _steer(call, run, lambda tx, row: commands.command(tx, row, "start"))


@router.post("/runs/{run}/pause", **allow(Action.MANAGE_RUNS))
async def pause_run(call: ThisCall, run: RunName) -> views.Run:
    """Stops new tasks and the clock. Open tasks can still be answered."""
    return await _steer(call, run, lambda tx, row: commands.command(tx, row, "pause"))


@router.post("/runs/{run}/resume", **allow(Action.MANAGE_RUNS))
async def resume_run(call: ThisCall, run: RunName) -> views.Run:
    """Goes on from a pause. Deadlines move by the length of the pause."""
    return await _steer(call, run, lambda tx, row: commands.command(tx, row, "resume"))


@router.post("/runs/{run}/cancel", **allow(Action.MANAGE_RUNS))
async def cancel_run(call: ThisCall, run: RunName) -> views.Run:
    """Ends the run for good. The round under way fails, and the models stay."""
    return await _steer(call, run, lambda tx, row: commands.command(tx, row, "cancel"))


@router.post("/runs/{run}/finish", **allow(Action.MANAGE_RUNS))
async def finish_run(call: ThisCall, run: RunName) -> views.Run:
    """Ends training now, with `latest` as the last model. The run is `finished` after its final evaluation."""
    return await _steer(call, run, stopping.finish)


@router.post("/runs/{run}/extend", **allow(Action.MANAGE_RUNS))
async def extend_run(call: ThisCall, run: RunName, body: Extension) -> views.Run:
    """Takes a finished run on to more rounds, with its optimizer's state and its privacy account."""
    prepared = await call.read_run(run, lambda _, row: changes.prepare_extension(row, body.rounds))
    return await _steer(call, run, lambda tx, row: changes.extend(tx, row, body.rounds, prepared))


@router.post("/runs/{run}/rollback", **allow(Action.MANAGE_RUNS))
async def roll_back_run(call: ThisCall, run: RunName, body: Rollback) -> views.Run:
    """Makes an earlier model of a paused run `latest`, with its optimizer and filter state.

    The round under way fails. History, `completed_rounds` and the privacy spent stay as they are.
    """
    return await _steer(call, run, lambda tx, row: commands.rollback(tx, row, body.to))


async def _steer(call: Call, name: str, change: Callable[[Transaction, Run], None]) -> views.Run:
    def change_and_show(tx: Transaction, run: Run) -> views.Run:
        change(tx, run)
        return views.show(tx, run)

    return await call.write_run(name, change_and_show)
