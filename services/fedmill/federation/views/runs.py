"""Runs."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select

from fedmill.federation.access.authorization import visible, within
from fedmill.federation.access.tokens import Caller
from fedmill.federation.lookup import spec_of, warnings_of
from fedmill.federation.privacy import ancestry
from fedmill.federation.states import RunState
from fedmill.federation.views import participation, waiting
from fedmill.federation.views.base import ModelName, Page, ProjectName, RunName, View, Window, page
from fedmill.federation.views.participation import Decline, RunOffer, RunOutline
from fedmill.storage import tables
from fedmill.storage.store import Transaction

_COUNTED = ("calls", "missing", "null", "wrong_type", "blocked")


class Run(View):
    name: RunName
    state: RunState
    project: ProjectName
    id: int
    """Never used again, unlike the name. With it in the header `Fedmill-Run-Id`, a request reaches no other run."""
    reason: Annotated[str | None, Field(examples=[None])]
    """Why it paused or finished, if that was not as planned."""
    waiting_for: Annotated[str | None, Field(examples=["Round 4 has 6 of 8 updates; …"])]
    """One sentence on what must happen next. Null once the run has ended."""
    warnings: Annotated[list[str], Field(examples=[[]])]
    """Sentences on what the spec is allowed to say, but probably does not mean."""
    declined: Annotated[list[Decline], Field(examples=[[]])]
    """The first hundred sites that have declined it, with their reasons."""
    spec: Annotated[dict[str, Any], Field(examples=[{"name": "sepsis", "rounds": 20, "sites": ["oslo"]}])]
    """With every default filled in."""
    total_rounds: int
    """How many rounds it will complete: the spec's, or fewer if the privacy budget ends first."""
    completed_rounds: int
    current_round: int | None
    """The number of the oldest round that has not ended, else that of the last."""
    latest: ModelName | None
    best: ModelName | None
    epsilon: float | None
    """The privacy spent so far. Under the unit record it is the worst site's."""
    epsilon_total: float | None
    """The same, with what the runs behind its initial model spent."""
    ancestry_gap: Annotated[str | None, Field(examples=[None])]
    """Why a private run has no `epsilon_total`, such as that an ancestor was not private."""
    contract_counts: dict[str, dict[str, int]] | None
    """For `update` and `report`: the calls, and how many were `missing`, `null`, `wrong_type` or `blocked`."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


def show(tx: Transaction, run: tables.Run) -> Run:
    spec = spec_of(run)
    counts = {
        kind: {key: run.contract_counts.get(kind, {}).get(key, 0) for key in _COUNTED}
        for kind in ("update", "report")
    }
    return Run.of(
        run,
        waiting_for=waiting.sentence(tx, run),
        warnings=warnings_of(run) + waiting.quorum_warnings(tx, run),
        declined=participation.declines(tx, run),
        spec=spec.model_dump(mode="json")
        | {"project": run.project}
        | ({} if spec.follows_enrolment else spec.quorum._asdict()),
        total_rounds=run.round_limit,
        epsilon_total=ancestry.epsilon_total(tx, run),
        ancestry_gap=ancestry.gap(run),
        current_round=min(run.ended_rounds + 1, run.opened_rounds) or None,
        contract_counts=counts if spec.contract else None,
    )


def list_runs(
    tx: Transaction, caller: Caller, window: Window, project: str | None = None, *, specs: bool = False
) -> Page[Run | RunOffer | RunOutline]:
    """The runs that the caller can see. A site gets only their outlines, or with ``specs`` their offers."""
    scope = [within(caller, tables.Run.project), *([tables.Run.project == project] if project else [])]
    later = select(tables.Run).where(tables.Run.id > window.after, *scope).order_by(tables.Run.id)
    ids = [run.id for run in islice(visible(caller, tx.scalars(later).all()), window.limit + 1)]

    def view(run: tables.Run) -> Run | RunOffer | RunOutline:
        if caller.site is None:
            return show(tx, run)
        return participation.offer(tx, caller.site, run) if specs else RunOutline.of(run)

    query = select(tables.Run).where(tables.Run.id.in_(ids))
    return page(tx, query, tables.Run.id, window, lambda rows: list(map(view, rows)))
