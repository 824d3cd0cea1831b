"""The peers, each in its own environment, on loopback and with telemetry off."""

import ipaddress
import shutil
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.peers import python_of
from benchmarks.rounds.figures import SITES, Figures, peak_megabytes, stamped
from tests.support.processes import Process, free_port

PROGRAMS = Path(__file__).resolve().parent / "programs"
SECONDS_A_ROUND_AT_MOST = 600
FLOWER_APP = """
[project]
name = "unchanged"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedmill"
components = {{ serverapp = "flower_app:server", clientapp = "flower_app:site" }}
config = {{ model = '{model}', rounds = {rounds} }}
"""


class Peer(ExitStack):
    """Starts a peer's programs, and kills them at the end of its ``with`` block."""

    def __init__(self, name: str, directory: Path) -> None:
        super().__init__()
        self._bin, self._directory = python_of(name).parent, directory
        self._stamps = directory / "stamps"
        self._started: list[Process] = []

    def start(self, program: str, *arguments: object, port: int | None = None) -> Process:
        """With ``port``, waits until the program listens there."""
        env = {
            "PATH": f"{self._bin}:/usr/bin:/bin",
            "PYTHONPATH": PROGRAMS.parents[2],
            "STAMPS": self._stamps,
            "FLWR_HOME": self._directory,
            "FLWR_TELEMETRY_ENABLED": 0,
            "FLWR_DISABLE_UPDATE_CHECK": 1,
        }
        log = self._directory / f"{len(self._started)}.log"
        process = Process([self._bin / program, *arguments], env, log=log, cwd=self._directory)
        self._started.append(self.enter_context(process))
        if port:
            process.wait_until(lambda: _listens(port), 120, f"{program} to listen")
        return process

    def figures(self, server: Process, rounds: int) -> Figures:
        """Waits until the server has stamped this many rounds after its first stamp."""
        self._stamps.touch()

        def wait_for(stamps: int) -> None:
            server.wait_until(
                lambda: self._stamps.read_text().count("\n") >= stamps, SECONDS_A_ROUND_AT_MOST * stamps
            )

        wait_for(1)
        self._check_loopback()
        wait_for(rounds + 1)
        figures = stamped(self._stamps)
        self._stamps.unlink()
        return figures

    def _check_loopback(self) -> None:
        heads = [psutil.Process(process.pid) for process in self._started if process.alive]
        family = {member.pid for head in heads for member in (head, *head.children(recursive=True))}
        listening = [each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
        for address in (each.laddr.ip for each in listening if each.pid in family):
            if not ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback:
                raise RuntimeError(f"a peer listens on {address}, which is not loopback")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nvflare(directory: Path, interval: float | None = None):
    """``interval`` is how often its sites ask for tasks and its server looks for their results."""

    def play(model: Path, rounds: int) -> Figures:
        with Peer("nvflare", directory) as peer:
            server = peer.start("python", PROGRAMS / "nvflare_job.py", model, rounds + 1, interval or 0)
            return peer.figures(server, rounds)

    yield play


@contextmanager
def flower_legacy(directory: Path):
    def play(model: Path, rounds: int) -> Figures:
        program, port = PROGRAMS / "flower_legacy.py", free_port()
        with Peer("flower", directory) as peer:
            server = peer.start("python", program, port, model, rounds + 1, port=port)
            for _ in range(SITES):
                peer.start("python", program, port)
            return peer.figures(server, rounds)

    yield play


@contextmanager
def flower_superlink(directory: Path):
    """Its first round is timed too: every message starts a new process, so there is nothing to warm up."""
    port = free_port()
    (directory / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    )
    with Peer("flower", directory) as peer:
        local = ("--insecure", "--host", "127.0.0.1", "--port")
        link = peer.start(
            "flower-superlink", "--disable-runtime-dependency-installation", *local, port, port=port
        )
        for _ in range(SITES):
            peer.start("flower-supernode", "--superlink", f"127.0.0.1:{port}", *local, free_port())

        def play(model: Path, rounds: int) -> Figures:
            app = directory / model.stem
            app.mkdir()
            shutil.copy(PROGRAMS / "flower_app.py", app)
            (app / "pyproject.toml").write_text(FLOWER_APP.format(model=model, rounds=rounds))
            submission = peer.start("flwr", "run", app, "here", "--stream")
            seconds, server_app = peer.figures(submission, rounds)
            return Figures(seconds, server_app + peak_megabytes(link.pid))

        yield play
