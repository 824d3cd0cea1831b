"""What a client's tasks, runs and models share with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedmill_client.connection import Connection
from fedmill_client.data import SiteData
from fedmill_client.downloads import Cache
from fedmill_client.errors import Invalid
from fedmill_client.wire.patterns import matches
from fedmill_client.wire.values import ValueType


@dataclass(frozen=True)
class Context:
    connection: Connection
    cache: Cache
    never_send: Sequence[str]
    data: SiteData
    types: Sequence[ValueType]

    def sendable(self, weights: Mapping[str, Any], left_out: Sequence[str]) -> dict[str, Any]:
        """The tensors that may leave this machine. Every upload passes through here."""
        if not isinstance(weights, Mapping):
            hint = "; pass net.state_dict()" if hasattr(weights, "state_dict") else ""
            raise Invalid(f"weights must map names to tensors, and not be a {type(weights).__name__}{hint}")
        patterns = [*left_out, *self.never_send]
        return {name: value for name, value in weights.items() if not matches(str(name), patterns)}
