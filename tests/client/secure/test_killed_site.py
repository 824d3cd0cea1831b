"""A site's process is killed in every phase of a real coordinator's rounds, and started again."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.mock_coordinator import MESSAGES

PROGRAM = """
import os, signal, sys
from fedmill_client import Client
from fedmill_client.transport.connection import Connection

url, token, state, run, when, message = sys.argv[1:]
send = Connection.send

def fatal_send(self, method, route, **request):
    is_fatal = method == "PUT" and route.endswith(message)
    response = None if is_fatal and when == "before" else send(self, method, route, **request)
    if is_fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    return response

Connection.send = fatal_send
for task in Client(url, token, state_dir=state).tasks(run):
    print(task.round, flush=True)
    task.submit({"w": task.weights()["w"] + 9}, examples=1)
"""


@pytest.mark.long
def test_each_round_counts_the_killed_site_which_trains_once(embedded, tmp_path):
    # With three sites the threshold is all of them, so no phase can close without the one that is killed.
    run = embedded.new_run(sites=["a", "b", "c"], rounds=2, secure=True)

    def serve(site):
        client = embedded.site(site, state_dir=tmp_path / site)
        return [
            task.submit({"w": task.weights()["w"] + 3}, examples=1).accepted
            for task in client.tasks(run.name)
        ]

    def start(when, message):
        argv = [
            sys.executable,
            "-c",
            PROGRAM,
            embedded.url,
            embedded.token("c"),
            tmp_path / "c",
            run.name,
            when,
            message,
        ]
        return subprocess.run(argv, stdout=subprocess.PIPE, text=True, timeout=120, check=False)

    with ThreadPoolExecutor() as pool:
        try:
            others = [pool.submit(serve, site) for site in "ab"]
            lives = [start("before", message) for message in MESSAGES]
            lives += [start("after", "shares")]
            embedded.ended(run, 1)
            lives += [start("after", message) for message in MESSAGES]
            lives += [start("never", "nothing")]
            assert [other.result(120) for other in others] == [[True, True]] * 2
        finally:
            if run.refresh().state == "running":
                run.cancel()
    assert [life.returncode for life in lives] == [-signal.SIGKILL] * 11 + [0]
    assert "".join(life.stdout for life in lives).split() == ["1", "2"]
    np.testing.assert_allclose(run.model("latest").weights()["w"], 10, rtol=1e-6)
    assert not list(tmp_path.glob("*/secure/*/rounds/*"))
