"""Throwaway nginx, PgBouncer and SOCKS servers on loopback, and certificates for them."""

import os
import shutil
import socket
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import trustme

from tests.support.processes import Process, free_port
from tests.support.programs import require


class Authority:
    """A private one, whose certificate is at ``path``."""

    def __init__(self, directory):
        self._ca, self.path = trustme.CA(), Path(directory, "authority.pem")
        self._ca.cert_pem.write_to_path(self.path)

    def issue(self, path, name="127.0.0.1", **validity):
        """Writes a key and its certificate into one file, at one stroke."""
        draft = path.with_suffix(".draft")
        self._ca.issue_cert(name, **validity).private_key_and_cert_chain_pem.write_to_path(draft)
        return draft.replace(path)


class Listener(Process):
    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Nginx(Listener):
    """``text`` goes into the http block. In it, LISTEN stands for the server's own address."""

    def __init__(self, directory, text):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        home = Path(directory, f"nginx-{self.port}")
        home.mkdir()
        self.access_log = home / "access.log"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (home / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            + ("user root;" if os.geteuid() == 0 else "")
            + "http { access_log access.log;"
            + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
            + text.replace("LISTEN", self.address)
            + "}"
        )
        super().__init__([require("nginx"), "-e", "stderr", "-p", home, "-c", "nginx.conf"], log=home / "log")

    @classmethod
    def before(cls, directory, url, settings=""):
        """With nginx's defaults, but for these settings."""
        return cls(directory, f"server {{ listen LISTEN; {settings} location / {{ proxy_pass {url}; }} }}")

    def answered(self, status):
        """The requests that got this status."""
        return [line for line in self.access_log.read_text().splitlines() if f'" {status} ' in line]


class PgBouncer(Listener):
    def __init__(self, directory, postgres, mode):
        self.port = free_port()
        # Like Postgres it refuses to run as root, and another user cannot read the tests' folders.
        home = Path(tempfile.mkdtemp(prefix="fedmill-pgbouncer-"))
        weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
        home.chmod(0o755)
        (home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=fedmill\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\ndefault_pool_size = 50\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        log = Path(directory, "pgbouncer.log")
        super().__init__([require("pgbouncer"), "pgbouncer.ini"], log=log, user=user, cwd=home)


class Socks(Listener):
    def __init__(self, directory):
        self.port = free_port()
        argv = [require("microsocks"), "-i", "127.0.0.1", "-p", self.port, "-u", "site", "-P", "p@ss"]
        super().__init__(argv, log=Path(directory, "socks.log"))
