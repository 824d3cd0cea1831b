"""The sites' messages in a secure round."""

from sqlalchemy import CheckConstraint, ForeignKey, LargeBinary, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import Count, Flag, Json, Table, partial_index
from fedmill.storage.tables.runs import round_key


class Offer(Table):
    """One site's part in a secure round, from its offer on. Its masked upload is an ``Update``.

    The deferred columns are erased together with the round's updates.
    """

    __tablename__ = "offers"
    __table_args__ = (
        round_key(),
        UniqueConstraint("run_id", "round", "site"),
        CheckConstraint("examples > 0", name="examples"),
        partial_index("ix_offers_kept", "run_id", "round", where="message IS NOT NULL"),
    )

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True)
    run_id: Mapped[int]
    round: Mapped[int]
    site: Mapped[str]
    examples: Mapped[int]
    phase: Mapped[str]
    """The last phase in which it sent its message."""
    digests: Mapped[Json]
    """The SHA-256 of each message by its phase, so that a repeat is known after the message is erased."""
    withdrawn: Mapped[Flag]
    transfer_signs: Mapped[Count]
    """How often its upload in progress has put off the end of that phase."""
    message: Mapped[Json | None] = mapped_column(deferred=True)
    """The signed offer."""
    figures: Mapped[Json | None] = mapped_column(deferred=True)
    """The metrics and extras, which count once the upload has come."""
    boxes: Mapped[bytes | None] = mapped_column(LargeBinary, deferred=True)
    """One box for each offer in order of name, with zeros in the site's own place."""
    confirmation: Mapped[str | None] = mapped_column(deferred=True)
    shares: Mapped[Json | None] = mapped_column(deferred=True)
