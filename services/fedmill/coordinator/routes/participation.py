"""A site's say in a run: declining it, and taking its result home."""

from typing import Annotated, Literal

from fastapi import Path
from pydantic import Field

from fedmill.coordinator import guard
from fedmill.coordinator.call import TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, RunName
from fedmill.federation.access.authorization import Action
from fedmill.federation.runs import membership
from fedmill.federation.views import participation as views

router = guard.router("Tasks")


class DeclineRequest(Body):
    reason: Annotated[
        str, Field(min_length=1, max_length=2000, examples=["our ethics board has not approved this study"])
    ]
    budget_spent: Annotated[bool, Field(strict=True)] = False
    """The site has no privacy left to spend. A private run finishes once that leaves it no quorum."""


@router.post("/runs/{run}/decline", status_code=204, **allow(Action.TAKE_PART))
async def decline_run(call: ThisCall, settings: TheSettings, run: RunName, body: DeclineRequest) -> None:
    """Takes the site out of the run, until it next asks this run by name for a task.

    Its open tasks close, it gets none of the run's models, and nothing waits for it once `min_updates` is met.
    """
    reason = body.reason.replace("\0", "\ufffd")  # Postgres refuses NUL in text.
    await call.write_run(
        run,
        lambda tx, row: membership.decline(
            tx, row, call.site, reason, settings.shard_bytes, budget_spent=body.budget_spent
        ),
    )


@router.get("/runs/{run}/site-models/{name}", **allow(Action.TAKE_PART))
async def get_site_model(
    call: ThisCall, run: RunName, name: Annotated[Literal["latest", "best"], Path(examples=["latest"])]
) -> views.SiteModel:
    """Which model is `latest`, or `best` once the run has finished, and which of the site's tasks it rests on."""
    return await call.read_run(run, lambda tx, row: views.site_model(tx, row, name, call.caller))


@router.get("/runs/{run}/site-states", **allow(Action.TAKE_PART))
async def get_site_states(call: ThisCall, run: RunName) -> views.SiteStates:
    """The site's tasks that models still in use rest on. A site asks this before it deletes old state."""
    return await call.read_run(run, lambda tx, row: views.site_states(tx, row, call.site))
