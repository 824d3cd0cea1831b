import asyncio
import threading

import pytest

from fedmill.coordinator import problems
from fedmill.coordinator.batching import Batcher
from fedmill.coordinator.pool import Pool
from fedmill_client.errors import Unavailable


def test_a_batch_that_fails_and_is_answered_does_not_stop_those_behind_it():
    refused = threading.Event()

    def do(_, items):
        if items == ["first"]:
            raise Unavailable("the database is unavailable")
        assert refused.wait(10)
        return items

    async def requests():
        batcher = Batcher(Pool("test", 1), do)
        first = asyncio.create_task(batcher.submit("first"))
        await asyncio.sleep(0)
        second = asyncio.create_task(batcher.submit("second"))
        with pytest.raises(Unavailable) as refusal:
            await first
        problems.free_frames(refusal.value)
        refused.set()
        return await asyncio.wait_for(second, 10)

    assert asyncio.run(requests()) == "second"
