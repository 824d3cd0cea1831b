"""Where each analysis stands."""

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import Json, RunId, Table


class Analysis(Table):
    """One row a run, from its start. Only the step at hand is kept."""

    __tablename__ = "analyses"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    uid: Mapped[str]
    """Random. Sites remember their data under it, since another database may reuse a run's name and id."""
    sites: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """Those in the first sum, and so in every other."""
    request: Mapped[Json | None] = mapped_column(deferred=True)
    state: Mapped[Json | None] = mapped_column(deferred=True)
    result: Mapped[Json | None] = mapped_column(deferred=True)
    failure: Mapped[str | None]
    """Why the pooled data has no result."""
