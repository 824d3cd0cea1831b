"""httpx reads 64 KiB at a time, or under TLS 16, and has no setting for it. That makes a download cost far more."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

READ_BYTES, RECORD_BYTES = 1 << 20, 1 << 14


@contextmanager
def wide_reads(response: httpx.Response) -> Iterator[None]:
    """Changes one connection of our own, while it brings a file."""
    if response.headers.get("content-type") != "application/octet-stream":
        yield
        return
    stream = response.extensions["network_stream"]
    read, link = stream.read, stream.get_extra_info("socket")

    def read_records(_: int, timeout: float | None = None) -> bytes:
        pieces = [read(RECORD_BYTES, timeout)]
        # Whatever else has arrived, or is wrong, the next read will find.
        with suppress(OSError):
            link.setblocking(False)
            while pieces[-1] and len(pieces) < READ_BYTES // RECORD_BYTES:
                pieces.append(link.recv(RECORD_BYTES))
        return b"".join(pieces)

    # Through a proxy that speaks TLS itself, the socket's records are not the coordinator's.
    is_tls = isinstance(link, ssl.SSLSocket) and not isinstance(
        stream.get_extra_info("ssl_object"), ssl.SSLObject
    )
    stream.read = read_records if is_tls else lambda _, timeout=None: read(READ_BYTES, timeout)
    try:
        yield
    finally:
        vars(stream).pop("read", None)
