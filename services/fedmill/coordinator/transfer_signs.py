"""Tells a secure round that a site's upload is moving, so that a slow link is not taken for a drop-out."""

import time

from fedmill.coordinator.call import Call
from fedmill.federation.rounds import clock, phases
from fedmill.federation.tasks import masked_uploads
from fedmill.storage.tables import Round, Run

SIGNS_A_WAIT = 10


class TransferSigns:
    """Call it whenever bytes arrive. It writes only once a tenth of the phase's wait has gone by."""

    def __init__(self, call: Call, uid: str, size: int, run: Run, round: Round) -> None:
        self._call, self._uid, self._size = call, uid, size
        wait = phases.settings_of(run).wait
        left = (round.grace_at - clock.time_of(run)).total_seconds() if round.grace_at else 0
        self._every = wait / SIGNS_A_WAIT
        self._due = time.monotonic() + self._every - (wait - left)

    async def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._every
            await self._call.write_task(
                self._uid, lambda tx, run, task: masked_uploads.note_transfer(tx, run, task, self._size)
            )
