"""Tensors that travel with the model and are no part of it, from the initial model to the export."""

import numpy as np
import pytest

from fedmill_client.errors import Invalid, InvalidSpec, PolicyError, TensorMismatch
from fedmill_client.files.weight_files import read_weights
from fedmill_client.site import audit
from fedmill_client.wire.tensors import TensorFile
from tests.support.files import w
from tests.support.processes import wait_until

KEYS = {"auxiliary": ["aux.*"]}


def aux(*values):
    return {"aux.c": np.array(values, np.float32)}


def lists(tensors):
    return {name: tensor.tolist() for name, tensor in tensors.items()}


def test_they_are_averaged_verified_shared_and_copied_but_not_exported(embedded, tmp_path):
    TensorFile(w(0, 0) | aux(1, 1)).save(tmp_path / "start.safetensors")
    method = {"filters": {"type": "clip", "norm": 1}, "optimizer": {"type": "sgd", "lr": 4}}
    keys = KEYS | method | {"keep_updates": 1, "evaluate": {"cross_site": True}}
    run = embedded.new_run(tmp_path / "start.safetensors", **keys)
    a, b = (embedded.task(run, site) for site in "ab")
    assert lists(a.auxiliary) == {"aux.c": [1, 1]}
    a.submit(a.weights() | w(2, 0), auxiliary=aux(100, 0), examples=3, share=True)
    b.submit(w(0, 2) | aux(-1, 399), examples=1, delta=True)

    expected = {"w": [3, 1], "aux.c": [75, 100]}
    embedded.ended(run, 1)
    assert lists(run.model().weights()) == expected
    assert run.verify(1, 60).state == "confirmed"
    assert lists(embedded.site("a").model(run.name).auxiliary) == {"aux.c": [75, 100]}
    (own,) = wait_until(lambda: [model for model in run.models() if model.site == "a"])
    assert lists(own.weights()) == {"w": [2, 0], "aux.c": [100, 0]}
    for name in ("out.safetensors", "out.npz", "folder/model.safetensors"):
        run.model().save(tmp_path / name.partition("/")[0])
        assert lists(read_weights(tmp_path / name).entries) == {"w": [3, 1]}

    assert lists(embedded.new_run(run.model(), start=False, **KEYS).model().weights()) == expected
    with pytest.raises(TensorMismatch, match=r"'aux\.c' is auxiliary in run .* would be a weight here"):
        embedded.new_run(run.model())
    with pytest.raises(Invalid, match=r"pass model\.weights"):
        embedded.new_run(start=False, **KEYS).set_initial_model(run.model(), auxiliary=aux(0, 0))


def test_a_wrong_answer_names_its_cause_and_nothing_leaves(embedded, tmp_path):
    run = embedded.new_run(w(0) | aux(0), sites=["a"], **KEYS)
    task = embedded.site("a", policy={}, state_dir=tmp_path).next_task(run.name, wait=60)
    for given, message in [
        (None, r"'aux\.c' is missing; pass it as"),
        (aux(1) | {"aux.d": np.zeros(1)}, r"'aux\.d' is not in the run's model"),
        (aux(1) | w(1), "'w' is given as auxiliary"),
        ({"aux.c": [1.0]}, "is a list, not a NumPy array"),
        ([1.0], "must map names to tensors"),
    ]:
        with pytest.raises(Invalid, match=message):
            task.submit(w(1), auxiliary=given, examples=1)
    assert task.submit(w(1), auxiliary=aux(1), examples=1).accepted
    assert [entry["tensors"] for entry in audit.read(tmp_path)] == [["w", "aux.c"]]


def test_a_policy_that_never_sends_them_declines_the_run(embedded, tmp_path):
    run = embedded.new_run(w(0) | aux(0), **KEYS)
    with pytest.raises(PolicyError, match=r"needs the tensor 'aux\.c'"):
        embedded.site("a", policy={"never_send": ["aux.*"]}, state_dir=tmp_path).next_task(run.name, wait=60)


