"""Sending a file: in one request where that is cheapest, else in parts that survive a broken link."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from fedmill_client.errors import Conflict, DigestMismatch, Interrupted, Invalid, Transient, Unavailable
from fedmill_client.transport import progress
from fedmill_client.transport.connection import Connection, ProxyLimit, log

PART_BYTES = 16 << 20
SMALLEST_PART_BYTES = 256 << 10
"""Each break of the link halves the parts, down to this, and each success lets them grow again."""
MAX_PARTS = 10_000
PARTS_AT_ONCE, QUICK_PART_SECONDS = 3, 5
SIDE_BY_SIDE_FROM_BYTES = 64 << 20
"""If so much is left after a first part that was quick, the link is not left idle while each part is confirmed."""
WHOLE_UP_TO_BYTES = 128 << 20
"""A file up to this size is first tried in one request, which spares the coordinator a copy."""
SLOWEST_STORAGE = 5e6
"""Bytes a second. The coordinator is silent while it makes the file durable."""
SMALLEST_PROXY_LIMIT = 16 << 10
JOIN_WAIT_SECONDS, JOIN_PAUSE_SECONDS = 10, 0.5


class File(Protocol):
    """Several threads may read it at once."""

    size: int

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[memoryview]: ...


class Bytes:
    def __init__(self, content: bytes) -> None:
        self._content, self.size = content, len(content)

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[memoryview]:
        yield memoryview(self._content)[start:end]


def digest(file: File) -> str:
    return _sha256(file.chunks())


def upload(
    connection: Connection,
    route: str,
    file: File,
    patience: float,
    before_request: Callable[[], None] = lambda: None,
    **params: Any,
) -> Any:
    """Returns the coordinator's answer. ``patience`` bounds each outage, not the whole upload."""
    with progress.transfer("uploading", file.size) as show:
        transfer = _Upload(connection, route, file, params, show, before_request)

        def step() -> None:
            before_request()
            transfer.step()

        while transfer.answer is None:
            try:
                step()
            except Transient as error:
                # The clock starts here: on a slow link, the request that broke may have taken minutes.
                connection.retry(_after(error, step), patience)
        return transfer.answer


class _TrySmaller(Exception):
    pass


