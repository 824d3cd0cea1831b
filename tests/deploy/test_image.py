"""The Dockerfile, and the wheel that its files build, as far as they can be checked without an engine."""

import re
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement

from tests.deploy import image, versions
from tests.support.programs import ROOT, require

PACKAGES = {"services/fedmill": "fedmill", "client_sdk/fedmill_client": "fedmill_client"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = image.copy_sources(tmp_path_factory.mktemp("image") / "src")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=source, check=True)
    (path,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(path) as archive:
        yield source, archive


def test_hadolint_finds_nothing():
    result = subprocess.run([require("hadolint"), ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_build_is_sent_just_the_files_that_it_copies():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == set(image.sources())
    assert all((ROOT / path).exists() for path in image.sources())


def test_the_image_runs_as_a_numbered_user_who_is_not_root():
    (user,) = image.instructions("USER")[-1]
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", user)


def test_the_wheel_holds_both_packages_and_the_migrations_whole(wheel):
    source, archive = wheel
    expected = {
        f"{package}/{path.relative_to(source / folder)}"
        for folder, package in (PACKAGES | {"migrations": "fedmill/migrations"}).items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert {"fedmill/migrations/env.py", "fedmill/py.typed", "fedmill_client/py.typed"} <= expected


def asked_for(wheel, extra):
    _, archive = wheel
    (metadata,) = (archive.read(name) for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
    requirements = map(Requirement, message_from_bytes(metadata).get_all("Requires-Dist"))
    return {item.name for item in requirements if not item.marker or item.marker.evaluate({"extra": extra})}


def test_the_base_install_asks_for_nothing_of_the_server(wheel):
    base = asked_for(wheel, "")
    assert "numpy" in base
    assert not base & {"celery", "fastapi", "numba", "sqlalchemy", "torch"}


def test_torch_is_all_that_server_adds_to_server_cpu(wheel):
    assert asked_for(wheel, "server") ^ asked_for(wheel, "server-cpu") == {"torch"}
    assert "torch" in asked_for(wheel, "server")


def test_every_dependency_is_pinned_within_its_range():
    pins = versions.pinned()
    for name, item in versions.requirements("dev").items():
        assert name in pins, f"{item} is not pinned: run `make constraints`"
        assert pins[name] in item.specifier
