"""The inventory."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from fedmill.federation import tally
from fedmill.federation.models import inventory
from fedmill.federation.views.base import (
    Digest,
    Metrics,
    ModelName,
    Page,
    RunName,
    SiteName,
    View,
    Window,
    page,
)
from fedmill.storage import tables
from fedmill.storage.store import Transaction


class Origin(View):
    run: RunName
    model: ModelName


class Contributor(View):
    site: SiteName
    examples: int
    weight: float | None
    """Its share in the aggregate. Null under a rule that works value by value."""
    sha256: Digest
    """Of its update."""
    base: ModelName
    """The model that its task started from."""
    staleness: int


class Model(View):
    name: ModelName
    aliases: Annotated[list[str], Field(examples=[["latest", "production"]])]
    parent: ModelName | None
    round: int | None
    site: Annotated[str | None, Field(examples=[None])]
    """Set on a site's local model, which was shared for the cross-site matrix."""
    origin: Origin | None
    """Where an initial model was copied from."""
    sha256: Digest
    """Of the download."""
    size: int
    pruned: bool
    """Its weights were removed under `keep_models`."""
    reports: int
    metrics: Metrics
    """The reports' metrics, averaged by examples."""
    created_at: datetime


class ModelInFull(Model):
    contributors: list[Contributor]
    """The updates that it was made of, by site name."""


class SideFile(View):
    name: Annotated[str, Field(examples=["config.json"])]
    size: int
    sha256: Digest


def show(tx: Transaction, run: tables.Run, model: tables.Model) -> ModelInFull:
    query = select(tables.Update).where(tables.Update.run_id == run.id, tables.Update.round == model.round)
    contributors = sorted((Contributor.of(row) for row in tx.scalars(query)), key=lambda one: one.site)
    return ModelInFull(**dict(_outlines(tx, run, [model])[0]), contributors=contributors)


def list_models(tx: Transaction, run: tables.Run, window: Window) -> Page[Model]:
    query = select(tables.Model).where(tables.Model.run_id == run.id)
    return page(tx, query, tables.Model.id, window, lambda rows: _outlines(tx, run, rows))


def _outlines(tx: Transaction, run: tables.Run, models: Sequence[tables.Model]) -> list[Model]:
    aliases = inventory.aliases(tx, run)
    return [
        Model.of(
            model,
            aliases=[alias for alias, name in aliases.items() if name == model.name],
            pruned=model.blob is None,
            metrics=tally.means(model.tally),
        )
        for model in models
    ]
