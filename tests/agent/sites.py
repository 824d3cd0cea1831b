"""A site as its IT department sets it up: a folder with site.yaml, a token and apps."""

import json
import os
import secrets
import shutil
import sys
from pathlib import Path

import psutil
import yaml
from typer.testing import CliRunner

from fedmill.cli.commands import app
from fedmill_client.agent import presence
from fedmill_client.agent.service import Agent
from fedmill_client.site import audit
from tests.support.forks import FEDMILL
from tests.support.processes import Process, wait_until

HERE = Path(__file__).parent
APPS = {
    "handler": {"handler": "scripted:handle"},
    "command": {"command": [sys.executable, "-S", "scripted_command.py"]},
}


class Site:
    """Its name is new, since an agent serves every run that its site is in."""

    def __init__(self, stack, folder, **settings):
        self.stack, self.name = stack, f"site-{secrets.token_hex(4)}"
        self.folder = folder / self.name
        self.file, self.state = self.folder / "site.yaml", self.folder / "state"
        shutil.copytree(HERE / "apps", self.folder)
        self.token = stack.token(self.name)
        (self.folder / "token").write_text(self.token + "\n")
        self.settings = {"url": stack.url, "token_file": "token", "apps": APPS, "policy": {}}
        self.change(**settings)

    def change(self, **settings):
        self.settings = self.settings | settings
        (draft := self.folder / "draft.yaml").write_text(yaml.safe_dump(self.settings))
        draft.replace(self.file)

    def agent(self):
        """In this process, for as long as its ``with`` block lasts."""
        return Agent(self.file)

    def process(self, env=None):
        return Process([*FEDMILL, "agent", "run", self.file], env, log=self.folder / "output")

    def new_run(self, app, do=None, model=None, others=(), **spec):
        """``do`` names what the scripted app does, by default adding one to ``w``."""
        config = {"do": do or "add_one"} | spec.pop("config", {})
        return self.stack.new_run(model, app=app, sites=[self.name, *others], config=config, **spec)

    def cli(self, command, *options, code=0):
        result = CliRunner().invoke(app, ["agent", command, str(self.file), *options], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in options else result.output

    def status(self):
        return presence.read_status(self.state)

    def ending(self, run):
        """How the run's last task here ended, once one has."""

        def found():
            return next((task for task in self.status().get("recent", ()) if task["run"] == run.name), None)

        return wait_until(found, 90, f"a task of {run.name} to end")

    def audit(self, run):
        return [entry for entry in audit.read(self.state) if entry["run"] == run.name]

    def log(self):
        return (self.state / presence.LOG).read_text()

    def note(self, run, name):
        """What the scripted app has written down, once it has."""
        file = self.folder / f"{run.name}.{name}"
        wait_until(file.exists, 90, file.name)
        return json.loads(file.read_text())

    def release(self, run):
        """Lets a scripted app that is holding go on."""
        (self.folder / f"{run.name}.release").touch()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def declines(run):
    return {entry["site"]: entry["reason"] for entry in run.refresh().declined}


def finished(run):
    """A task that fails on the way fails the test at once."""

    def has_ended():
        tasks = run.tasks(run.current_round) if run.refresh().current_round else []
        assert [task.failure for task in tasks if task.state == "failed"] == []
        return run.ended_at

    wait_until(has_ended, 200, f"{run.name} to end")
    return run


def final(run):
    return finished(run).model().weights()["w"].tolist()


IS_ROOT = os.getuid() == 0
