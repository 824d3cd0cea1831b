"""``fedmill doctor``."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from fedmill.cli.cells import printable
from fedmill.cli.exits import BadOutcome
from fedmill.cli.platform import DataDir, Device, TlsCert, TlsKey
from fedmill.extras import server_extra
from fedmill_client import Client
from fedmill_client.errors import FedmillError, Invalid, Transient

Line = tuple[str, bool, str, str | None]
_SERVER_VARIABLES = {f"FEDMILL_{name}" for name in ("DATA_DIR", "DATABASE_URL", "BROKER_URL", "STORAGE_URL")}
_REACH = "Check FEDMILL_URL, HTTPS_PROXY and NO_PROXY, and that the coordinator is running."


def doctor(
    data_dir: DataDir = None, device: Device = "auto", tls_cert: TlsCert = None, tls_key: TlsKey = None
) -> None:
    """Try each dependency that the environment names, and print the remedy for any that fails."""
    if tls_key and not tls_cert:
        raise Invalid("--tls-key needs --tls-cert")
    logging.getLogger("fedmill").addHandler(logging.NullHandler())  # The findings say it all.
    is_client = bool(os.environ.get("FEDMILL_URL"))
    is_server = not is_client or bool(data_dir or tls_cert or _SERVER_VARIABLES & os.environ.keys())
    failed = []
    for subject, ok, detail, remedy in (
        *(_server(data_dir, device, tls_cert, tls_key) if is_server else ()),
        *([_coordinator()] if is_client else ()),
    ):
        print(f"{'ok' if ok else 'FAILED':8}{subject:13}{printable(detail)}")
        if remedy:
            print(f"{'':21}{remedy}")
        failed += [] if ok else [subject]
    if failed:
        raise BadOutcome(f"these need mending: {', '.join(failed)}")


def _server(data_dir: Path | None, device: str, cert: Path | None, key: Path | None) -> Iterator[Line]:
    with server_extra("without FEDMILL_URL, fedmill doctor"):
        from fedmill.coordinator.tls import Tls
        from fedmill.doctor import examine
        from fedmill.settings import load_settings

    yield from examine(load_settings(data_dir=data_dir), device, Tls(cert, key) if cert else None)


def _coordinator() -> Line:
    try:
        with Client(patience=0) as client:
            caller = client.whoami()
    except FedmillError as error:
        return "coordinator", False, error.detail, _REACH if isinstance(error, Transient) else None
    return "coordinator", True, f"knows the token as {caller.name}, with the role {caller.role}", None
