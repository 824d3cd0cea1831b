"""A progress bar for a large transfer, when there is a terminal to show it on."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHOWN_FROM_BYTES = 32 << 20


@contextmanager
def transfer(label: str, size: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of bytes done so far."""
    if size < SHOWN_FROM_BYTES or not sys.stderr.isatty() or threading.current_thread().name != "MainThread":
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        row = bar.add_task(label, total=size)
        yield lambda done: bar.update(row, completed=done)
