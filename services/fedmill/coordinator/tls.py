"""The coordinator's certificate, which is loaded again when its files change."""

import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedmill.logs import log
from fedmill_client.errors import Invalid

LOOK_EVERY_SECONDS = 1


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path | None = None
    client_ca: Path | None = None
    """If set, clients must show a certificate that it signed."""

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.cert, self.key, self.client_ca) if path]

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.client_ca)
            context.load_cert_chain(self.cert, self.key, password="")  # Or OpenSSL would ask at the terminal.
        except OSError as error:
            hint = (
                "; give a PEM chain and its key, with no pass phrase"
                if isinstance(error, ssl.SSLError)
                else ""
            )
            raise Invalid(
                f"cannot use the TLS files {', '.join(map(str, self.files))}: {error}{hint}"
            ) from None
        context.verify_mode = ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE
        return context


class Certificate:
    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        self._contents, self._looked_at = self._read(), time.monotonic()
        self._context = tls.context()

    def context(self) -> ssl.SSLContext:
        """For a new connection. While the files cannot be used, as halfway through a renewal, the last good one."""
        if time.monotonic() > self._looked_at + LOOK_EVERY_SECONDS:
            self._looked_at = time.monotonic()
            if (contents := self._read()) != self._contents:
                self._contents = contents
                try:
                    self._context = self._tls.context()
                except Invalid as error:
                    log.warning("certificate.kept", error=error.detail)
                else:
                    log.info("certificate.loaded", file=str(self._tls.cert))
        return self._context

    def _read(self) -> list[bytes] | None:
        with suppress(OSError):
            return [path.read_bytes() for path in self._tls.files]
        return None
