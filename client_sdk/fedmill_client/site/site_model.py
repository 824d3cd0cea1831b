"""A run's result, as one of its sites gets it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from fedmill_client.site.outlet import Outlet
from fedmill_client.site.personal import PersonalModel
from fedmill_client.transport.connection import BRIEF
from fedmill_client.wire.values import ValueType


class SiteModel(PersonalModel):
    """The latest or the best model, with the site's own layers and ``site_state``."""

    run: str
    run_id: int
    site: str
    model: str
    model_sha256: str
    model_size: int
    last_counted: str | None
    frozen: list[str]
    local: list[str]
    buffers: list[str]

    def __init__(self, fields: Mapping[str, Any], outlet: Outlet, types: Sequence[ValueType]) -> None:
        super().__init__(fields, outlet, types)
        self._cache = outlet.gate.cache

    def __repr__(self) -> str:
        return f"SiteModel({self.model} of run {self.run}, at {self.site})"

    def _file(self) -> AbstractContextManager[Path]:
        """No loop will clear the cache after it, so it is removed at once, as an operator's is."""
        return self._cache.model(self.run, None, self.model, self.model_sha256, self.model_size, BRIEF)
