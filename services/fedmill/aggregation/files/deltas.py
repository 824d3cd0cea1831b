"""A round's update files, seen as one n × P matrix with a row for each site, in order of name."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from fedmill.aggregation.files.mapped import MappedFiles
from fedmill.aggregation.files.read_ahead import Scratch
from fedmill.aggregation.files.reading import File, Opener
from fedmill.aggregation.files.sources import Reader, Remote, open_source
from fedmill.aggregation.records import Source, Update
from fedmill_client.errors import Invalid, TensorMismatch, TooLarge
from fedmill_client.wire.compatibility import check_compatible
from fedmill_client.wire.header import Header

MAX_OPEN_FILES = 128
MAX_REQUESTS = 16
HELD_BYTES = 32 << 20
"""Small updates are read whole and once, as long as together they fit in this."""

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Row:
    """``base`` is None for an update that started from the round's model."""

    update: Update
    file: File
    base: File | None


class Deltas(ExitStack):
    """Owns the open files and the threads that wait for range requests.

    With ``from_zero``, a delta is taken against zero in place of the model, so it is the site's own values.
    """

    def __init__(
        self, model: Source, updates: Sequence[Update], frozen: Sequence[str], *, from_zero: bool = False
    ) -> None:
        super().__init__()
        self.updates, self.from_zero = updates, from_zero
        self._model, self._frozen, self._reads_ahead = model, frozen, False
        sources = (source for update in updates for source in (update.source, update.base))
        self.remote = not all(source is None or isinstance(source, str | Path) for source in sources)
        self.callback(vars(self).pop, "mapped", None)
        self._requests = self.enter_context(ThreadPoolExecutor(MAX_REQUESTS)) if self.remote else None

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """``function`` of each item, concurrently where that means waiting for range requests."""
        if self._requests is None:
            return [function(item) for item in items]
        results: list[R] = []
        remaining = iter(items)
        while batch := [self._requests.submit(function, item) for item in islice(remaining, 1024)]:
            wait(batch)
            results += [future.result() for future in batch]
        return results

    def read_ahead(self, folder: Path) -> None:
        """For tiles that are too narrow to be worth a request each. It takes room in that folder until the end."""
        if self._reads_ahead:
            return
        self._reads_ahead = True
        if remote := [reader for reader in self.readers if isinstance(reader, Remote)]:
            self.enter_context((scratch := Scratch(folder, len(remote))).file)
            for number, reader in enumerate(remote):
                reader.read_ahead(scratch, number)

    @property
    def readers(self) -> list[Reader]:
        return [row.file.reader for row in self.rows]

    def open(self, what: str, source: Source, opener: Opener, *, keep_open: bool = True) -> File:
        """Errors about the file's contents say ``what`` it is."""
        reader = open_source(source, keep_open=keep_open)
        if keep_open:
            self.callback(reader.close)
        try:
            return opener.open(reader, hold_bytes=min(1 << 20, HELD_BYTES // len(self.updates)))
        except (Invalid, TooLarge) as error:
            raise type(error)(f"{what}: {error.detail}", tensor=error.tensor) from None

    @cached_property
    def model(self) -> File:
        return self.open("the model", self._model, Opener())

    @cached_property
    def rows(self) -> list[Row]:
        layout = self.model.index.declared.layout
        fits = partial(check_compatible, layout, frozen=self._frozen, int8=True)
        openers = {delta: Opener(partial(fits, delta=delta)) for delta in (False, True)}

        def same_layout(header: Header) -> None:
            if header.layout != layout:
                raise TensorMismatch("its tensors differ from the model's")

        bases: dict[object, File | None] = {_identity(None): None, _identity(self._model): None}
        base_opener = Opener(same_layout)
        for update in self.updates:
            if update.base is not None and _identity(update.base) not in bases:
                what = f"the starting model of {update.site!r}"
                bases[_identity(update.base)] = self.open(what, update.base, base_opener, keep_open=False)

        def row(index: int) -> Row:
            update = self.updates[index]
            what = f"the update of {update.site!r}"
            file = self.open(what, update.source, openers[update.delta], keep_open=index < MAX_OPEN_FILES)
            return Row(update, file, bases[_identity(update.base)])

        return self.each(row, range(len(self.updates)))

    @cached_property
    def mapped(self) -> MappedFiles | None:
        """The rows' files, unless some must be changed as they are read."""
        return None if any(row.base for row in self.rows) else MappedFiles.of([row.file for row in self.rows])


def _identity(source: Source | None) -> object:
    return source if isinstance(source, Path) else id(source)
