"""Checks and stores small uploads in groups, with no scratch file and one wait for the disk between them."""

from collections.abc import Callable
from dataclasses import dataclass

from fedmill.coordinator.batching import Batcher
from fedmill.coordinator.pool import Pool
from fedmill.storage.store import Blob, Store
from fedmill_client.errors import FedmillError

GROUP = 16
"""Each holds a descriptor until its group is durable."""
LANES = 4
"""Groups that are stored side by side, so that a slow disk or a costly header holds up only some."""


@dataclass(frozen=True)
class _Item:
    content: bytes
    check: Callable[[bytes], object]


class SmallUploads:
    def __init__(self, store: Store, pool: Pool) -> None:
        self._store, self._batcher = store, Batcher(pool, self._keep, GROUP)
        self._count = 0

    async def keep(self, content: bytes, check: Callable[[bytes], object]) -> Blob:
        """``check`` is called in a thread, and refuses the upload by raising."""
        # Neighbours share a lane, or a handful of uploads would make no group at all.
        self._count += 1
        blob: Blob = await self._batcher.submit(_Item(content, check), str(self._count // GROUP % LANES))
        return blob

    def _keep(self, _: str, items: list[_Item]) -> list[Blob | Exception]:
        refusals = [_refusal(item) for item in items]
        admitted = [item.content for item, refusal in zip(items, refusals, strict=True) if not refusal]
        try:
            blobs = iter(self._store.keep_small(admitted) if admitted else ())
        except FedmillError as error:
            return [refusal or error for refusal in refusals]
        return [refusal or next(blobs) for refusal in refusals]


def _refusal(item: _Item) -> Exception | None:
    try:
        item.check(item.content)
    except Exception as error:  # noqa: BLE001
        return error
    return None
