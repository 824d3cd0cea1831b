"""Declarations of DP-SGD steps, a run's privacy statement, and a site's ledger."""

from typing import Annotated, Any

from fastapi import Path
from pydantic import Field

from fedmill.coordinator import declarations, guard
from fedmill.coordinator.call import ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, RunName, TaskId
from fedmill.federation.access.authorization import Action
from fedmill.federation.privacy.declarations import Declaration
from fedmill.federation.views import ledger, statement
from fedmill_client.privacy.steps import declared

router = guard.router("Privacy")
_STEPS = {"noise_multiplier": 1.1, "sample_rate": 0.01, "steps": 100}


class DeclarationRequest(Body):
    id: Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$", examples=["first"])]
    """Names one update of this task. Repeating a request costs nothing; a new update needs a new id."""
    dp_steps: Annotated[dict[str, Any] | list[dict[str, Any]], Field(examples=[_STEPS])]


@router.post("/tasks/{id}/dp_steps", status_code=204, **allow(Action.TAKE_PART))
async def declare_steps(call: ThisCall, id: TaskId, body: DeclarationRequest) -> None:
    """Charges an update's steps before it leaves. `budget_spent` says that it must not leave, and costs nothing.

    An upload whose metadata repeats these steps is not charged again. A secure round's offer needs this first.
    """
    steps = await call.transfers.parsers.run(lambda: declared(body.dp_steps))
    await declarations.charge(call, id, Declaration(steps, body.id, ahead=True))


@router.get("/runs/{run}/privacy", **allow(Action.READ))
async def get_privacy_statement(call: ThisCall, run: RunName) -> statement.Statement:
    """What the run guarantees, whom it trusts, what it leaves out, and the figures from which ε follows."""
    return await call.read_run(run, statement.show)


@router.get("/sites/{site}/privacy", **allow(Action.READ))
async def get_privacy_ledger(
    call: ThisCall, site: Annotated[str, Path(description="The site's name.", examples=["oslo"])]
) -> ledger.Ledger:
    """Every run that has used the site's data, deleted ones too, and their total for each unit."""
    entries = await call.read(lambda tx: ledger.read(tx, call.caller, site))
    return await call.transfers.parsers.run(lambda: ledger.show(site, call.caller.project, entries))
