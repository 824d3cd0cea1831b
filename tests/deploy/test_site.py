"""A site's unit and compose file are valid, and the manual's page leads from them to an agent that serves a run."""

import configparser
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from fedmill_client.agent import processes, site_file, watch
from tests.agent.sites import Site
from tests.deploy import image
from tests.docs.pages import PAGES, blocks
from tests.support.processes import Process, wait_until
from tests.support.programs import ROOT, require

PAGE = "docs/agent.md"
UNIT, COMPOSE = ROOT / "deploy/fedmill-agent.service", ROOT / "deploy/docker-compose.site.yml"
SITE_YAML, *VARIANTS = blocks(PAGE, "yaml")
FEDMILL = str(Path(sys.executable).with_name("fedmill"))
LONGEST_STOP = watch.SENDING_SECONDS + 4 * processes.EXIT_SECONDS


def service():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    return unit["Service"]


def compose(folder, **env):
    argv = [require("docker-compose"), f"--file={COMPOSE}", "config", "--format=json"]
    return subprocess.run(argv, env={"HOME": folder, **env}, capture_output=True, text=True)


def container(folder):
    result = compose(folder, SITE_DIR="/etc/fedmill", STUDIES_DIR="/srv/studies")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]["agent"]


def test_systemd_finds_nothing_in_the_unit_or_in_the_pages_drop_in(tmp_path):
    text = UNIT.read_text().replace("/opt/fedmill/bin/fedmill", FEDMILL) + "".join(blocks(PAGE, "ini"))
    (unit := tmp_path / UNIT.name).write_text(text)
    result = subprocess.run([require("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (result.returncode, [line for line in result.stderr.splitlines() if UNIT.name in line]) == (0, [])


def test_the_unit_lets_the_agent_write_its_state_and_stop_by_itself():
    unit = service()
    assert f"/var/lib/{unit['StateDirectory']}" == yaml.safe_load(SITE_YAML)["state_dir"]
    assert (unit["User"], unit["KillMode"]) == ("fedmill", "mixed")
    assert int(unit["TimeoutStopSec"]) > LONGEST_STOP


def test_the_container_publishes_nothing_and_writes_only_its_state(tmp_path):
    agent, settings = container(tmp_path), yaml.safe_load(SITE_YAML)
    assert "ports" not in agent
    assert agent["read_only"]
    assert {volume["target"]: volume.get("read_only", False) for volume in agent["volumes"]} == {
        "/etc/fedmill": True,
        settings["data_root"]: True,
        settings["state_dir"]: False,
    }
    # A new volume takes its owner from the image's folder.
    assert any(settings["state_dir"] in words for words in image.instructions("RUN"))
    assert Path(agent["build"]["context"], agent["build"]["dockerfile"]) == ROOT / "Dockerfile"
    assert set(agent["build"]["args"]) <= {word.split("=")[0] for (word,) in image.instructions("ARG")}
    assert int(agent["stop_grace_period"].removesuffix("s")) > LONGEST_STOP
    assert "SITE_DIR" in compose(tmp_path, STUDIES_DIR="/srv").stderr


def test_the_page_has_every_key_and_its_files_can_be_read(tmp_path):
    assert [key for key in (*site_file.KEYS, *site_file.APP_KEYS) if f"`{key}`" not in PAGES[PAGE]] == []
    for text in VARIANTS:
        (tmp_path / "site.yaml").write_text(SITE_YAML.partition("apps:")[0] + text)
        assert site_file.read(tmp_path / "site.yaml").apps["legacy"].command


@pytest.mark.long
def test_the_page_leads_to_an_agent_that_serves_a_study(embedded, tmp_path):
    site = Site(embedded, tmp_path)
    project = f"sepsis-{site.name}"
    places = {
        "/opt/fedmill/bin/fedmill": FEDMILL,
        "/etc/fedmill": site.folder,
        "/var/lib/fedmill": site.state,
    }
    places |= {"/srv/studies": tmp_path, "https://fl.example.org": embedded.url, "[sepsis]": f"[{project}]"}

    def moved(text):
        for place, here in places.items():
            text = text.replace(place, str(here))
        return text

    def process(words):
        return Process([FEDMILL, *map(moved, words[1:])], log=tmp_path / f"{words[2]}.log")

    def exit_code(words):
        with process(words) as command:
            return command.wait()

    site.file.write_text(moved(SITE_YAML))
    (site.folder / "token").rename(site.folder / "oslo.token")
    (site.folder / "sepsis_site.py").write_text(blocks(PAGE, "python")[0])
    x = np.random.default_rng(0).normal(size=(40, 2))
    np.savez(tmp_path / "patients.npz", x=x, y=1.0 * (x[:, 0] > x[:, 1]))
    data = {
        "uri": "file:patients.npz",
        "type": {"x": {"dtype": "float64", "shape": [None, 2]}, "y": "float64"},
    }
    embedded.admin.projects.create(project, [site.name])
    run = site.new_run("sepsis", project=project, rounds=3, data=data, config={"lr": 1}, evaluate={})

    (check,) = (
        line for code in blocks(PAGE, "sh") for line in code.splitlines() if line.startswith("runuser")
    )
    assert exit_code(shlex.split(check.partition(" -- ")[2])) == 0
    agent = container(tmp_path)
    health = agent["healthcheck"]["test"][1:]
    start = shlex.split(service()["ExecStart"])
    assert start[1:] == agent["command"]
    with process(start) as running:
        assert run.wait(90).model().metrics["accuracy"] > 0.9
        wait_until(lambda: site.status()["connected"])
        assert exit_code(health) == 0
        assert running.stop() == 0
    assert exit_code(health) == 7
