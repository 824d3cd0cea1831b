"""Runs the compose file without an engine: each service's own command and health check as a local process.

Only places change: host names become loopback, ports become free ones, and volumes become folders. The one
service that is not started from the file is Postgres, whose image has a set-up script. It gets the file's
user, password and database.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

from tests.deploy import image
from tests.support.postgres import Postgres
from tests.support.processes import Process, free_port
from tests.support.programs import ROOT, require
from tests.support.seaweedfs import Ports


def configure(directory, env_text, *overrides):
    """The outcome of ``docker-compose config`` with that text as its .env file."""
    env_file = directory / ".env"
    env_file.write_text(env_text)
    files = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *overrides)]
    argv = [require("docker-compose"), f"--env-file={env_file}", *files, "config", "--format=json"]
    return subprocess.run(argv, env={"HOME": directory}, capture_output=True, text=True)


def services(directory, env_text, *overrides):
    """The services as Compose resolves them."""
    result = configure(directory, env_text, *overrides)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout.replace("$$", "$"))["services"]


class Stack(ExitStack):
    """The services as processes. Unless ``share_volumes``, each gets its volumes to itself."""

    def __init__(self, services, directory, share_volumes=True):
        super().__init__()
        self.services, self.directory, self.share_volumes = services, directory, share_volumes
        self.processes = {}
        settings = services["postgres"]["environment"]
        folders = [Path(sys.executable).parent, require("postgres").resolve().parent]
        folders += [require(program).parent for program in ["weed", "wget"] if "seaweedfs" in services]
        self._path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        require("redis-server")
        self._postgres = Postgres(directory, settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"])
        self._weed = Ports()
        self.callback(self._weed.release)
        self._ports = {
            "5432": self._postgres.port,
            "6379": free_port(),
            "8000": free_port(),
            "8333": self._weed.http["s3"],
            "9333": f"{self._weed.http['master']}.{self._weed.grpc['master']}",
        }
        (published,) = services["coordinator"]["ports"]
        self.url = f"http://127.0.0.1:{self._ports[str(published['target'])]}"

    def up(self):
        """Start each service once those that it depends on are healthy or have finished."""
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        order = TopologicalSorter({name: needs[name].keys() & needs.keys() for name in needs})
        order.prepare()
        while order.is_active():
            batch = order.get_ready()
            for name in batch:
                self.processes[name] = self._start(name)
            for name in batch:
                process = self.processes[name]
                if "healthcheck" in self.services[name]:
                    process.wait_until(lambda name=name: self.healthy(name), 90, f"{name} to be healthy")
                else:
                    assert process.wait(90) == 0, process.output()
                order.done(name)

    def healthy(self, name):
        form, *argv = self.services[name]["healthcheck"]["test"]
        assert form == "CMD"
        with self.process(name, argv, log=f"{name}.health.log") as check:
            return check.wait() == 0

    def process(self, name, argv=None, log=None):
        """The service's command, or another one in the service's surroundings."""
        service = self.services[name]
        built = "build" in service
        if argv is None:
            argv = (image.instructions("ENTRYPOINT")[-1] if built else service["entrypoint"]) or []
            loopback = {"redis": ["--bind", "127.0.0.1"], "seaweedfs": self._weed.flags()}
            argv = [*argv, *service["command"], *loopback.get(name, [])]
        variables = (image.environment() if built else {}) | service.get("environment", {})
        env = {key: self._moved(name, value) for key, value in variables.items() if value is not None}
        home = self.directory / name
        home.mkdir(exist_ok=True)
        return Process(
            [self._moved(name, word) for word in argv],
            env | {"PATH": self._path},
            log=self.directory / (log or f"{name}.log"),
            cwd=home,
        )

    def folder(self, name, volume):
        """Where a service's volume is."""
        folder = self.directory / "volumes" / (volume if self.share_volumes else f"{name}-{volume}")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _start(self, name):
        if name != "postgres":
            return self.enter_context(self.process(name))
        self.enter_context(self._postgres)
        self._postgres.create_database(self.services[name]["environment"]["POSTGRES_DB"])
        return self._postgres

    def _moved(self, name, text):
        text = re.sub(rf"(?<=[/@])({'|'.join(self.services)})(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(self._ports)})\b", lambda port: str(self._ports[port[0]]), text)
        for volume in self.services[name].get("volumes", []):
            text = text.replace(volume["target"], str(self.folder(name, volume["source"])))
        return text
