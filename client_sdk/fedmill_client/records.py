"""The coordinator's JSON objects."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal


class Record(Mapping[str, Any]):
    """A read-only JSON object whose fields are also attributes, so a newer coordinator's fields just work.

    As attributes, instants are ``datetime``; as items, everything is as it came.
    """

    _fields: Mapping[str, Any] = {}

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"no field {name!r}; the fields are {', '.join(self._fields)}")
        value = self._fields[name]
        is_instant = name in ("at", "deadline") or name.endswith("_at")
        return datetime.fromisoformat(value) if is_instant and isinstance(value, str) else value

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        shown = (f"{name}={'…' if name == 'token' else repr(value)}" for name, value in self._fields.items())
        return f"{type(self).__name__}({', '.join(shown)})"


Json = dict[str, Any]
Metrics = dict[str, float | None]


# The fields below are declared for editors and type checkers. Their values come through ``__getattr__``.
class TaskFields(Record):
    id: str
    kind: Literal["train", "evaluate", "analyse"]
    state: str
    run: str
    run_id: int
    project: str
    site: str
    round: int | None
    completed_rounds: int
    rounds: int
    model: str
    model_sha256: str
    model_size: int
    """The three are empty in an analyse task, which has the next two instead."""
    request: Json | None
    analysis_id: str | None
    deadline: datetime | None
    last_counted: str | None
    last_accepted: str | None
    frozen: list[str]
    local: list[str]
    buffers: list[str]
    compression: str | None
    contract: Json | None
    secure_round: str | None
    dp_steps_spent: list[Json]
    spec: Json
