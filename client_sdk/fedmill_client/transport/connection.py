"""HTTP to the coordinator: retries with backoff, and problem documents raised as typed errors."""

import copy
import json
import logging
import os
import random
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import socksio
import tenacity

from fedmill_client.errors import FedmillError, Invalid, TooLarge, Transient, Unavailable
from fedmill_client.transport.proxies import proxy_for
from fedmill_client.transport.reads import wide_reads
from fedmill_client.wire import problems

T = TypeVar("T")
PathLike = str | os.PathLike[str]

BRIEF = 10.0
"""Seconds for which a call is retried while someone is waiting for its answer."""
ENDLESS = float("inf")
"""A site's work is retried until the coordinator is back."""
SILENCE_SECONDS = 60.0
IDLE_SECONDS = 50
"""A new connection costs two round trips under TLS. The usual proxies keep an idle one for a minute."""
LONGEST_RETRY_AFTER = 60
RUN_ID_HEADER = "Fedmill-Run-Id"

log = logging.getLogger("fedmill_client")
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=5)


class _MaybeDone(Unavailable):
    """The request may have taken effect though no answer came."""


class _BadCertificate(Unavailable):
    """The server's certificate is one that its operator is likely to mend."""


class ProxyLimit(TooLarge):
    """Something on the way to the coordinator refused the body for its size."""


@dataclass
class Link:
    """What has been learnt of the way to the coordinator."""

    was_trusted: bool = False
    largest_body: int | None = None


def path(*segments: object) -> str:
    """A route under ``/v1``, in which a user's text is always one segment."""
    if any(segment in ("", ".", "..") for segment in segments):
        raise Invalid("a name cannot be empty, '.' or '..'")
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def encode(body: Any) -> bytes:
    return json.dumps(body, default=_plain).encode()


