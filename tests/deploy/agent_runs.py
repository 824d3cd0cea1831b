"""Takes two agents through a secure run and an analysis of CSV files: ``agent_runs.py URL ADMIN_TOKEN``.

It and the agents use the install whose interpreter runs it. Without ``tables`` the analysis must name that extra.
"""

import json
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from fedmill_client import Client

FEDMILL = Path(sys.executable).with_name("fedmill")
APP = """
def handle(task):
    task.submit({{"w": task.weights()["w"] + {step}}}, examples={examples}, metrics={{"oldest": 104}})
"""


def set_up(folder, url, token, step, examples):
    folder.mkdir()
    settings = {
        "url": url,
        "token_file": "token",
        "data_root": ".",
        "apps": {"steps": {"handler": "app:handle"}},
    }
    settings["policy"] = {"metrics": ["loss"], "analyses": ["glm"]}
    (folder / "site.yaml").write_text(json.dumps(settings))
    (folder / "token").write_text(token)
    (folder / "app.py").write_text(APP.format(step=step, examples=examples))
    rows = (f"{x},{2 * x + noise}\n" for x in range(20) for noise in (-1, 1))
    (folder / "rows.csv").write_text("x,y\n" + "".join(rows))
    return folder / "site.yaml"


@contextmanager
def agent(file):
    with subprocess.Popen([FEDMILL, "agent", "run", file]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


def ask(command, file):
    done = subprocess.run([FEDMILL, "agent", command, file, "--json"], stdout=subprocess.PIPE, check=False)
    return done.returncode, done.stdout.decode()


def main(url, admin_token):
    with Client(url, admin_token) as admin, tempfile.TemporaryDirectory() as scratch, ExitStack() as agents:
        name = f"a{secrets.token_hex(4)}"
        sites = {f"{name}-{step}": (step, examples) for step, examples in [(1, 3), (5, 1)]}
        files = [set_up(Path(scratch, one), url, admin.sites.create(one).token, *sites[one]) for one in sites]
        spec = {"sites": list(sites)}
        secure = spec | {"name": f"{name}-secure", "app": "steps", "rounds": 2, "secure": {"min_sites": 2}}
        run = admin.runs.create(secure, model={"w": np.zeros(1000, np.float32)}).start()
        assert ask("check", files[0])[0] == 0
        for file in files:
            agents.enter_context(agent(file))
        # Each round adds (3·1 + 1·5) / 4.
        np.testing.assert_allclose(run.wait(300).model("latest").weights("numpy")["w"], 4, atol=1e-4)
        assert "oldest" in ask("audit", files[0])[1]
        assert "oldest" not in run.round(1).metrics

        spec["data"] = {"uri": "file:rows.csv", "type": {"x": "float64", "y": "float64"}}
        spec["analysis"] = {"type": "glm", "family": "gaussian", "outcome": "y", "predictors": ["x"]}
        run = admin.runs.create(spec | {"name": f"{name}-glm"}).start()
        if find_spec("pyarrow"):
            np.testing.assert_allclose(run.wait(300).result()["coefficients"]["x"]["estimate"], 2)
            return
        code, findings = ask("check", files[0])
        assert (code, "fedmill[tables]" in findings) == (1, True), findings
        until = time.monotonic() + 120
        while not any("fedmill[tables]" in str(task.failure) for task in run.tasks(1)):
            assert time.monotonic() < until, "no site has told the operator which extra it lacks"
            time.sleep(0.2)
        run.cancel()


if __name__ == "__main__":
    main(*sys.argv[1:])
