"""The first run, typed as the page has it, but on a port that is free."""

import os
import re
import sys
from pathlib import Path

import pytest
import torch

from tests.docs.pages import blocks
from tests.support.processes import Process
from tests.support.stacks import Coordinator

PAGE = "docs/getting-started.md"


@pytest.mark.long
def test_the_first_run_trains_a_model(tmp_path):
    for code in blocks(PAGE, "python", "yaml"):
        (tmp_path / code.splitlines()[0].removeprefix("# ")).write_text(code)
    install, serve, *steps = blocks(PAGE, "sh")
    assert (install, serve) == ("pip install '.[server]'\n", "fedmill serve 2> serve.log &\n")

    with Coordinator({"FEDMILL_DATA_DIR": tmp_path / "fedmill-data"}, tmp_path / "serve.log") as coordinator:
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FEDMILL_URL": coordinator.url,
            "FEDMILL_TOKEN": (tmp_path / "fedmill-data/admin-token").read_text().strip(),
            "FEDMILL_CACHE_DIR": tmp_path / "cache",
        }
        script = "".join(steps) + "wait\nfedmill metrics cancer --format jsonl"
        with Process(["bash", "-ec", script], env, log=tmp_path / "shell.log", cwd=tmp_path) as shell:
            assert shell.wait(240) == 0, shell.output()

    losses = [float(loss) for loss in re.findall(r'"loss": ?([\d.]+)', shell.output())]
    assert (len(losses), losses[-1] < 0.12) == (10, True)
    assert torch.load(tmp_path / "trained.pt")["weight"].shape == (1, 30)
