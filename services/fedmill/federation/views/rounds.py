"""The record of a round."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import undefer

from fedmill.federation import tally
from fedmill.federation.rounds import sampling
from fedmill.federation.states import RoundState, RunState
from fedmill.federation.views import secure
from fedmill.federation.views.base import (
    Digest,
    Metrics,
    ModelName,
    Page,
    Rejections,
    RunName,
    Values,
    View,
    Window,
    page,
)
from fedmill.federation.views.secure import SecureRound
from fedmill.storage import tables
from fedmill.storage.store import Transaction


class RoundSettings(View):
    """The changeable keys of the spec, as they stood when the round opened."""

    updates_per_round: int
    min_updates: int
    deadline: float | None
    grace: float | None
    config: Values


class Verification(View):
    state: Literal["pending", "confirmed", "differs", "failed"]
    sha256: Digest | None = None
    """Of the recomputed model."""
    reason: str | None = None
    at: datetime


class Round(View):
    run: RunName
    run_state: RunState
    """The run's state when the round ended, or now if it has not."""
    number: int
    rounds: int
    """How many rounds the run was to complete when this one opened."""
    completed_rounds: int
    """The run's, when the round ended, or now if it has not."""
    state: RoundState
    reason: Annotated[str | None, Field(examples=[None])]
    """Why it failed."""
    overdue: bool
    """Its deadline passed while it was short of `min_updates`, or a secure round's phase is short after its wait."""
    secure: SecureRound | None
    invited: list[str] | None
    """The sites that `sample` has drawn, while the round is open."""
    joined: int
    """Sites that took a train task."""
    accepted: int
    rejected: int
    """Uploads that were refused."""
    rejections: Rejections
    """Refused uploads by the `code` of the error."""
    metrics: Metrics
    """The updates' metrics, averaged by examples."""
    measurements: Annotated[dict[str, Any], Field(examples=[{"clipping_norm": 1.0, "clipped_count": 2}])]
    base: ModelName | None
    """The model that the aggregate was applied to."""
    model: ModelName | None
    device: Annotated[str | None, Field(examples=["cpu"])]
    shards: int
    bytes_uploaded: int
    """Of accepted updates."""
    bytes_downloaded: int
    waiting_seconds: float | None
    """From opening to closing."""
    queued_seconds: float | None
    """From closing until a worker took it."""
    aggregating_seconds: float | None
    settings: RoundSettings
    verification: Verification | None
    opened_at: datetime
    deadline_at: datetime | None
    ended_at: datetime | None


def show(tx: Transaction, run: tables.Run, round: tables.Round) -> Round:
    return Round.of(
        round,
        run=run.name,
        run_state=round.run_state or run.state,
        completed_rounds=round.completed_rounds if round.ended_at else run.completed_rounds,
        invited=sampling.invited(tx, round) if round.draws and round.state == RoundState.OPEN else None,
        secure=secure.show(tx, run, round),
        rejected=sum(round.rejections.values()),
        metrics=tally.means(round.tally),
        waiting_seconds=_seconds(round.opened_at, round.closed_at or round.ended_at),
        queued_seconds=_seconds(round.closed_at, round.claimed_at or round.ended_at),
        aggregating_seconds=_seconds(round.claimed_at, round.ended_at),
        settings=RoundSettings.of(round),
    )


def list_rounds(tx: Transaction, run: tables.Run, window: Window, *, ended: bool = False) -> Page[Round]:
    query = select(tables.Round).where(tables.Round.run_id == run.id).options(undefer(tables.Round.config))
    if ended:
        query = query.where(tables.Round.number <= run.ended_rounds)
    return page(tx, query, tables.Round.number, window, lambda rows: [show(tx, run, row) for row in rows])


def _seconds(start: datetime | None, end: datetime | None) -> float | None:
    # Never negative, though the two instants may come from different hosts' clocks.
    return max((end - start).total_seconds(), 0) if start and end else None
