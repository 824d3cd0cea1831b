"""Column types that behave alike on Postgres and SQLite."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


class Instant(TypeDecorator[datetime]):
    """An instant, stored in UTC, because SQLite drops an offset without converting it."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


Json = dict[str, Any]
# SQLite numbers rows by itself only in a column that is declared INTEGER.
Serial = Annotated[int, mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)]
Count = Annotated[int, mapped_column(default=0)]
LaterCount = Annotated[int, mapped_column(default=0, server_default="0")]
Flag = Annotated[bool, mapped_column(default=False)]
Created = Annotated[datetime, mapped_column(default=now)]
RunId = Annotated[int, mapped_column(ForeignKey("runs.id", ondelete="CASCADE"))]
SiteName = Annotated[str, mapped_column(ForeignKey("sites.name"))]


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        int: BigInteger,
        float: Double,
        str: Text,
        datetime: Instant,
        # JSON, not JSONB, which reorders keys and refuses NUL.
        Json: JSON(none_as_null=True),
    }


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """An index over the few rows that are still in play, so that queries do not grow with history."""
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))
