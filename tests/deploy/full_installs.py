"""fedmill works when installed outside the checkout. These are slow, so only `make test-install` runs them.

The wheel is built from the files as they are, by way of an sdist. The git URL installs the last commit.
"""

import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support.processes import Process, free_port
from tests.support.programs import ROOT, require

pytestmark = pytest.mark.timeout(1800)
TOKEN = "an-admin-token-for-tests"


class Environment:
    """A new virtual environment that holds one requirement, and whose commands run far from the checkout."""

    def __init__(self, directory, requirement):
        self.directory = directory
        subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
        self.run("pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement)

    def process(self, program, *arguments, env=None):
        argv = [self.directory / "venv/bin" / program, *arguments]
        log = self.directory / f"{len(list(self.directory.glob('*.log')))}.log"
        return Process(argv, {"PYTHONPATH": ""} | (env or {}), log=log, cwd=self.directory)

    def run(self, *argv):
        with self.process(*argv) as process:
            assert process.wait(1500) == 0, process.output()
            return process.output()

    def packages(self):
        return {
            line.split("==")[0].lower() for line in self.run("pip", "list", "--format=freeze").splitlines()
        }


@pytest.fixture(scope="module", params=["wheel", "git"])
def url(request, tmp_path_factory):
    if request.param == "git":
        require("git")
        return f"git+file://localhost{ROOT}"
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True)
    (wheel,) = dist.glob("*.whl")
    return wheel.as_uri()


@pytest.fixture(scope="module")
def server(url, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("server"), f"fedmill[server] @ {url}")
    yield environment
    shutil.rmtree(environment.directory / "venv")  # Gigabytes, which pytest would keep.


@pytest.fixture(scope="module")
def base(url, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("base"), f"fedmill @ {url}")


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_the_demo_runs_with_the_server_extra_alone(server):
    assert not server.packages() & {"pytest", "psutil", "matplotlib"}
    assert re.search(r"(?i)federated.*\d", server.run("fedmill", "demo"))


def test_the_base_install_takes_part_in_a_run_with_numpy_alone(server, base):
    assert not base.packages() & {"celery", "fastapi", "numba", "sqlalchemy", "torch"}
    port = free_port()
    with server.process(
        "fedmill", "serve", "--port", port, env={"FEDMILL_ADMIN_TOKEN": TOKEN}
    ) as coordinator:
        coordinator.wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), 90)
        assert answers(f"http://127.0.0.1:{port}/docs")
        base.run("python", "-I", ROOT / "tests/deploy/numpy_run.py", f"http://127.0.0.1:{port}", TOKEN)


@pytest.mark.parametrize("command", ["demo", "migrate", "serve", "worker"])
def test_the_base_install_names_the_extra_that_a_server_command_needs(base, command):
    with base.process("fedmill", command) as process:
        assert process.wait() != 0
    assert "[server]" in process.output()
    assert "Traceback" not in process.output()
