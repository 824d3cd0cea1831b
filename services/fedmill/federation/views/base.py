"""What all views share: their base class, field types with examples, and paging."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute

from fedmill.storage.store import Transaction

T = TypeVar("T")

RunName = Annotated[str, Field(examples=["sepsis"])]
ProjectName = Annotated[str, Field(examples=["default"])]
SiteName = Annotated[str, Field(examples=["oslo"])]
ModelName = Annotated[str, Field(examples=["v3"])]
TaskId = Annotated[str, Field(examples=["5f0c9d2e7b1a4c38a6e4f2d19b7c0e53"])]
Digest = Annotated[str, Field(examples=["9f2b5c0e" * 8])]
Metrics = Annotated[dict[str, int | float | None], Field(examples=[{"loss": 0.31, "accuracy": 0.92}])]
Rejections = Annotated[dict[str, int], Field(examples=[{"not_finite": 1}])]
Values = Annotated[dict[str, Any], Field(examples=[{"lr": 0.05}])]


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)

    @classmethod
    def of(cls, row: object, /, **given: Any) -> Self:
        """Takes each field that is not given from the row's attribute of the same name."""
        return cls(**{name: getattr(row, name) for name in cls.model_fields if name not in given}, **given)


class Page(View, Generic[T]):
    """Part of a list, oldest first."""

    items: list[T]
    next: Annotated[str | None, Field(examples=[None])]
    """Pass this as `cursor` for the items that follow. Null on the last page."""


@dataclass(frozen=True)
class Window:
    limit: int = 100
    after: int = 0


def page(
    tx: Transaction,
    query: Select[Any],
    key: InstrumentedAttribute[int],
    window: Window,
    show: Callable[[Sequence[Any]], list[T]],
) -> Page[T]:
    """``key`` orders the rows and is their cursor; ``show`` turns one page of them into views."""
    rows = tx.scalars(query.where(key > window.after).order_by(key).limit(window.limit + 1)).all()
    more = len(rows) > window.limit
    rows = rows[: window.limit]
    return Page(items=show(rows), next=str(getattr(rows[-1], key.key)) if more else None)
