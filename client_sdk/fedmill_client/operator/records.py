"""The fields of what an operator's calls return, declared for editors and type checkers."""

from datetime import datetime
from typing import Any

from fedmill_client.records import Json, Metrics, Record


class RunFields(Record):
    id: int
    name: str
    project: str
    state: str
    reason: str | None
    waiting_for: str | None
    declined: list[Json]
    spec: Json
    total_rounds: int
    completed_rounds: int
    current_round: int | None
    latest: str | None
    best: str | None
    epsilon: float | None
    epsilon_total: float | None
    ancestry_gap: str | None
    contract_counts: dict[str, dict[str, int]] | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class Round(Record):
    run: str
    run_state: str
    number: int
    rounds: int
    completed_rounds: int
    state: str
    reason: str | None
    overdue: bool
    secure: Json | None
    invited: list[str] | None
    joined: int
    accepted: int
    rejected: int
    rejections: dict[str, int]
    metrics: Metrics
    measurements: Json
    base: str | None
    model: str | None
    device: str | None
    shards: int
    bytes_uploaded: int
    bytes_downloaded: int
    waiting_seconds: float | None
    queued_seconds: float | None
    aggregating_seconds: float | None
    settings: Json
    verification: Json | None
    opened_at: datetime
    deadline_at: datetime | None
    ended_at: datetime | None


class ModelFields(Record):
    name: str
    aliases: list[str]
    parent: str | None
    round: int | None
    site: str | None
    origin: Json | None
    sha256: str
    size: int
    pruned: bool
    reports: int
    metrics: Metrics
    created_at: datetime


class TaskRecord(Record):
    """As an attribute ``extras`` is decoded, unless it holds a class that this client has not registered."""

    id: str
    kind: str
    site: str
    state: str
    standing: str
    heard_at: datetime
    round: int | None
    model: str
    progress: Json | None
    failure: Json | None
    rejection: Json | None
    failures: int
    rejections: int
    examples: int | None
    metrics: Metrics | None
    extras: Any
    phase: str | None
    counted_in: int | None
    created_at: datetime
    ended_at: datetime | None


class Event(Record):
    id: int
    at: datetime
    actor: str
    kind: str
    run: str | None
    project: str | None
    detail: Json
