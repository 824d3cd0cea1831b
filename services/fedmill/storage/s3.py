"""Blobs as objects in an S3 bucket, so that coordinators and workers need share no disk.

Every call is synchronous: obstore releases the GIL, so threads read side by side, whereas its asynchronous
calls can abort the interpreter at exit.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import obstore.exceptions
import obstore.store
import tenacity

from fedmill.storage.outages import BlobsUnavailable
from fedmill_client.errors import Invalid

if TYPE_CHECKING:
    from obstore.store import ClientConfig

T = TypeVar("T")
CHUNK_BYTES = 4 << 20
PART_BYTES = 8 << 20
PARTS_AT_ONCE = 4
SMALL_AT_ONCE = 16
MAX_PARTS = 10_000  # S3's limit for one object.
# How long S3 may keep silent. Sending a part counts as silence, so writes get longer.
READ_SILENCE = timedelta(seconds=10)
WRITE_SILENCE = timedelta(seconds=60)
THROTTLED_SECONDS = 45
"""How long a store that says to slow down is waited for. A site waits a minute for its answer."""
_THROTTLING = re.compile(r"status code: (429|503)|<Code>(SlowDown|Throttling|RequestLimitExceeded)")
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


@dataclass(frozen=True)
class S3Blob:
    """One object, read a range at a time from any thread."""

    bucket: obstore.store.S3Store
    key: str
    size: int

    def read(self, offset: int, length: int) -> memoryview:
        if length == 0:  # HTTP has no empty range.
            return memoryview(b"")
        return memoryview(_ask(lambda: self.bucket.get_range(self.key, start=offset, length=length)))


class S3Store:
    """The objects under ``s3://bucket/prefix``. The ``AWS_*`` variables give the endpoint and credentials."""

    keeps_files = False

    def __init__(self, url: str, scratch: Path) -> None:
        # obstore reads the environment by itself, and would take an empty variable for a value.
        for name in [name for name, value in os.environ.items() if name.startswith("AWS_") and not value]:
            del os.environ[name]
        self._reader = _open_bucket(url, READ_SILENCE)
        self._writer = _open_bucket(url, WRITE_SILENCE)
        self.scratch = scratch
        scratch.mkdir(parents=True, exist_ok=True)

    def put(self, key: str, file: Path) -> None:
        part_bytes = max(PART_BYTES, file.stat().st_size // MAX_PARTS + 1)
        _ask(lambda: self._writer.put(key, file, chunk_size=part_bytes, max_concurrency=PARTS_AT_ONCE))
        file.unlink()

    def put_small(self, files: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(SMALL_AT_ONCE) as pool:
            list(pool.map(lambda key: _ask(lambda: self._writer.put(key, files[key])), files))

    def source(self, key: str, size: int) -> S3Blob:
        return S3Blob(self._reader, key, size)

    def stream(self, key: str, start: int, end: int) -> Iterator[bytes]:
        # A request for each chunk: one long reply would be dropped by S3 while a slow site reads it.
        blob = self.source(key, end)
        for offset in range(start, end, CHUNK_BYTES):
            yield bytes(blob.read(offset, min(CHUNK_BYTES, end - offset)))

    def delete(self, keys: Iterable[str]) -> None:
        _ask(partial(self._writer.delete, list(keys)))

    def keys(self, folder: str) -> Iterator[str]:
        return iter(
            _ask(
                lambda: [
                    entry["path"] for page in self._reader.list(folder, chunk_size=1000) for entry in page
                ]
            )
        )


def _open_bucket(url: str, silence: timedelta) -> obstore.store.S3Store:
    if not re.fullmatch(r"s3://[\w.-]+(/[^/?#]+)*/?", url, re.ASCII | re.IGNORECASE):
        # The URL is not repeated, since a common mistake is to put the secret key in it.
        raise Invalid(
            "FEDMILL_STORAGE_URL must be s3://bucket or s3://bucket/prefix and no more; the server goes in "
            "AWS_ENDPOINT_URL, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    options: ClientConfig = {"allow_http": _check_endpoint(), "read_timeout": silence, "timeout": "1h"}
    if bundle := os.environ.get("AWS_CA_BUNDLE"):
        try:
            options["root_certificate"] = Path(bundle).read_bytes()
        except OSError as error:
            raise Invalid(f"cannot read AWS_CA_BUNDLE, {bundle}: {error.strerror}") from None
    try:
        return obstore.store.S3Store.from_url(
            url,
            client_options=options,
            # A store that is down is reported soon, because sites and jobs try again by themselves.
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=4)},
        )
    except (obstore.exceptions.BaseError, ValueError) as error:
        raise Invalid(f"The S3 settings cannot be used: {str(error).splitlines()[0]}") from error


def _check_endpoint() -> bool:
    """Whether plain HTTP is allowed. Left to itself, obstore would panic at a bad endpoint's first use."""
    allow_http = os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("1", "true", "yes", "y", "on")
    name = next((name for name in ENDPOINT_VARIABLES if name in os.environ), None)
    if name is not None:
        endpoint = os.environ[name]
        if not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", endpoint, re.ASCII | re.IGNORECASE):
            raise Invalid(f"{name} must have the form https://host or https://host:port")
        if urlsplit(endpoint).scheme == "http" and not allow_http:
            raise Invalid(f"{name} is not encrypted: use https, or set AWS_ALLOW_HTTP=true")
    return allow_http


def _ask(request: Callable[[], T]) -> T:
    """Waits out throttling, and turns obstore's errors into ours, whose detail holds no address or credential."""
    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: bool(_THROTTLING.search(str(error)))),
        stop=tenacity.stop_before_delay(THROTTLED_SECONDS),
        wait=tenacity.wait_random_exponential(multiplier=0.5, max=4),
        reraise=True,
    )
    try:
        return patiently(request)
    except (obstore.exceptions.BaseError, OSError) as error:
        code = re.search(r"<Code>(\w+)</Code>", str(error))
        if code is None:
            raise BlobsUnavailable("The S3 store cannot be reached") from error
        if code[1] == "NoSuchKey":
            raise FileNotFoundError(str(error).splitlines()[0]) from error
        raise BlobsUnavailable(f"The S3 store refused a request: {code[1]}") from error