def test_what_a_spec_may_not_say_or_is_warned_of(embedded):
    with pytest.raises(InvalidSpec, match="auxiliary: these tensors are not clipped"):
        embedded.new_run(
            w(0) | aux(0), privacy={"noise_multiplier": 1, "clip_norm": 1, "delta": 1e-5}, **KEYS
        )
    with pytest.raises(TensorMismatch, match="auxiliary covers every tensor"):
        embedded.new_run(aux(0), **KEYS)
    assert "'aux.*' matches no tensor" in embedded.new_run(start=False, **KEYS).warnings[0]
    privacy = {"unit": "record", "max_epsilon": 1, "delta": 1e-5}
    run = embedded.new_run(w(0) | aux(0), start=False, privacy=privacy, **KEYS)
    assert "outside the guarantee" in run.warnings[0]
    assert "The auxiliary tensors (aux.*)" in " ".join(run.privacy().outside).replace("'", "")


def test_compression_makes_up_for_their_rounding_too(embedded):
    run = embedded.new_run(w(0) | aux(0, 0), rounds=10, sites=["a"], compression="int8", **KEYS)
    for _ in range(10):
        embedded.play(run, {"a": w(1)}, auxiliary=aux(127, 0.3), delta=True)
    assert run.wait().model().weights()["aux.c"].tolist() == [1270, 3]


@pytest.mark.parametrize("rule", ["mean", "sum"])
def test_a_secure_round_clips_without_them_as_a_plain_one_does(embedded, tmp_path, rule):
    keys = KEYS | {"aggregator": rule, "filters": {"type": "clip", "norm": 1}, "keep_updates": 1}
    model = w(0, 0) | aux(1, 1) | {"aux.n": np.array([0])}
    answers = {"a": (w(3e-3, 4e-3), 1e6, 1), "b": (w(30, 40), -3, 3)}
    sites = {name: embedded.site(name, state_dir=tmp_path / name) for name in answers}
    secure, plain = (embedded.new_run(model, secure=secure, **keys) for secure in ({"min_sites": 2}, False))
    for run in (secure, plain):
        for name, (weights, value, examples) in answers.items():
            beside = aux(value, 2) | {"aux.n": np.array([4 * examples])}
            sites[name].next_task(run.name, wait=60).submit(weights, auxiliary=beside, examples=examples)
    ours, theirs = (run.wait(60).model().weights() for run in (secure, plain))
    assert theirs["aux.c"].tolist() == {"mean": [249_997.75, 2], "sum": [999_996, 3]}[rule]
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, rtol=1e-6)
    assert secure.verify(1, 60).state == "confirmed"


@pytest.mark.long
def test_a_module_neither_takes_nor_gives_them(embedded, tmp_path):
    import torch

    net = torch.nn.Linear(1, 1)
    # The first is the very tensor that the module holds, which must not be taken for a tie.
    first = {"aux.anchor": net.weight.detach(), "aux.c": torch.zeros(1, dtype=torch.bfloat16)}
    spec = {"name": "beside-a-module", "rounds": 1, "sites": ["a"], "local": ["bias"], **KEYS}
    run = embedded.admin.runs.create(spec, net, auxiliary=first).start()
    task, own = embedded.task(run, "a"), torch.nn.Linear(1, 1)
    task.load_into(torch.nn.DataParallel(own))
    assert task.auxiliary["aux.anchor"].equal(own.weight)
    with pytest.raises(TensorMismatch, match="is missing"):
        task.submit(own, examples=1)
    task.auxiliary["aux.c"] += 2
    torch.nn.init.constant_(own.weight, 5)
    task.submit(own, auxiliary=task.auxiliary, examples=1)

    assert run.wait().model().weights("torch")["aux.c"].item() == 2
    for model in (run.model(), embedded.site("a").model(run.name)):
        model.load_into(fresh := torch.nn.Linear(1, 1))
        assert fresh.weight.item() == 5
    run.model().save(tmp_path / "net.pt")
    assert list(torch.load(tmp_path / "net.pt")) == ["weight"]
