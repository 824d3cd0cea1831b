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
from fedmill_client.wire import forms, values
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

    def task_records(self, route: str, **params: Any) -> list[TaskRecord]:
        records = [
            TaskRecord(fields)
            for fields in self.connection.items(route, supports="analyse,declined", **params)
        ]
        for record in records:
            with suppress(Invalid, ImportError):
                record.extras = values.decode(record["extras"], self.types, "extras")
        return records


def with_marked_config(spec: Mapping[str, Any]) -> dict[str, Any]:
    """For a spec in its JSON form, whose ``config`` is encoded already."""
    return {key: values.mark_encoded(value) if key == "config" else value for key, value in spec.items()}


def changed_config(run: Mapping[str, Any], keys: Mapping[str, Any], remove: Sequence[str]) -> dict[str, Any]:
    """The run's config with single keys set and removed. The rest stays encoded, so its classes need not be known."""
    if forms.is_tagged(run["spec"]["config"]):
        raise Invalid(
            "some keys of this config are not text, so replace it whole, with change(config=…) in the SDK"
        )
    config = dict(run["spec"]["config"])
    for key in [remove] if isinstance(remove, str) else remove:
        if key not in config:
            raise Invalid(f"config has no key {key!r}; it has {', '.join(map(str, config)) or 'none'}")
        del config[key]
    return config | dict(keys)
