"""Parameters and pieces of OpenAPI that several routes share."""

from itertools import islice
from typing import Annotated, Any

from fastapi import Depends, Path, Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fedmill.federation.uploads.parts import MAX_PARTS
from fedmill.federation.views.base import Window

CURSOR = r"^[0-9]{1,18}$"
_SHA256 = r"^[0-9a-fA-F]{64}$"

RunName = Annotated[str, Path(description="The run's name.", examples=["sepsis"])]
ModelName = Annotated[str, Path(description="A version, such as `v3`, or an alias.", examples=["latest"])]
TaskId = Annotated[str, Path(description="The task's id.", examples=["5f0c9d2e7b1a4c38a6e4f2d19b7c0e53"])]
RoundNumber = Annotated[int, Path(description="Rounds are numbered from 1.", examples=[1])]
PartNumber = Annotated[int, Path(ge=1, le=MAX_PARTS, description="Parts are numbered from 1.", examples=[1])]
PartCount = Annotated[int, Query(ge=1, le=MAX_PARTS, description="The file is parts 1 to this, joined.")]
JoinWait = Annotated[
    float | None,
    Query(
        ge=0, le=300, description="Answer 202 if the join takes longer than this many seconds. It goes on."
    ),
]
Sha256 = Annotated[
    str | None, Query(pattern=_SHA256, description="The upload is refused unless it has this SHA-256.")
]
ExpiresIn = Annotated[
    float | None,
    Field(gt=0, le=100 * 365 * 24 * 3600, strict=True, description="Seconds until the token expires."),
]

BINARY: dict[str, Any] = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
FILE_BODY = {"required": True, "description": "The raw bytes of one safetensors file.", "content": BINARY}
PART_BODY = {"required": True, "description": "Consecutive bytes of a safetensors file.", "content": BINARY}
TEXT: dict[str, Any] = {"schema": {"type": "string"}}


class Body(BaseModel):
    """A request's JSON. A key that is not known is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _first_keys(cls, body: Any) -> Any:
        """Among so many some are unknown, and each unknown key costs an error of its own."""
        return dict(islice(body.items(), 100)) if isinstance(body, dict) else body


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items to return.")] = 100,
    cursor: Annotated[str | None, Query(pattern=CURSOR, description="The last page's `next`.")] = None,
) -> Window:
    return Window(limit, int(cursor or 0))


Paging = Annotated[Window, Depends(_window)]
