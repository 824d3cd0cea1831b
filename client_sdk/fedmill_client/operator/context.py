"""What an operator's runs and models share with their client."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fedmill_client.errors import Invalid
from fedmill_client.operator.records import TaskRecord
from fedmill_client.site.outlet import Outlet
from fedmill_client.transport.connection import Connection
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire import values
from fedmill_client.wire.values import ValueType


@dataclass(frozen=True)
class Context:
    connection: Connection
    cache: Cache
    outlet: Outlet
    types: Sequence[ValueType]

    def with_encoded_config(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(keys.get("config"), Mapping):
            return {**keys, "config": values.encode(keys["config"], self.types, "config")}
        return dict(keys)

    def task_records(self, route: str) -> list[TaskRecord]:
        records = [TaskRecord(fields) for fields in self.connection.items(route, supports="analyse,declined")]
        for record in records:
            with suppress(Invalid, ImportError):
                record.extras = values.decode(record["extras"], self.types, "extras")
        return records


def with_marked_config(spec: Mapping[str, Any]) -> dict[str, Any]:
    """For a spec in its JSON form, whose ``config`` is encoded already."""
    return {key: values.mark_encoded(value) if key == "config" else value for key, value in spec.items()}
