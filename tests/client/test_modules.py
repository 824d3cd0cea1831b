"""A ``torch.nn.Module`` goes in and comes back, whatever wraps it, and what should stay at a site does."""

import copy

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.wire.tensors import TensorFile
from tests.support.files import file_of, problem, w


class Net(nn.Module):
    def __init__(self, value=0.0, tied=False):
        super().__init__()
        self.body, self.head = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
        if tied:
            self.head.weight = self.body.weight
        fill(self, value)


def fill(net, value):
    for parameter in net.parameters():
        nn.init.constant_(parameter, value)
    return net


def values(net):
    return [parameter.detach().mean().item() for parameter in net.parameters()]


def compiled(net):
    return torch.compile(net, backend="eager")


def compiled_inside(net):
    net.body = compiled(net.body)
    return net


def scripted_inside(net):
    net.body = torch.jit.script(net.body)
    return net


def checkpointed_inside(net):
    net.body = checkpoint_wrapper(net.body)
    return net


@pytest.fixture
def ddp(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    yield nn.parallel.DistributedDataParallel
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "layers",
    [
        "",
        "parallel",
        "ddp",
        "compiled",
        "opacus",
        "inside",
        "scripted",
        "inside checkpointed",
        "opacus ddp compiled",
        "inside compiled parallel",
    ],
)
def test_names_are_the_bare_modules_through_any_wrappers(embedded, layers, ddp):
    wrappers = {
        "parallel": nn.DataParallel,
        "ddp": ddp,
        "compiled": compiled,
        "opacus": GradSampleModule,
        "inside": compiled_inside,
        "scripted": scripted_inside,
        "checkpointed": checkpointed_inside,
    }

    def wrapped(net):
        for layer in layers.split():
            net = wrappers[layer](net)
        return net

    run, net = embedded.new_run(wrapped(Net(1)), sites=["a"], local=["head.*"]), wrapped(Net(7))
    task = embedded.task(run, "a")
    task.load_into(net)
    assert values(net) == [1, 7]
    task.submit(fill(net, 2), examples=1)
    run.wait().model().load_into(bare := Net(9))
    assert (list(run.model().weights()), values(bare)) == (["body.weight"], [2, 9])


def test_tied_weights_travel_once_and_stay_tied(embedded):
    run, net = embedded.new_run(Net(1, tied=True)), Net(tied=True)
    first, second = embedded.task(run, "a"), embedded.task(run, "b")
    first.submit(Net(2, tied=True), examples=1)
    second.submit(Net(4, tied=True).state_dict(), examples=1)
    run.wait().model().load_into(net)
    assert (list(run.model().weights()), net.head.weight is net.body.weight, values(net)) == (
        ["body.weight"],
        True,
        [3],
    )


def test_a_tied_dict_keeps_all_its_names(embedded):
    run = embedded.new_run(Net(1, tied=True).state_dict(), sites=["a"])
    embedded.task(run, "a").submit(Net(2, tied=True), examples=1)
    assert [tensor.mean() for tensor in run.wait().model().weights().values()] == [2, 2]


def test_a_local_tensor_does_not_leave_under_the_name_that_it_is_tied_to(embedded):
    run = embedded.new_run(Net(), local=["head.*"])
    with pytest.raises(TensorMismatch, match=r"'head.weight', which is the same tensor as 'body.weight'"):
        embedded.task(run, "a").submit(Net(tied=True), examples=1)
    assert run.round(1).accepted + run.round(1).rejected == 0


def test_the_module_keeps_its_types(embedded):
    net = Net().bfloat16()
    embedded.task(embedded.new_run(Net(1.5)), "a").load_into(net)
    assert (net.body.weight.dtype, values(net)) == (torch.bfloat16, [1.5, 1.5])


@pytest.mark.parametrize(
    ("head", "name"),
    [
        (nn.Linear(2, 3, bias=False), "head.weight"),
        (nn.Identity(), "head.weight"),
        (nn.Linear(2, 2), "head.bias"),
    ],
)
def test_a_module_that_does_not_fit_is_left_as_it_was(embedded, head, name):
    net = Net(7)
    net.head = head
    before = copy.deepcopy(net.state_dict())
    with pytest.raises(TensorMismatch, match=name) as refusal:
        embedded.task(embedded.new_run(Net(1)), "a").load_into(net)
    assert refusal.value.tensor == name
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)


