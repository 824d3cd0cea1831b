import json
import os
import shlex
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from typer.testing import CliRunner

from fedmill.cli.commands import app
from tests.support.stacks import ADMIN_TOKEN, FEDMILL


class Shell:
    """The ``fedmill`` command, pointed at the shared embedded stack."""

    def __init__(self, exits):
        self._exits = exits

    def __call__(self, line, code=0):
        """Runs a command in this process, and checks its exit code."""
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, line):
        result = self(f"{line} --json")
        assert result.stderr == ""
        return json.loads(result.stdout)

    def rows(self, line):
        """Each line's words, by its first."""
        return {words[0]: words[1:] for text in self(line).stdout.splitlines() if (words := text.split())}

    def spawn(self, line, **options):
        """Starts a command as a process of its own, which ends with the test."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        process = self._exits.enter_context(subprocess.Popen([*FEDMILL, *shlex.split(line)], **options))
        self._exits.callback(process.kill)
        return process


@pytest.fixture
def cli(embedded, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in set(os.environ) & {"FEDMILL_DATA_DIR", "FORCE_COLOR", "NO_COLOR", "COLUMNS", "LINES"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FEDMILL_URL", embedded.url)
    monkeypatch.setenv("FEDMILL_TOKEN", ADMIN_TOKEN)
    with ExitStack() as exits:
        yield Shell(exits)


@pytest.fixture(scope="session")
def finished(embedded):
    """A run of two rounds. Its models are w = [2, 3] and [4, 5], and the first is the best."""
    run = embedded.new_run(
        rounds=2,
        measurements=["update_norm"],
        evaluate={"every": 1},
        best={"metric": "accuracy"},
        keep_updates=1,
    )
    for number, (loss, accuracy) in enumerate([(0.5, 0.75), (0.25, 0.5)]):
        updates = {"a": np.array([3, 4]) + 2 * number, "b": np.array([1, 2]) + 2 * number}
        embedded.play(run, updates, metrics={"loss": loss})
        tasks = [embedded.task(run, site, ("evaluate",)) for site in "ab"]
        for task, gap in zip(tasks, (0.125, -0.125), strict=True):
            task.report(examples=10, metrics={"accuracy": accuracy + gap})
    return run.wait(30)
