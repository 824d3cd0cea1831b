"""Through the agent: auxiliary tensors, and a compressed run that is extended."""

import numpy as np
import pytest

from tests.agent.sites import final, finished
from tests.support.processes import wait_until

pytestmark = pytest.mark.long

HANDLER = """
import numpy as np

def handle(task):
    beside = {name: tensor + 1 for name, tensor in task.auxiliary.items()}
    task.submit({"w": task.weights()["w"] + np.float32([127, 0.3])}, auxiliary=beside, examples=1)
"""


@pytest.fixture
def own(site):
    (site.folder / "own.py").write_text(HANDLER)
    site.change(apps={"own": {"handler": "own:handle"}})
    return site


def test_a_handler_sends_auxiliary_tensors_and_the_audit_names_them(own):
    model = {"w": np.zeros(2, np.float32), "aux.c": np.zeros(1)}
    run = own.new_run("own", model=model, rounds=2, auxiliary="aux.*", filters={"type": "clip", "norm": 1})
    with own.agent():
        assert "Tensors that match aux.* are auxiliary" in " ".join(own.cli("check").replace("'", "").split())
        assert finished(run).model().weights()["aux.c"] == 2
    assert [entry["tensors"] for entry in own.audit(run) if entry["kind"] == "update"] == [["w", "aux.c"]] * 2


def test_a_residual_outlasts_the_end_of_its_run(own):
    run = own.new_run("own", compression="int8")
    with own.agent() as agent:
        assert final(run) == [127, 0]
        folder = agent._gate.cache.folder(run.name, own.name)

        def is_forgotten():
            agent._forget_ended_runs()
            return not list(folder.glob("*.model"))

        wait_until(is_forgotten)
        assert final(run.extend(2)) == [254, 1]
