"""Every Python block of the manual runs, given the names that its page takes for granted."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
import safetensors.numpy
import torch

from fedmill_client.errors import NotFound
from tests.docs.pages import PAGES, blocks
from tests.support.files import w
from tests.support.stacks import ADMIN_TOKEN

NET = torch.nn.Linear(1, 1)


def fresh(stack, name, model=None, **spec):
    with suppress(NotFound):
        old = stack.admin.runs.get(name)
        (old if old.ended_at else old.cancel()).delete()
    return stack.new_run(model, name=name, sites=["a"], **spec)


def with_a_sites_training_code(stack, _):
    run = fresh(stack, "sepsis", NET, evaluate={}, config={"lr": 0.1})
    return {"net": NET, "train": lambda net, lr: lr, "score": lambda net: 1.0, "data": [1, 2], "run": run}


def with_a_private_run(stack, _):
    fresh(stack, "sepsis", NET, privacy={"unit": "record", "max_epsilon": 8})
    data = torch.utils.data.TensorDataset(torch.ones(8, 1), torch.ones(8, 1))
    net = torch.nn.Linear(1, 1)
    loader, optimizer = torch.utils.data.DataLoader(data, 8), torch.optim.SGD(net.parameters(), lr=0.1)
    return {"net": net, "optimizer": optimizer, "loader": loader, "loss": torch.nn.functional.mse_loss}


def with_control_variates(stack, _):
    spec = {"name": "drift", "rounds": 2, "sites": ["a"]}
    names = {"torch": torch, "net": NET, "spec": spec, "client": stack.site("a"), "data": [1, 2]}
    return names | {"train": lambda net, control, own: control}


def with_a_run_under_way(stack, _):
    run = stack.new_run(rounds=5, sites=["a"], keep_updates=5, evaluate={})
    for _ in range(2):
        stack.play(run, {"a": [1, 1]})
    return {"run": run}


def with_a_data_file(stack, folder):
    (folder / "a.csv").write_text("malignant\n1\n")
    run = fresh(stack, "cancer", data={"uri": "file:{site}.csv", "type": {"malignant": "int64"}})
    return {"weights": w(1, 1), "run": run}


def with_model_files(_, folder):
    for name in ("v0", "oslo", "bergen"):
        safetensors.numpy.save_file(w(len(name)), folder / f"{name}.safetensors")
    return {}


def with_a_flower_client(stack, _):
    fresh(stack, "sepsis").cancel().delete()
    arrays = [value.numpy() for value in NET.state_dict().values()]
    client = SimpleNamespace(
        get_parameters=lambda config: arrays, fit=lambda parameters, config: (parameters, 1, {})
    )
    return {"numpy_client": client, "net": NET, "spec": {"name": "sepsis", "rounds": 1, "sites": ["a"]}}


SCENES = {
    "README.md": with_a_sites_training_code,
    "docs/sdk.md": with_a_sites_training_code,
    "docs/site-policy.md": with_a_sites_training_code,
    "docs/privacy.md": with_a_private_run,
    "docs/auxiliary.md": with_control_variates,
    "docs/data.md": with_a_data_file,
    "docs/aggregation.md": with_model_files,
    "docs/moving-over.md": with_a_flower_client,
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and "getting-started" not in page]
)
def test_the_python_of_a_page_runs(embedded, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    names = {
        "url": embedded.url,
        "token": embedded.token("a"),
        "admin_token": ADMIN_TOKEN,
        "admin": embedded.admin,
    }
    names |= SCENES.get(page, with_a_run_under_way)(embedded, tmp_path)
    for code in blocks(page, "python"):
        if 'client.tasks("risk"' in code:
            (tmp_path / "a.csv").write_text("age\n" + "\n".join(map(str, range(30))))
            data = {"uri": "file:a.csv", "type": {"age": "int64"}}
            embedded.admin.runs.create(
                {"name": "risk", "sites": "*", "updates_per_round": 1, "data": data, "analysis": "statistics"}
            ).start()
        if code.startswith("task.fail"):
            assert names["run"].wait().completed_rounds == 1
            names["task"] = embedded.task(embedded.new_run(), "a")
        exec(compile(code.replace("/srv/studies", str(tmp_path)), page, "exec"), names)
    if SCENES.get(page) is with_a_sites_training_code:
        assert embedded.admin.runs.get("sepsis").completed_rounds == 1