class _Upload:
    """Each ``step`` is one request or a run of parts, and one that fails leaves the upload ready for the next."""

    def __init__(
        self,
        connection: Connection,
        route: str,
        file: File,
        params: dict[str, Any],
        show: Callable[[int], None],
        before_request: Callable[[], None],
    ) -> None:
        self._connection, self._route, self._file, self._show = connection, route, file, show
        self._params = {**params, "sha256": params.get("sha256") or digest(file)}
        self._before_request, self._part_bytes = before_request, PART_BYTES
        self._is_quick, self._has_failed = False, False
        self._link = connection.link
        self._whole = file.size <= min(WHOLE_UP_TO_BYTES, self._link.largest_body or file.size)
        self._join_wait = JOIN_WAIT_SECONDS
        # The size and digest of each part that the coordinator has, or None if it must be asked.
        self._arrived: dict[int, tuple[int, str]] | None = (
            {} if self._whole and file.size <= PART_BYTES else None
        )
        self._count = self._offset = 0
        self._wanted, self._was_short = True, False
        self.answer: Any = None

    def step(self) -> None:
        try:
            if self._arrived is None:
                self._list()
            elif self._whole:
                self.answer = self._put(self._route, 0, self._file.size, self._params, self._show)
            elif self._wanted and self._offset < self._file.size:
                self._send_parts(self._arrived)
            else:
                self._join()
        except _TrySmaller:
            self._whole, self._arrived = False, None
        except DigestMismatch:
            if _sha256(self._file.chunks()) != self._params["sha256"]:
                raise Invalid("the tensors changed while they were being sent; stop training first") from None
            raise

    def _list(self) -> None:
        try:
            listed = self._connection.json(self._connection.send("GET", f"{self._route}/parts"))["items"]
        except Conflict:
            listed, self._wanted = [], False  # The answer to joining says whether that is good or bad.
        self._arrived = {part["number"]: (part["size"], part["sha256"]) for part in listed}
        self._whole = self._whole and self._wanted and not listed
        self._count = self._offset = 0

    def _send_parts(self, arrived: dict[int, tuple[int, str]]) -> None:
        """After any failure they go one by one, so that a link which breaks loses little each time."""
        is_smooth, self._has_failed, began = not (self._has_failed or arrived), True, time.monotonic()
        if is_smooth and self._is_quick and self._file.size - self._offset >= SIDE_BY_SIDE_FROM_BYTES:
            self._send_side_by_side(arrived)
        else:
            self._send_part(arrived)
        self._is_quick, self._has_failed = time.monotonic() - began < QUICK_PART_SECONDS, not is_smooth

    def _send_side_by_side(self, arrived: dict[int, tuple[int, str]]) -> None:
        total = self._file.size
        size = self._within_limits(PART_BYTES)

        def send(number: int, start: int) -> int:
            length = min(size, total - start)
            arrived[number] = length, self._put_part(number, start, length, lambda _: None)
            return number

        def confirm(sending: Future[int]) -> None:
            try:
                self._count = sending.result()
            except Conflict:
                self._wanted = False
                return
            self._offset += arrived.pop(self._count)[0]
            self._show(self._offset)

        under_way: deque[Future[int]] = deque()
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for number, start in enumerate(range(self._offset, total, size), self._count + 1):
                if len(under_way) == PARTS_AT_ONCE:
                    confirm(under_way.popleft())
                if not self._wanted:
                    return
                self._before_request()
                under_way.append(pool.submit(send, number, start))
            while under_way and self._wanted:
                confirm(under_way.popleft())

    def _within_limits(self, size: int) -> int:
        left = self._file.size - self._offset
        size = min(size, left, self._part_bytes, self._link.largest_body or left)
        return max(size, -(-left // (MAX_PARTS - self._count)))

    def _send_part(self, arrived: dict[int, tuple[int, str]]) -> None:
        number, start, left = self._count + 1, self._offset, self._file.size - self._offset
        size, digest = arrived.pop(number, (0, ""))
        if not 0 < size <= left or _sha256(self._file.chunks(start, start + size)) != digest:
            # No larger than the part that it replaces, so that old and new together stay within the limit.
            size = self._within_limits(size or left)
            try:
                self._put_part(number, start, size, self._show)
            except Conflict:
                self._wanted = False
            self._part_bytes = min(self._part_bytes * 9 // 8, PART_BYTES)
        self._count, self._offset = number, start + size
        self._show(self._offset)

    def _put_part(self, number: int, start: int, size: int, show: Callable[[int], None]) -> str:
        digest = _sha256(self._file.chunks(start, start + size))
        self._put(f"{self._route}/parts/{number}", start, start + size, {"sha256": digest}, show)
        return digest

    def _join(self) -> None:
        params = {**self._params, "count": max(self._count, 1), "wait": self._join_wait}
        try:
            response = self._connection.send(
                "POST", f"{self._route}/parts", params=params, silence=self._file.size / SLOWEST_STORAGE
            )
        except DigestMismatch:
            # Each part arrived whole, so one has been damaged since. All are sent again.
            self._arrived, self._count, self._offset = {}, 0, 0
            raise
        except Conflict as error:
            # A part is missing: it may be that an earlier join, whose reply was lost, has just used it.
            if type(error) is not Conflict or self._was_short or not self._wanted:
                raise
            self._arrived, self._was_short = None, True
        except Unavailable:
            # A proxy may have lost patience. From here on the coordinator is asked, and not waited for.
            self._was_short, self._join_wait = False, 0
            raise
        else:
            if response.status_code == 202:
                time.sleep(JOIN_PAUSE_SECONDS)
            else:
                self.answer = self._connection.json(response)

    def _put(
        self, route: str, start: int, end: int, params: dict[str, Any], show: Callable[[int], None]
    ) -> Any:
        began = False

        def body() -> Iterator[memoryview]:
            nonlocal began
            began, done = True, start
            for chunk in self._file.chunks(start, end):
                yield chunk
                done += len(chunk)
                show(done)

        try:
            response = self._connection.send(
                "PUT",
                route,
                params=params,
                content=body(),
                headers={"Content-Length": str(end - start), "Content-Type": "application/octet-stream"},
                silence=(end - start) / SLOWEST_STORAGE,
            )
        except ProxyLimit:
            # Limits are mostly powers of two, so the next try is the largest of those below this size.
            smaller = 1 << max((end - start - 1).bit_length() - 1, 0)
            if smaller < max(SMALLEST_PROXY_LIMIT, (self._file.size - start) / (MAX_PARTS - self._count)):
                raise
            self._link.largest_body = min(smaller, self._link.largest_body or smaller)
            log.info("a proxy refused %d bytes in one request; sending parts of %d", end - start, smaller)
            raise _TrySmaller from None
        except Transient as error:
            # A coordinator that is busy or full says when to come back. Anything else is the link's doing.
            link_broke = began and (isinstance(error, Interrupted | DigestMismatch) or not error.retry_after)
            if link_broke and end - start > SMALLEST_PART_BYTES:
                self._part_bytes = max(min((end - start) // 2, PART_BYTES), SMALLEST_PART_BYTES)
                if self._whole:
                    self._whole, self._arrived = False, None
            raise
        return self._connection.json(response)


def _after(error: Transient, attempt: Callable[[], None]) -> Callable[[], None]:
    """An attempt whose first try has failed already, so that a retry begins with the proper pause."""
    failures = [error]

    def again() -> None:
        if failures:
            raise failures.pop()
        attempt()

    return again


def _sha256(chunks: Iterable[memoryview]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
