"""Wide range requests for narrow tiles: each update's blocks wait on the worker's disk until their tiles come.

Without this, a rule that needs every row of a tile at once would make requests by the square of the number of updates.
"""

import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

SMALLEST_BLOCK_BYTES, LARGEST_BLOCK_BYTES = 512 << 10, 2 << 20
DISK_BYTES = 2 << 30
FEWEST_BLOCKS = 3
"""Of one file, however many files there are: threads are at work on either side of a block's edge."""
TILES_AT_WORK = 32

Fetch = Callable[[int, int], memoryview]


class Scratch:
    """A sparse file with no name, so a crash leaves nothing of it. Each of ``files`` has a shelf there."""

    def __init__(self, folder: Path, files: int) -> None:
        self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        share = DISK_BYTES // files
        self.block_bytes = min(max(share // FEWEST_BLOCKS, SMALLEST_BLOCK_BYTES), LARGEST_BLOCK_BYTES)
        self.blocks = max(share // self.block_bytes, FEWEST_BLOCKS)


class Shelf:
    """The blocks of one file that were used last. Safe to share between threads."""

    def __init__(self, scratch: Scratch, number: int, size: int, fetch: Fetch) -> None:
        self._descriptor, self._size, self._fetch = scratch.file.fileno(), size, fetch
        self._block = scratch.block_bytes
        self._room = min(scratch.blocks, -(-size // self._block))
        self._start = number * scratch.blocks * self._block
        self._places: dict[int, int] = {}
        self._lock = threading.Lock()

    def suits(self, span: int, wanted: int) -> bool:
        """Whether to read ``wanted`` bytes, which lie within ``span``, from here.

        Not if their blocks could be gone before their turn, as those of small tensors that lie far apart would be,
        or those of tiles so wide that the threads at work overfill the shelf.
        """
        room = self._room * self._block
        return room >= self._size or (span <= self._block and wanted * TILES_AT_WORK <= room)

    def fill(self, offset: int, target: memoryview) -> None:
        with self._lock:
            while target:
                block, within = divmod(offset, self._block)
                count = os.preadv(
                    self._descriptor, [target[: self._block - within]], self._place(block) + within
                )
                if not count:
                    raise OSError("a scratch file is shorter than what was written to it")
                offset, target = offset + count, target[count:]

    def _place(self, block: int) -> int:
        if (place := self._places.pop(block, None)) is None:
            start = block * self._block
            data = self._fetch(start, min(start + self._block, self._size))
            is_full = len(self._places) == self._room
            place = self._places.pop(next(iter(self._places))) if is_full else self._free_place()
            written = 0
            while written < len(data):
                written += os.pwrite(self._descriptor, data[written:], place + written)
        self._places[block] = place
        return place

    def _free_place(self) -> int:
        places = range(self._start, self._start + self._room * self._block, self._block)
        return min(set(places).difference(self._places.values()))
