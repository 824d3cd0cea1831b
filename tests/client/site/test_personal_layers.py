"""A module's local layers, through a kill and in a simulation."""

import signal
import sys

import pytest
import torch

import fedmill
from fedmill_client import PolicyError
from tests.client.site import personal_site
from tests.support.files import w
from tests.support.processes import Process

pytestmark = pytest.mark.long


def two_layers(head=1):
    return torch.nn.ModuleDict({"body": torch.nn.Linear(1, 1), "head": torch.nn.Linear(1, head)})


def personal_accuracy(stack, folder, moments):
    """Site a is a process that is killed at each of the moments in turn, and then started once more."""
    run = stack.new_run(personal_site.network(0), rounds=personal_site.ROUNDS, local=["head.*"])
    env = {"FEDMILL_URL": stack.url, "FEDMILL_CACHE_DIR": folder / "cache"}

    def process(site, *moment):
        own = {"FEDMILL_TOKEN": stack.token(site), "FEDMILL_STATE_DIR": folder / site}
        return Process(
            [sys.executable, personal_site.__file__, run.name, *moment], env | own, log=folder / "log"
        )

    with process("b") as other:
        for moment in moments:
            with process("a", moment) as doomed:
                assert doomed.wait(240) == -signal.SIGKILL, doomed.output()
        with process("a") as site:
            assert (site.wait(240), other.wait(240)) == (0, 0), site.output()
    net = personal_site.network(2)
    run.wait(60).model().load_into(net)
    shared_only = personal_site.accuracy(net, "a")
    stack.site("a", state_dir=folder / "a").model(run.name).load_into(net)
    return personal_site.accuracy(net, "a"), shared_only, net.state_dict()


@pytest.mark.timeout(900)
def test_a_site_that_is_killed_reaches_the_accuracy_of_an_undisturbed_one(embedded, tmp_path):
    calm, shared_only, calm_weights = personal_accuracy(embedded, tmp_path / "calm", [])
    moments = ["in training", "before the upload", "before the receipt"]
    killed, _, killed_weights = personal_accuracy(embedded, tmp_path / "killed", moments)
    assert (killed, calm > 0.8, shared_only < 0.4) == (calm, True, True)
    torch.testing.assert_close(killed_weights, calm_weights, rtol=0, atol=1e-6)


@pytest.mark.parametrize("way", ["module", "wrapped", "dict", "shared dict", "delta", "shared delta"])
def test_local_layers_are_kept_however_the_update_is_given(embedded, tmp_path, way):
    run, biases = embedded.new_run(two_layers(), rounds=3, sites=["a"], local=["head.*"]), []
    for _ in range(3):
        net, task = two_layers(), embedded.site("a", state_dir=tmp_path).next_task(run.name, wait=60)
        torch.nn.init.constant_(net.head.bias, 7)
        task.load_into(net)
        biases.append(net.head.bias.item())
        before = {name: value.clone() for name, value in net.state_dict().items()}
        net.head.bias.data += 1
        names = task.weights() if "shared" in way else before
        trained = {name: net.state_dict()[name] - before[name] * ("delta" in way) for name in names}
        given = {"module": net, "wrapped": torch.nn.DataParallel(net)}.get(way, trained)
        task.submit(given, examples=1, delta="delta" in way)
    assert biases == [7, 8, 9]


def test_a_layer_that_has_changed_its_shape_is_left_with_a_warning(embedded, tmp_path, caplog):
    run, client = embedded.new_run(two_layers(), rounds=2, sites=["a"], local=["head.*"]), embedded.site("a")
    client.next_task(run.name, wait=60).submit(two_layers(), examples=1)
    wider = two_layers(3)
    before = wider.head.bias.clone()
    client.next_task(run.name, wait=60).load_into(wider)
    assert wider.head.bias.equal(before)
    assert "'head.weight' (with 1 more) is not restored" in caplog.text


def test_simulated_sites_share_a_network_but_no_state_and_leave_none_behind(tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "FEDMILL_STATE_DIR", "FEDMILL_POLICY"):
        monkeypatch.setenv(name, str(tmp_path / name))
    net, seen = two_layers(), []

    def handle(task):
        task.load_into(net)
        if task.site == "c":
            seen.append(("c", task.round))
            return task.decline("not this one")
        if task.round == 2:
            seen.append((task.site, net.head.bias.item(), task.site_state["of"]))
        torch.nn.init.constant_(net.head.bias, ord(task.site))
        return task.submit(net, examples=1, site_state={"of": task.site})

    spec = {
        "name": "own",
        "rounds": 2,
        "sites": list("abc"),
        "min_updates": 2,
        "deadline": 3600,
        "local": ["head.*"],
    }
    assert [round.accepted for round in fedmill.simulate(spec, net, handle).rounds] == [2, 2]
    assert (sorted(seen), list(tmp_path.iterdir())) == ([("a", 97, "a"), ("b", 98, "b"), ("c", 1)], [])


def test_a_simulation_tries_a_policy():
    def handle(task):
        task.submit(w(1), examples=task.config["examples"], metrics={"loss": 1, "age": 2})

    spec, policy = {"name": "try", "rounds": 1, "sites": ["a"]}, {"metrics": ["loss"], "min_examples": 5}
    result = fedmill.simulate(spec | {"config": {"examples": 5}}, w(0), handle, policy=policy)
    assert result.rounds[0].metrics == {"loss": 1}
    with pytest.raises(PolicyError, match="min_examples"):
        fedmill.simulate(spec | {"config": {"examples": 4}}, w(0), handle, policy=policy)
