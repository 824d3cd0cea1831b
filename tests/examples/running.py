"""Running an example as its reader would."""

import os
import sys
import sysconfig
from pathlib import Path

from benchmarks.peers import python_of
from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.stacks import ADMIN_TOKEN

EXAMPLES = ROOT / "examples"


def run(folder, *argv, stack=None, env=None, exit_code=0):
    """What the command printed. With a ``stack``, the command is its admin."""
    env = {"FEDMILL_CACHE_DIR": folder / "cache", **(env or {})}
    if stack:
        env = {"FEDMILL_URL": stack.url, "FEDMILL_TOKEN": ADMIN_TOKEN} | env
    log = folder / "output.log"
    log.unlink(missing_ok=True)
    with Process(argv, env, log=log, cwd=folder) as process:
        try:
            assert process.wait(240) == exit_code
        finally:
            print(process.output())
        return process.output()


def python(folder, script, *arguments, **options):
    return run(folder, sys.executable, EXAMPLES / script, *arguments, **options)


def with_flower(folder, script, stack):
    """Runs a script in Flower's own environment. It takes from ours only the packages that it lacks."""
    interpreter = python_of("flower")
    its_packages = sysconfig.get_path("purelib", "venv", {"base": interpreter.parents[1]})
    path = [EXAMPLES / "flower", ROOT / "client_sdk", its_packages, Path(sysconfig.get_path("purelib"))]
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "FLWR_TELEMETRY_ENABLED": 0,
        "FLWR_DISABLE_UPDATE_CHECK": 1,
        "FLWR_HOME": folder,
    }
    return run(folder, interpreter, script, stack=stack, env=env)
