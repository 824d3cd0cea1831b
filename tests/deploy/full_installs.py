"""fedmill works when installed outside the checkout. These are slow, so only `make test-install` runs them.

The wheel is built from the files as they are, by way of an sdist. The git URL and the clone have the last commit.
"""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from tempfile import NamedTemporaryFile

import httpx
import pytest

from tests.deploy import versions
from tests.support.processes import Process, free_port
from tests.support.programs import ROOT, require

pytestmark = pytest.mark.timeout(1800)
TOKEN = "an-admin-token-for-tests"
AT_THE_LOWEST_VERSIONS = [
    "tests/cli/test_spec_schema.py",
    "tests/coordinator/test_monitoring.py",
    "tests/aggregation/test_privacy.py",
    "tests/cli/test_output.py",
    "tests/cli/test_rounds.py",
    "tests/client/data/test_csv.py",
    "tests/client/test_spec_file.py",
    "tests/coordinator/test_tls.py",
    "tests/federation/test_events.py",
    "tests/storage/test_blob_stores.py::test_any_range_is_exact_whether_streamed_or_read",
    "tests/storage/test_schema.py",
]
"""Tests that need no torch, and that between them use the dependencies."""


class Environment:
    """A new virtual environment, whose commands run far from the checkout."""

    def __init__(self, directory):
        self.directory = directory

    def process(self, program, *arguments, env=None):
        argv = [self.directory / "venv/bin" / program, *arguments]
        with NamedTemporaryFile(suffix=".log", dir=self.directory, delete=False) as log:
            own = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
            return Process(argv, own | (env or {}), log=log.name, cwd=self.directory)

    def run(self, *argv, env=None):
        with self.process(*argv, env=env) as process:
            assert process.wait(1500) == 0, process.output()
            return process.output()

    def packages(self):
        return {
            line.split("==")[0].lower() for line in self.run("pip", "list", "--format=freeze").splitlines()
        }


@contextmanager
def installed(directory, *requirements):
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    environment = Environment(directory)
    try:
        environment.run(
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--constraint",
            ROOT / "constraints.txt",
            *requirements,
        )
        yield environment
    finally:
        shutil.rmtree(directory / "venv")  # Hundreds of megabytes, which pytest would keep.


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True)
    (path,) = dist.glob("*.whl")
    return path.as_uri()


@pytest.fixture(scope="module")
def server(wheel, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("server"), f"fedmill[server-cpu] @ {wheel}") as environment:
        yield environment


@pytest.fixture(scope="module", params=["wheel", "git"])
def base(request, wheel, tmp_path_factory):
    if request.param == "git":
        require("git")
    url = {"wheel": wheel, "git": f"git+file://localhost{ROOT}"}[request.param]
    with installed(tmp_path_factory.mktemp("base"), f"fedmill @ {url}") as environment:
        yield environment


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def federated_percent(output):
    return float(re.search(r"federated +([\d.]+)%", output)[1])


def test_make_demo_in_a_clone_needs_no_torch_and_under_800_megabytes(tmp_path):
    clone = tmp_path / "clone"
    subprocess.run([require("git"), "clone", "--quiet", ROOT, clone], check=True)
    argv = [require("make"), "demo", f"PYTHON={sys.executable}"]
    with Process(
        argv, {"PYTHONPATH": "", "MAKEFLAGS": "", "ARGS": ""}, log=tmp_path / "log", cwd=clone
    ) as make:
        assert make.wait(1500) == 0, make.output()
    assert federated_percent(make.output()) > 93
    assert not list(clone.glob(".venv/lib/*/site-packages/torch"))
    assert sum(path.lstat().st_blocks * 512 for path in clone.rglob("*")) < 800e6
    shutil.rmtree(clone)


def test_the_demo_runs_with_server_cpu_alone(server):
    assert not server.packages() & {"torch", "pytest", "psutil", "matplotlib"}
    assert federated_percent(server.run("fedmill", "demo", "--rounds", 3)) > 50


@pytest.fixture
def url(server, postgres, redis):
    """Of a coordinator with a worker, both from the install that has no torch."""
    port = free_port()
    env = {
        "FEDMILL_ADMIN_TOKEN": TOKEN,
        "FEDMILL_DATABASE_URL": postgres.create_database(),
        "FEDMILL_BROKER_URL": redis.url,
    }
    server.run("fedmill", "migrate", env=env)
    with (
        server.process("fedmill", "serve", "--port", port, env=env) as coordinator,
        server.process("fedmill", "worker", env=env) as worker,
    ):
        coordinator.wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), 90)
        worker.wait_until(lambda: "worker.started" in worker.output(), 90)
        yield f"http://127.0.0.1:{port}"


def test_the_base_install_takes_part_in_a_run_whose_servers_have_no_torch(base, url):
    assert not base.packages() & {"celery", "fastapi", "numba", "sqlalchemy", "torch"}
    for page in ("", "docs", "dashboard/plotly.js"):
        assert answers(f"{url}/{page}")
    base.run("python", "-I", ROOT / "tests/deploy/numpy_run.py", url, TOKEN)


@pytest.mark.parametrize("extra", ["", "[tables]"])
def test_an_agent_needs_no_extra_for_a_secure_run_and_only_tables_for_an_analysis(
    wheel, url, extra, tmp_path
):
    with installed(tmp_path, f"fedmill{extra} @ {wheel}") as site:
        assert site.packages() & {"numba", "pyarrow", "scipy"} == ({"pyarrow"} if extra else set())
        site.run("python", "-I", ROOT / "tests/deploy/agent_runs.py", url, TOKEN)


@pytest.mark.parametrize("command", ["demo", "migrate", "serve", "worker"])
def test_the_base_install_names_the_extra_that_a_server_command_needs(base, command):
    with base.process("fedmill", command) as process:
        assert process.wait() != 0
    assert "[server-cpu]" in process.output()
    assert "Traceback" not in process.output()


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the oldest releases have no wheels for a later Python"
)
def test_the_lower_bounds_work(tmp_path):
    """All but those of torch and of the examples' libraries that need it, which would take gigabytes."""
    lowest = versions.lowest("examples", "tensorboard")
    constraints = tmp_path / "lowest.txt"
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in lowest.items()))
    tools = ["jsonschema", "psutil", "pytest", "pytest-timeout", "pytest-xdist", "safetensors", "trustme"]
    wanted = [f"{ROOT}[server-cpu,tables,tensorboard]", "matplotlib", *tools]
    with installed(tmp_path, "uv") as environment:
        environment.run("uv", "pip", "install", "--python", "venv", "--constraint", constraints, *wanted)
        tests = [ROOT / path for path in AT_THE_LOWEST_VERSIONS]
        environment.run("pytest", "-n2", "--dist=loadfile", "-k", "not torch", "-m", "not long", *tests)
        environment.run("python", ROOT / "examples/hostile_sites/hostile_sites.py", "--plot", "curves.png")
        environment.run("fedmill", "demo", "--rounds", 2)
