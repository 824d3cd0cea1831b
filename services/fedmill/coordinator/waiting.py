"""A site's request that waits for news, with no thread and no database connection."""

import asyncio
from contextlib import AbstractContextManager, ExitStack, suppress

from fedmill.coordinator.call import Call
from fedmill.coordinator.wakeups import Wakeups
from fedmill.federation import topics
from fedmill.storage.tables import now

MAX_WAIT_SECONDS = 300
UNSIGNALLED_LOOK_SECONDS = 0.2


class Waiting(ExitStack):
    """Make it before the first look, so that no signal falls between. Each later look checks the token anew."""

    def __init__(self, call: Call, seconds: float, *watched: str) -> None:
        super().__init__()
        self._call, self._until = call, asyncio.get_running_loop().time() + seconds
        self._wakeups: Wakeups = call.request.app.wakeups
        self._signalled = self.enter_context(self._wakeups.watch(*watched, topics.token(call.caller.name)))
        self.turn = self._wakeups.turns

    def also_for(self, *watched: str) -> AbstractContextManager[object]:
        return self._wakeups.watch(*watched, event=self._signalled)

    async def should_look_again(self) -> bool:
        """Waits. False if the time is up or nobody is left to answer."""
        call, wakeups, signalled = self._call, self._wakeups, self._signalled
        pauses = [remaining := self._until - asyncio.get_running_loop().time()]
        if call.caller.expires_at:
            pauses.append((call.caller.expires_at - now()).total_seconds())
        if not wakeups.hears_workers:
            pauses.append(UNSIGNALLED_LOOK_SECONDS)
        if remaining <= 0 or wakeups.draining:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(min(pauses)):
                await signalled.wait()
        if (not signalled.is_set() and min(pauses) == remaining) or wakeups.draining:
            return False
        signalled.clear()
        call.is_checked = False
        return not await call.request.is_disconnected()
