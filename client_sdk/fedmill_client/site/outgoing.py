"""What is about to leave a site, in the form in which the policy screens it and the audit records it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Any, Literal, Self

from fedmill_client.errors import Invalid
from fedmill_client.privacy import steps
from fedmill_client.records import Json
from fedmill_client.wire import forms
from fedmill_client.wire.metrics import check_metrics

Tensors = Mapping[str, Any]


@dataclass(frozen=True)
class Outgoing:
    """All of an answer or a message but its tensors. Every field is JSON."""

    kind: Literal["update", "report", "failure", "progress", "decline"]
    examples: int | None = None
    metrics: Json = dataclass_field(default_factory=dict)
    extras: Json = dataclass_field(default_factory=dict)
    share: bool = False
    metadata: Json = dataclass_field(default_factory=dict)
    """Further keys of an update's metadata."""
    message: str | None = None
    field: str | None = None
    fraction: float | None = None
    withheld: Mapping[str, Sequence[str]] = dataclass_field(default_factory=dict)
    """The names of what has been taken out, under the policy's key that did so."""

    @classmethod
    def checked(cls, document: Mapping[str, Any]) -> Self:
        """An update's or a report's, from another process."""
        kind, extras = document.get("kind"), document.get("extras", {})
        metadata = document.get("metadata", {})
        forms.check(extras, "extras")
        if kind not in ("update", "report") or forms.form(extras) != "dict" or not isinstance(metadata, dict):
            raise Invalid("an answer must be an update or a report, whose extras and metadata are objects")
        # No key of the policy screens metadata, so it may hold only the numbers that `submit` puts there.
        if others := [key for key in metadata if key != "dp_steps"]:
            raise Invalid(f"an answer's metadata cannot have the key {others[0]!r:.80}; use extras")
        metadata = {key: steps.to_json(steps.declared(value)) for key, value in metadata.items()}
        examples, metrics = count(document.get("examples")), check_metrics(document.get("metrics", {}))
        return cls(kind, examples, metrics, extras, document.get("share") is True, metadata)

    def without(self, key: str, names: Sequence[str], **changes: Any) -> Self:
        """With those changes, by which ``key`` withholds the things of these names."""
        if not names:
            return self
        return replace(
            self, withheld={**self.withheld, key: [*self.withheld.get(key, ()), *names]}, **changes
        )

    def entry(self) -> Json:
        """Its part of a line in the audit."""
        entry: Json = {"kind": self.kind}
        if self.kind in ("update", "report"):
            extras = [key for key, _ in forms.pairs(self.extras)]
            entry |= {"examples": self.examples, "metrics": self.metrics, "extras": extras}
        texts = {"message": self.message, "field": self.field, "fraction": self.fraction}
        others = {"share": self.share, "metadata": self.metadata, "withheld": self.withheld}
        return (
            entry
            | {name: value for name, value in texts.items() if value is not None}
            | {name: value for name, value in others.items() if value}
        )


@dataclass(frozen=True)
class Update:
    tensors: Tensors
    delta: bool
    outgoing: Outgoing

    def file_metadata(self) -> dict[str, str]:
        keys = {**self.outgoing.metadata, "metrics": self.outgoing.metrics, "extras": self.outgoing.extras}
        return {key: json.dumps(value) for key, value in keys.items() if value}


def count(examples: Any) -> int:
    """Python, NumPy and torch numbers that are whole. The coordinator refuses those below 1."""
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(examples, bool | str) and int(examples) == examples:
            return int(examples)
    raise Invalid(f"examples must be a positive integer, not {examples!r}")
