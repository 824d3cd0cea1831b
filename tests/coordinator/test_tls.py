"""HTTPS with a private authority, with and without client certificates."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from fedmill.coordinator.tls import Tls
from fedmill_client import Client
from fedmill_client.errors import Invalid, Unavailable
from tests.support.daemons import Authority
from tests.support.files import values_of, w
from tests.support.processes import wait_until
from tests.support.stacks import ADMIN_TOKEN, Coordinator


class TlsCoordinator(Coordinator):
    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@pytest.fixture
def files(tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    stranger.issue_cert("oslo").private_key_and_cert_chain_pem.write_to_path(tmp_path / "stranger.pem")
    site = authority.issue_cert("oslo")
    site.cert_chain_pems[0].write_to_path(tmp_path / "site.crt")
    site.private_key_pem.write_to_path(tmp_path / "site.key")
    return tmp_path


def serve(files, *arguments):
    env = {"FEDMILL_DATA_DIR": files / "data", "FEDMILL_ADMIN_TOKEN": ADMIN_TOKEN}
    return TlsCoordinator(env, files / "log", "--tls-cert", files / "server.pem", *arguments)


def test_a_round_runs_over_tls_and_an_unknown_authority_is_named(files):
    with serve(files) as coordinator:
        url = f"https://127.0.0.1:{coordinator.port}"
        with Client(url, ADMIN_TOKEN, ca=files / "ca.pem", patience=60) as admin:
            run = admin.runs.create({"name": "tls", "rounds": 1, "sites": ["a"]}, w(0)).start()
            with Client(url, admin.sites.create("a").token, ca=files / "ca.pem") as site:
                site.next_task("tls").submit(w(3), examples=1)
            assert values_of(run.wait()) == [3]
        with Client(url, ADMIN_TOKEN) as doubter, pytest.raises(Invalid, match="FEDMILL_CA"):
            doubter.whoami()


def test_a_model_of_many_records_comes_whole_and_the_connection_goes_on(files):
    model = {"w": np.arange(3_000_000, dtype=np.float32)}
    with (
        serve(files) as coordinator,
        Client(coordinator.url, ADMIN_TOKEN, ca=files / "ca.pem", patience=60) as admin,
    ):
        run = admin.runs.create({"name": "large", "rounds": 1, "sites": ["a"]}, model)
        for _ in range(2):
            assert np.array_equal(run.model().weights()["w"], model["w"])


def test_with_a_client_authority_only_its_certificates_get_in(files):
    with serve(files, "--tls-client-ca", files / "ca.pem") as coordinator:
        url, ca = f"https://127.0.0.1:{coordinator.port}", files / "ca.pem"
        with Client(
            url, ADMIN_TOKEN, ca=ca, cert=(files / "site.crt", files / "site.key"), patience=60
        ) as admin:
            assert admin.whoami().role == "admin"
        for cert in (None, files / "stranger.pem"):
            with (
                Client(url, ADMIN_TOKEN, ca=ca, cert=cert, patience=0) as refused,
                pytest.raises(Unavailable),
            ):
                refused.whoami()


def test_a_site_waits_through_an_expired_certificate_until_it_is_renewed_on_disk(tmp_path, caplog):
    authority, certificate = Authority(tmp_path), tmp_path / "server.pem"
    authority.issue(certificate, not_after=datetime.now(UTC) - timedelta(days=1))
    with serve(tmp_path) as coordinator, ThreadPoolExecutor() as pool:
        url = f"https://127.0.0.1:{coordinator.port}"

        def role(patience):
            with Client(url, ADMIN_TOKEN, ca=authority.path, patience=patience) as client:
                return client.whoami().role

        waiting = pool.submit(role, 60)
        wait_until(lambda: f"the certificate of {url} has expired" in caplog.text)
        assert not waiting.done()
        authority.issue(certificate)
        assert waiting.result() == "admin"

        certificate.write_text("halfway through the next renewal")
        wait_until(lambda: role(0) and "certificate.kept" in coordinator.output())
        assert role(0) == "admin"


def test_a_certificate_that_turns_bad_is_waited_out_and_never_trusted(tmp_path):
    authority = Authority(tmp_path)
    authority.issue(tmp_path / "server.pem")
    with (
        serve(tmp_path) as coordinator,
        Client(f"https://127.0.0.1:{coordinator.port}", ADMIN_TOKEN, ca=authority.path, patience=0) as client,
    ):
        client.whoami()
        coordinator.kill()
        authority.issue(tmp_path / "server.pem", "another.example.org")
        coordinator.start()
        with pytest.raises(Unavailable, match=r"cannot trust .*mismatch"):
            client.whoami()


def test_handshakes_that_never_end_make_room(files):
    env = {"FEDMILL_DATA_DIR": files / "data", "FEDMILL_ADMIN_TOKEN": ADMIN_TOKEN}
    arguments = ("--tls-cert", files / "server.pem")
    with TlsCoordinator(env, files / "log", *arguments, descriptors=256) as coordinator, ExitStack() as held:
        for _ in range(400):
            held.enter_context(socket.create_connection(("127.0.0.1", coordinator.port)))
        with Client(
            f"https://127.0.0.1:{coordinator.port}", ADMIN_TOKEN, ca=files / "ca.pem", patience=0
        ) as admin:
            assert admin.runs.list() == []


def test_a_key_that_cannot_be_used_is_named_with_the_remedy(files):
    key = serialization.load_pem_private_key((files / "site.key").read_bytes(), None)
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"secret"),
    )
    (files / "locked.key").write_bytes(locked)
    for name in (None, files / "locked.key"):
        with pytest.raises(Invalid, match="with no pass phrase"):
            Tls(files / "site.crt", name).context()


def test_a_bad_ssl_cert_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(Invalid, match=r"SSL_CERT_FILE=.*missing\.pem"):
        Client("https://127.0.0.1", "token")
