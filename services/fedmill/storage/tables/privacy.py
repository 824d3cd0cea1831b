"""What each site has spent of its privacy."""

from datetime import datetime

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import Count, Json, RunId, Serial, SiteName, Table


class SiteAccount(Table):
    """One site's steps in a run whose unit is the record."""

    __tablename__ = "site_accounts"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    site: Mapped[SiteName] = mapped_column(primary_key=True)
    steps: Mapped[list[Json]] = mapped_column(JSON)
    epsilon: Mapped[float]
    inherited: Mapped[list[Json]] = mapped_column(JSON)
    """Its steps in the run's ancestors."""
    epsilon_total: Mapped[float]
    recent: Mapped[list[Json]] = mapped_column(JSON)
    """The latest declarations, so that one which comes again is not charged again."""
    undeclared: Mapped[Count]
    """Refused uploads whose steps are unknown."""


class LedgerEntry(Table):
    """What a run that has been deleted used of one site's data. Never removed."""

    __tablename__ = "ledger_entries"
    __table_args__ = (Index(None, "site", "id"),)

    id: Mapped[Serial]
    site: Mapped[SiteName]
    run: Mapped[str]
    project: Mapped[str]
    unit: Mapped[str | None]
    """Null if the run had no guarantee."""
    delta: Mapped[float | None]
    steps: Mapped[list[Json]] = mapped_column(JSON)
    undeclared: Mapped[Count]
    has_auxiliary: Mapped[bool | None]
    """If so, tensors that `steps` do not cover have left too."""
    created_at: Mapped[datetime]
    """The run's."""
    deleted_at: Mapped[datetime]