def test_extra_state_that_is_local_is_dropped_before_any_check(embedded):
    class Stateful(Net):
        def get_extra_state(self):
            return {"note": "kept here"}

        def set_extra_state(self, state):
            raise AssertionError("it is local")

    run, net = embedded.new_run(Stateful(1).state_dict(), local=["*_extra_state"]), Stateful()
    task = embedded.task(run, "a")
    task.load_into(net)
    assert task.submit(net, examples=1).accepted
    assert embedded.task(run, "b").submit(net.state_dict(), examples=1).accepted
    with pytest.raises(Invalid, match="'_extra_state' is a dict"):
        embedded.new_run(net)


@pytest.mark.parametrize("key", ["local", "frozen"])
@pytest.mark.parametrize(
    ("prefix", "pattern"), [("_module.", "head.*"), ("module._orig_mod.", "head.w"), ("", "module.head.*")]
)
def test_a_pattern_that_misses_by_a_prefix_is_an_error(embedded, key, prefix, pattern):
    model = {f"{prefix}{name}.w": np.zeros(1, np.float32) for name in ("body", "head")}
    with pytest.raises(TensorMismatch) as refusal:
        embedded.new_run(model, **{key: [pattern]})
    assert f"{key}: the pattern {pattern!r}" in refusal.value.detail
    assert repr(prefix or "module.") in refusal.value.detail

    run = embedded.admin.runs.create(
        {"name": f"by-hand-{key}-{len(prefix)}", "rounds": 1, "sites": ["a"], key: [pattern]}
    )
    response = embedded.http.put(f"/v1/runs/{run.name}/models/initial", content=file_of(model))
    assert problem(response, 422, "tensor_mismatch") == refusal.value.detail


@pytest.mark.parametrize("pattern", ["*.head.*", "*module.head*"])
def test_a_star_that_stands_for_a_missing_prefix_is_an_error(embedded, pattern):
    for key in ("local", "frozen"):
        with pytest.raises(TensorMismatch, match=r"'head.weight' lacks the prefix 'module.'"):
            embedded.new_run(Net(), **{key: [pattern]})
    task = embedded.site("a", never_send=[pattern]).next_task(embedded.new_run(Net()).name)
    with pytest.raises(TensorMismatch, match="lacks the prefix"):
        task.submit(Net(), examples=1)


def test_a_pattern_has_not_missed_because_its_tensors_were_left_out(embedded):
    run = embedded.new_run(dict.fromkeys(["bias", "head.bias"], np.zeros(1)), local=["*.bias"])
    task = embedded.task(run, "a")
    assert task.submit(task.weights(), examples=1).accepted


def test_nothing_leaves_when_never_send_misses_by_a_prefix(embedded, monkeypatch):
    weights = GradSampleModule(Net()).state_dict()
    task = embedded.site("a", never_send=["head.*"]).next_task(embedded.new_run(weights).name)
    monkeypatch.delattr(TensorFile, "chunks")
    with pytest.raises(TensorMismatch, match=r"never_send: the pattern 'head.\*'.*'_module.'"):
        task.submit(weights, examples=1)


def test_a_pattern_that_matches_nothing_is_a_warning(embedded, caplog):
    run = embedded.new_run(local=["haed.*"], frozen=["bdoy.*"])
    assert ["'bdoy.*'" in warning for warning in run.warnings] == [True]
    embedded.site("a", never_send=["sceret"]).next_task(run.name).submit(w(1, 1), examples=1)
    assert all(pattern in caplog.text for pattern in ("'haed.*'", "'bdoy.*'", "'sceret'"))


def test_never_send_holds_for_extras_at_any_depth(embedded):
    run = embedded.new_run()
    extras = {"embed.table": [1], "stats": ({"module.embed.rows": 2, "rows": 3},)}
    embedded.site("a", never_send=["embed.*"]).next_task(run.name).submit(w(1, 1), examples=1, extras=extras)
    assert run.tasks(1)[0].extras == {"stats": ({"rows": 3},)}


def test_a_pattern_for_a_whole_wrapper_withholds_no_other_extras(embedded):
    run, extras = embedded.new_run(), {"classes": [1], "module.w": [2]}
    embedded.site("a", never_send=["module.*"]).next_task(run.name).submit(w(1, 1), examples=1, extras=extras)
    assert run.tasks(1)[0].extras == {"classes": [1]}
