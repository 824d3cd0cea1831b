"""The processes of one coordinator, as each of them sees the rest."""

import mmap
import os
from collections.abc import Sequence

from fedmill.coordinator.counts import Counts, SharedCounts

LANES = ("sites", "operators", "files", "parsers")


class Siblings:
    """Make it before forking. With one process, nothing is shared."""

    def __init__(self, count: int = 1) -> None:
        self.count, self.number = count, 0
        self._shared = SharedCounts(count) if count > 1 else None
        self.counts = self._shared or Counts()
        # Each one's id, and then the backlog of each lane.
        self._lines = [memoryview(mmap.mmap(-1, 8 * (1 + len(LANES)))).cast("q") for _ in range(count)]

    def become(self, number: int) -> None:
        """Called first by a new process."""
        assert self._shared
        self.number, self._lines[number][0] = number, os.getpid()
        self._shared.use_row(number)

    def forget(self, number: int) -> None:
        """That process has ended, and with it all that it had under way."""
        assert self._shared
        self._shared.clear_row(number)
        self._write(number, 0, [0] * (1 + len(LANES)))

    def note_backlog(self, lanes: Sequence[int]) -> None:
        self._write(self.number, 1, lanes)

    def backlog(self) -> dict[str, int]:
        """Of all of them, as each noted it last."""
        return {lane: sum(line[place] for line in self._lines) for place, lane in enumerate(LANES, 1)}

    def ids(self) -> dict[int, int]:
        """Each live one's process id, by its number. Empty for a process that is alone."""
        return {number: line[0] for number, line in enumerate(self._lines) if line[0]}

    def _write(self, number: int, start: int, values: Sequence[int]) -> None:
        for place, value in enumerate(values, start):
            self._lines[number][place] = value