class Connection:
    def __init__(
        self,
        url: str,
        token: str,
        ca: PathLike | None,
        cert: PathLike | tuple[PathLike, PathLike] | None,
        patience: float | None,
    ) -> None:
        try:
            address = httpx.URL(url.strip())
        except httpx.InvalidURL as error:
            raise Invalid(f"the coordinator's URL is not valid: {error}") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise Invalid(f"the coordinator's URL must begin with http:// or https://, unlike {url!r}")
        self.url = str(address).rstrip("/")
        self._patience = patience
        self._http = httpx.Client(
            base_url=address,
            headers=_bearer(token),
            verify=_tls(ca, cert) if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=proxy_for(address),
            trust_env=False,
            limits=httpx.Limits(
                max_connections=100, max_keepalive_connections=20, keepalive_expiry=IDLE_SECONDS
            ),
        )
        self.link = Link()
        self._headers: dict[str, str] = {}

    def of_run(self, id: int | None) -> Self:
        """The same connection, whose requests reach no later run of the same name. An older coordinator has no ids."""
        pinned = copy.copy(self)
        pinned._headers = {} if id is None else {RUN_ID_HEADER: str(id)}
        return pinned

    def set_token(self, token: str) -> None:
        """For every later request, retries too."""
        self._http.headers = httpx.Headers({**self._http.headers, **_bearer(token)})

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def stream(
        self, method: str, route: str, *, silence: float = 0, **request: Any
    ) -> Iterator[httpx.Response]:
        """One attempt. ``silence`` is how much longer than usual the coordinator may take to answer."""
        request["params"] = {
            key: value for key, value in request.get("params", {}).items() if value is not None
        }
        request["headers"] = {**self._headers, **request.get("headers", {})}
        timeout = httpx.Timeout(SILENCE_SECONDS + silence, connect=10)
        try:
            with self._http.stream(method, route, timeout=timeout, **request) as response:
                self.link.was_trusted = True
                if response.status_code >= 300:
                    raise _error_of(response)
                with wide_reads(response):
                    yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise self._distrust(str(error)) from None
            raise Unavailable(f"cannot reach the coordinator at {self.url}: {error}") from error
        except (httpx.ProxyError, socksio.SOCKSError) as error:
            raise Unavailable(f"the proxy does not connect to {self.url}: {error}") from error
        except httpx.TransportError as error:
            raise _MaybeDone(f"lost the connection to {self.url}: {error or type(error).__name__}") from error

    def _distrust(self, cause: str) -> FedmillError:
        if "has expired" in cause or "not yet valid" in cause:
            state = "has expired" if "has expired" in cause else "is not yet valid"
            return _BadCertificate(f"the certificate of {self.url} {state}, or this machine's clock is wrong")
        kind = _BadCertificate if self.link.was_trusted else Invalid
        return kind(f"cannot trust {self.url}: {cause}; for a private CA, set FEDMILL_CA")

    def send(self, method: str, route: str, **request: Any) -> httpx.Response:
        with self.stream(method, route, **request) as response:
            response.read()
            return response

    def retry(self, attempt: Callable[[], T], patience: float = BRIEF, *, repeatable: bool = True) -> T:
        """Tries until an error is not transient or ``patience``, which the client's own overrides, runs out."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: (
                    isinstance(error, Transient) and (repeatable or not isinstance(error, _MaybeDone))
                )
            ),
            stop=tenacity.stop_before_delay(patience if self._patience is None else self._patience),
            wait=_pause,
            before_sleep=_warn,
            reraise=True,
        )(attempt)

    def call(
        self,
        method: str,
        route: str,
        body: Any = None,
        *,
        patience: float = BRIEF,
        repeatable: bool = True,
        **params: Any,
    ) -> Any:
        """JSON in and out. A call that is not ``repeatable`` is not sent again if it may have taken effect."""
        content = None if body is None else encode(body)
        headers = {} if body is None else {"Content-Type": "application/json"}
        response = self.retry(
            lambda: self.send(method, route, params=params, content=content, headers=headers),
            patience,
            repeatable=repeatable,
        )
        return self.json(response)

    def json(self, response: httpx.Response) -> Any:
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise Invalid(f"{self.url} did not answer as a fedmill coordinator does; check the URL") from None

    def text(self, route: str, **params: Any) -> str:
        return self.retry(lambda: self.send("GET", route, params=params)).text

    def items(self, route: str, **params: Any) -> Iterator[dict[str, Any]]:
        """Every item of a list, page by page."""
        while True:
            page = self.call("GET", route, limit=1000, **params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]


def _bearer(token: str) -> dict[str, str]:
    if not (token.strip().isascii() and token.strip().isprintable()):
        raise Invalid("the token holds characters that no token has; copy it again")
    return {"authorization": f"Bearer {token.strip()}"}


def _tls(ca: PathLike | None, cert: PathLike | tuple[PathLike, PathLike] | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca) if ca else httpx.create_ssl_context()
        if cert:
            context.load_cert_chain(*(cert if isinstance(cert, tuple) else (cert,)))
    except OSError as error:
        named = (
            f"ca={ca}"
            if ca or "SSL_CERT_FILE" not in os.environ
            else f"SSL_CERT_FILE={os.environ['SSL_CERT_FILE']}"
        )
        raise Invalid(f"cannot use the TLS files ({named}, cert={cert}): {error}") from None
    return context


def _error_of(response: httpx.Response) -> FedmillError:
    status, problem = response.status_code, None
    response.read()
    if response.headers.get("content-type") == "application/problem+json":
        with suppress(ValueError):
            problem = response.json()
    # What does not come from the coordinator comes from a proxy, or from something else at that address.
    may_pass = status in (408, 429) or (status >= 500 and status not in (501, 505))
    fallback = Unavailable if may_pass else FedmillError
    answered = f"{response.url.copy_with(query=None)} answered {status} {response.reason_phrase}".strip()
    if isinstance(problem, dict) and isinstance(problem.get("code"), str) and "detail" in problem:
        # A fault in the coordinator may pass, or be mended, and a site's training is worth waiting for that.
        error = _MaybeDone(problem["detail"]) if status == 500 else problems.error_of(problem, fallback)
    elif status == 413:
        error = ProxyLimit(f"{answered}; a proxy on the way must allow larger bodies")
    else:
        error = fallback(answered)
    if response.headers.get("retry-after", "").isdecimal():
        error.retry_after = min(int(response.headers["retry-after"]), LONGEST_RETRY_AFTER)
    return error


def _failure(state: tenacity.RetryCallState) -> FedmillError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, FedmillError)
    return error


def _pause(state: tenacity.RetryCallState) -> float:
    """With jitter, so that sites that were turned away together do not come back together."""
    return _failure(state).retry_after * random.SystemRandom().uniform(1, 2) + _BACKOFF(state)


def _warn(state: tenacity.RetryCallState) -> None:
    error = _failure(state)
    if state.attempt_number % 50 == (1 if isinstance(error, _BadCertificate) else 5):
        log.warning("%s; still trying", error)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise Invalid(
        f"a {type(value).__name__} cannot be sent here; use plain numbers, strings, lists and dicts"
    )
