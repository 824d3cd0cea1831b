"""Tries each dependency that the settings name, and finds the remedy for one that fails."""

import os
import re
import sqlite3
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fedmill.aggregation.devices import describe_device, has_driver, resolve_device
from fedmill.broker import Publisher
from fedmill.coordinator.tls import Tls
from fedmill.federation import workers
from fedmill.federation.views.metrics_files import MetricsFiles
from fedmill.settings import Settings
from fedmill.storage.outages import cause_of
from fedmill.storage.store import Store
from fedmill_client.errors import Conflict, FedmillError, Invalid, Transient

_REMEDIES = {
    "database": {
        "password|no pg_hba": "Check the user in FEDMILL_DATABASE_URL, its password or PGPASSWORD, and pg_hba.conf.",
        "role .* does not exist|no such user": "Create the role, or name another in FEDMILL_DATABASE_URL.",
        "does not exist|no such database": "Create the database, as with `createdb`, and run `fedmill migrate`.",
        "read-only": "Name the primary in FEDMILL_DATABASE_URL, or all hosts, separated by commas.",
        "permission denied": "Connect as the owner of fedmill's tables, or grant this role their use.",
        "startup parameter": "Take `options` out of FEDMILL_DATABASE_URL; the pooler refuses it.",
        "certificate|SSL": "Check sslmode and sslrootcert in FEDMILL_DATABASE_URL.",
        "configuration parameter": "Correct `options` in FEDMILL_DATABASE_URL.",
        "not a database|malformed": "Name fedmill's SQLite file in FEDMILL_DATABASE_URL, or restore a backup.",
        "too many|slots": "Raise max_connections, or the pooler's limits.",
        "full|readonly|unable to open": "Make room on the database's disk, and let this user write to it.",
        "": "Check that the server is running, and the host and port in FEDMILL_DATABASE_URL.",
    },
    "blob store": {
        "NoSuchBucket": "Create the bucket, or correct its name in FEDMILL_STORAGE_URL.",
        "Signature|AccessKeyId|ExpiredToken|redential": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        "AccessDenied": "Allow these keys to list, read, write and delete under the prefix.",
        "Redirect|region": "Set AWS_REGION to the bucket's region.",
        "Errno": "Make room in the blobs' directory, and let this user write to it.",
        "": "Check AWS_ENDPOINT_URL and that the server is running. For a private authority, set AWS_CA_BUNDLE.",
    },
    "broker": {
        "certificate": "For a private authority, add ?ssl_ca_certs=FILE to FEDMILL_BROKER_URL. Use the host name that "
        "the certificate has.",
        "No such file": "Check the files that FEDMILL_BROKER_URL names, such as ssl_ca_certs.",
        "DB index": "End FEDMILL_BROKER_URL with a database that this Redis has, such as /0.",
        "auth|password": "Check the password in FEDMILL_BROKER_URL, as in redis://:PASSWORD@host.",
        "": "Check that Redis is running, and the host, port and scheme in FEDMILL_BROKER_URL.",
    },
}


class Finding(NamedTuple):
    subject: str
    ok: bool
    detail: str
    remedy: str | None = None
    """None if all is well, or if ``detail`` has it."""


def examine(settings: Settings, device: str, tls: Tls | None) -> Iterator[Finding]:
    try:
        store = settings.open_store()
    except FedmillError as error:
        yield Finding("settings", False, error.detail)
    else:
        with closing(store):
            yield (database := _try("database", partial(_database, store)))
            yield _try("blob store", store.probe_blobs, "written, read and deleted")
            if settings.broker_url and database.ok:
                yield _try("workers", partial(_workers, store))
            if directory := settings.metrics_dir:
                yield _try("metrics", partial(_metrics, store, directory))
    if url := settings.broker_url:
        yield _try("broker", lambda: Publisher(url.get_secret_value()).ping(), "answers")
    yield _try("device", lambda: describe_device(resolve_device(device)) + _unused_gpu(device))
    if tls:
        yield _try("certificate", partial(_certificate, tls))


def _try(subject: str, check: Callable[[], str | None], otherwise: str = "") -> Finding:
    try:
        return Finding(subject, True, check() or otherwise)
    except (Transient, OSError) as error:
        cause = cause_of(error)
        remedies = _REMEDIES.get(subject, {}).items()
        return Finding(
            subject,
            False,
            cause,
            next((text for sign, text in remedies if re.search(sign, cause, re.I)), None),
        )
    except FedmillError as error:
        return Finding(subject, False, error.detail)


def _database(store: Store) -> str:
    name = "Postgres" if store.is_postgres else f"SQLite {sqlite3.sqlite_version}"
    if _is_yet_to_be_made(store):
        if not os.access(folder := Path(store.url.database or "").parent, os.W_OK):
            raise Invalid(f"{name} cannot be created in {folder}; make that folder, writable by this user")
        return f"{name}; `fedmill serve` will create it"
    store.check_database()
    store.probe_database()
    return f"{name}, writable, with this release's schema"


def _is_yet_to_be_made(store: Store) -> bool:
    return not store.is_postgres and not Path(store.url.database or "").exists()


def _metrics(store: Store, directory: Path) -> str:
    MetricsFiles(store, directory)
    return f"{directory} is writable"


def _workers(store: Store) -> str:
    if _is_yet_to_be_made(store):
        raise Conflict("none is running; start `fedmill serve` and then `fedmill worker` with these settings")
    with store.read() as tx:
        alive = workers.alive(tx)
    if not alive:
        raise Conflict("none is running; start `fedmill worker` with these settings")
    return ", ".join(f"{worker.name} on {worker.hardware}" for worker in alive)


def _unused_gpu(device: str) -> str:
    if device == "auto" and has_driver():
        try:
            resolve_device("cuda")
        except Invalid as error:
            return f", because {error}"
    return ""


def _certificate(tls: Tls) -> str:
    """Shakes hands with itself in memory, since ``ssl`` reads a certificate in no other way."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = tls.context().wrap_bio(there, back, server_side=True)
    trusting.load_verify_locations(tls.cert)
    client = trusting.wrap_bio(back, there)
    try:
        for end in (client, server, client):
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        raise Invalid(
            f"{error.verify_message}; renew {tls.cert}, which a running coordinator then loads"
        ) from None
    ends = ssl.cert_time_to_seconds(str((client.getpeercert() or {})["notAfter"]))
    return f"valid for {int((ends - time.time()) // 86400)} more days"
