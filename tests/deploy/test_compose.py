"""The compose files are valid, hold no secret, and their commands and settings carry a run through."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.deploy import image
from tests.deploy.compose import Stack, configure, services
from tests.support.processes import Process
from tests.support.programs import ROOT, require

EXAMPLE = (ROOT / ".env.example").read_text()
PASSWORD = "p@ss/word: 100% $ecret #1"
TOKEN = "an-admin-token-for-tests"
PLAIN = f"{EXAMPLE}POSTGRES_PASSWORD='{PASSWORD}'\nFEDMILL_ADMIN_TOKEN={TOKEN}\n"
S3_WITHOUT_KEY = re.sub(r"(?m)^# (?=[A-Z_]+=)", "", PLAIN)
S3 = f"{S3_WITHOUT_KEY}AWS_SECRET_ACCESS_KEY=a-secret-key-for-tests\n"
GPU = "deploy/docker-compose.gpu.yml"


@pytest.fixture(autouse=True)
def no_cloud_identity(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


def complete_a_run(stack):
    argv = [sys.executable, ROOT / "tests/deploy/numpy_run.py", stack.url, TOKEN]
    with Process(argv, log=stack.directory / "sites.log") as sites:
        assert sites.wait(120) == 0, sites.output()


@pytest.mark.parametrize("secret", ["POSTGRES_PASSWORD", "FEDMILL_ADMIN_TOKEN"])
def test_a_secret_has_no_default(tmp_path, secret):
    assert f"\n{secret}=\n" in EXAMPLE
    result = configure(tmp_path, f"{PLAIN}{secret}=\n")
    assert result.returncode != 0
    assert secret in result.stderr


def test_only_the_coordinator_is_published_and_on_loopback(tmp_path):
    for env_text in [PLAIN, S3]:
        ports = {name: s["ports"] for name, s in services(tmp_path, env_text).items() if "ports" in s}
        assert {name: [p["host_ip"] for p in ports[name]] for name in ports} == {"coordinator": ["127.0.0.1"]}


def test_every_service_is_checked_or_awaited_and_every_build_has_its_files(tmp_path):
    found = services(tmp_path, S3, GPU)
    assert set(found) == {"bucket", "coordinator", "migrate", "postgres", "redis", "seaweedfs", "worker"}
    for service in found.values():
        for name, need in service.get("depends_on", {}).items():
            lasts = "healthcheck" in found[name]
            assert need["condition"] == ("service_healthy" if lasts else "service_completed_successfully")
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]) == ROOT / "Dockerfile"
            assert set(build.get("args", {})) <= {word.split("=")[0] for (word,) in image.instructions("ARG")}


def test_the_gpu_override_changes_the_worker_alone(tmp_path):
    plain, gpu = services(tmp_path, PLAIN), services(tmp_path, PLAIN, GPU)
    assert [name for name in gpu if gpu[name] != plain[name]] == ["worker"]
    assert gpu["worker"]["build"]["args"] == {"DEVICE": "cuda"}
    assert gpu["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.mark.long
def test_the_services_complete_a_run_and_stop_cleanly(tmp_path):
    found = services(tmp_path, PLAIN)
    assert found["postgres"]["environment"]["POSTGRES_PASSWORD"] == PASSWORD
    with Stack(found, tmp_path) as stack:
        stack.up()
        complete_a_run(stack)
        assert not list(stack.folder("coordinator", "data").glob("*.db"))
        for name in ["worker", "coordinator"]:
            process = stack.processes[name]
            assert process.stop() == 0, process.output()
            assert not stack.healthy(name)
            assert PASSWORD not in process.output()


@pytest.mark.long
def test_with_the_s3_profile_a_run_completes_with_no_shared_folder(tmp_path):
    with Stack(services(tmp_path, S3), tmp_path, share_volumes=False) as stack:
        stack.up()
        complete_a_run(stack)
        for name in ["coordinator", "worker"]:
            data = stack.folder(name, "data")
            assert [
                p for p in data.rglob("*") if p.is_file() and not p.is_relative_to(data / "kernels")
            ] == []
        with stack.process("bucket") as again:
            assert again.wait() == 0, again.output()


def test_the_s3_server_does_not_start_without_a_key(tmp_path):
    require("weed")
    with Stack(services(tmp_path, S3_WITHOUT_KEY), tmp_path) as stack, stack.process("seaweedfs") as server:
        assert server.wait(10) != 0
        assert "AWS_SECRET_ACCESS_KEY" in server.output()
