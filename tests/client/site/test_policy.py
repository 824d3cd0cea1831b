"""Reading a policy, and what each of its keys does to a real run."""

import json
import re
import threading
from pathlib import Path

import numpy as np
import pytest

from fedmill_client import Client, FedmillError, PolicyError
from fedmill_client.errors import Invalid
from fedmill_client.site import audit, policy
from fedmill_client.site.policy import Policy
from fedmill_client.site.policy.rule import Rule
from tests.faults.proxy import Proxy
from tests.support.files import w
from tests.support.processes import wait_until

TWO = {"embed.weight": np.zeros(3, np.float32), **w(0, 0)}
KEYS = {"projects": ["sepsis"], "never_send": ["embed.*"], "messages": False, "min_examples": 20}
YAML = 'projects: [sepsis]\nnever_send: ["embed.*"]\nmessages: false\nmin_examples: 20\n'


@pytest.fixture
def site(embedded, tmp_path):
    return lambda policy, name="a", **options: embedded.site(
        name, policy=policy, state_dir=tmp_path, **options
    )


def reasons(run):
    return {one["site"]: one["reason"] for one in run.refresh().declined}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("policy.yaml", YAML.encode()),
        ("policy.yaml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("policy.yaml", YAML.encode("utf-16")),
        ("POLICY.JSON", json.dumps(KEYS).encode("utf-8-sig")),
        ("site.yaml", f"url: https://fl.example.org\npolicy: {json.dumps(KEYS)}".encode()),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert Policy.load(tmp_path / name).document == KEYS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("min_example: 20", "unknown key 'min_example'; did you mean min_examples?"),
        ("Metrics: [loss]", "did you mean metrics?"),
        ("colour: red", "the keys are projects, "),
        ("metrics:", "metrics has no value"),
        ("metrics: loss, accuracy", "put several in brackets"),
        ("projects: [2024]", "put a name like 2024 in quotes"),
        ("messages: no", "messages: must be true or false, not 'no'"),
        ("min_examples: 0", "at least 1"),
        ("min_examples: true", "at least 1"),
        ("never_send: [*.bias]", "needs quotes"),
        ("extras: []\nextras: [a]", "given twice"),
        ("policy:\n  messages: false\nmin_examples: 20", "min_examples stands beside `policy`"),
        ("# nothing yet", "a policy is keys with their values"),
        ("", "is empty"),
    ],
)
def test_a_slip_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(Invalid, match=f"policy.yaml.*{re.escape(cause)}"):
        Client(token="t", policy=tmp_path / "policy.yaml")


def test_the_environment_names_the_policy_and_the_state_directory(embedded, tmp_path, monkeypatch):
    run = embedded.new_run(sites=["a"])
    embedded.token("a")
    monkeypatch.setenv("FEDMILL_POLICY", str(tmp_path / "policy.yaml"))
    monkeypatch.setenv("FEDMILL_STATE_DIR", str(tmp_path / "state"))
    with pytest.raises(Invalid, match=r"cannot read .*policy\.yaml"):
        embedded.site("a")
    (tmp_path / "policy.yaml").write_text("metrics: loss")
    embedded.task(run, "a").submit(w(1, 1), examples=1, metrics={"loss": 1, "age": 2})
    assert [line["metrics"] for line in audit.read(tmp_path / "state")] == [{"loss": 1}]


@pytest.mark.parametrize(
    ("rules", "metrics", "extras"),
    [
        (None, {"loss": 1, "val_auc": 2, "age": 3}, {"note": "x", "ids": [7], 5: "five"}),
        ({}, {"loss": 1, "val_auc": 2, "age": 3}, {}),
        ({"metrics": ["loss", "val_*"], "extras": ["no*"]}, {"loss": 1, "val_auc": 2}, {"note": "x"}),
        ({"metrics": [], "extras": "*", "never_send": ["ids"]}, {}, {"note": "x", 5: "five"}),
    ],
)
def test_only_the_figures_that_it_allows_arrive(embedded, site, rules, metrics, extras):
    run, client = embedded.new_run(sites=["a"], evaluate={}), site(rules)
    figures = {"metrics": {"loss": 1, "val_auc": 2, "age": 3}, "extras": {"note": "x", "ids": [7], 5: "five"}}
    run.evaluate("v0")
    client.next_task(run.name, wait=60, kinds="evaluate").report(examples=3, **figures)
    client.next_task(run.name, wait=60).submit(w(1, 1), examples=3, **figures)
    for record in (*run.tasks(1), *run.model("v0").tasks()):
        assert (record.metrics, record.extras) == (metrics, extras)


@pytest.mark.parametrize("allowed", [True, False])
def test_free_text_leaves_only_with_messages(embedded, site, allowed):
    run = embedded.new_run(data={"uri": "file:{site}.csv", "type": {"age": "int64"}})
    task = site({"messages": allowed}).next_task(run.name, wait=60)
    task.progress(0.5, "Kari")
    task.fail("Kari", "Kari")
    (record,) = run.tasks(1)
    assert record.progress["fraction"] == 0.5
    task.fail("Kari", "age")
    assert run.tasks(1)[0].failure["field"] == "age"
    task.decline("Kari")
    texts = [record.progress["message"], *record.failure.values(), reasons(run)["a"]]
    assert [text == "Kari" for text in texts] == [allowed] * 4


def test_a_model_is_shared_only_with_share_models(embedded, site):
    run = embedded.new_run(evaluate={"cross_site": True})
    for name, rules in (("a", {}), ("b", {"share_models": True})):
        site(rules, name).next_task(run.name, wait=60).submit(w(1, 1), examples=1, share=True)
    assert wait_until(lambda: [model.site for model in run.models() if model.site]) == ["b"]


@pytest.mark.parametrize(
    ("rules", "spec", "key", "cause"),
    [
        ({"projects": ["sepsis"]}, {}, "projects", "the project 'default'"),
        ({"never_send": ["embed.*"]}, {}, "never_send", "'embed.weight'"),
        ({"never_send": ["module.embed.*"]}, {}, "never_send", "'embed.weight'"),
        ({"metrics": ["loss"]}, {"contract": {"update": {"metrics": {"auc": "number"}}}}, "metrics", "'auc'"),
        ({}, {"evaluate": {}, "contract": {"report": {"extras": {"ids": "list"}}}}, "extras", "'ids'"),
    ],
)
@pytest.mark.parametrize("start", [True, False])
def test_a_refused_run_is_declined_before_its_model_is_fetched(
    embedded, site, rules, spec, key, cause, start
):
    run = embedded.new_run({**TWO, "w": np.zeros(100_000, np.float32)}, start=start, **spec)
    with Proxy(embedded.coordinator.port) as proxy, pytest.raises(PolicyError, match=key) as raised:
        next(site(rules, url=proxy.url).tasks(run.name))
    assert (raised.value.key, isinstance(raised.value, FedmillError)) == (key, True)
    assert cause in reasons(run)["a"]
    assert sum(exchange.reply for exchange in proxy.seen("/weights")) < 5000


@pytest.mark.parametrize("spec", [{"frozen": ["embed.*"]}, {"local": ["embed.*"]}])
def test_a_run_that_leaves_the_tensor_at_home_is_joined(embedded, site, spec):
    run = embedded.new_run(TWO, sites=["a"], **spec)
    for task in site({"projects": "default", "never_send": ["embed.*"]}).tasks(run.name):
        assert task.submit({**TWO, **w(1, 2)}, examples=1).accepted
    assert run.wait().model().weights()["w"].tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["train", "evaluate"])
@pytest.mark.parametrize(("rules", "examples"), [({"min_examples": 20}, 19), ({}, 0)])
def test_an_answer_on_too_few_examples_declines_the_run(embedded, site, tmp_path, kind, rules, examples):
    run, seen = embedded.new_run(evaluate={}), []
    run.evaluate("v0")
    for task in site(rules).tasks(run.name, kind):
        seen.append(task)
        with pytest.raises(PolicyError, match="min_examples"):
            task.submit(w(1, 1), examples=examples) if kind == "train" else task.report(examples=examples)
    assert (len(seen), "19" in reasons(run)["a"]) == (1, False)
    assert [(line["kind"], line["declined"]["key"]) for line in audit.read(tmp_path)] == [
        ("decline", "min_examples")
    ]
    assert site(rules).next_task(run.name, wait=60).submit(w(1, 1), examples=examples + 1).accepted


def test_it_binds_a_task_that_another_process_took(embedded, site):
    task = embedded.task(embedded.new_run(), "a")
    with pytest.raises(PolicyError, match="projects"):
        site({"projects": []}).task(task.id)


def test_a_policy_that_changes_during_a_task_binds_its_answer(embedded, site):
    run, client = embedded.new_run(TWO), site({})
    task = client.next_task(run.name, wait=60)
    client._outlet.gate.policy = Policy.load({"never_send": ["embed.*"]})
    with pytest.raises(PolicyError, match="never_send"):
        task.submit(TWO, examples=1)
    assert run.round(1).accepted == 0


def test_declining_ends_the_loop_and_the_round_goes_on_without_the_site(embedded):
    run, specs = embedded.new_run(rounds=2, min_updates=1, deadline=3600, config={"lr": 0.1}), []
    for task in embedded.site("a").tasks(run.name):
        specs.append(task.spec)
        task.decline("no approval yet")
        assert not task.progress()
    assert [(spec["config"], "sites" in spec) for spec in specs] == [({"lr": 0.1}, False)]
    assert reasons(run) == {"a": "no approval yet"}
    assert embedded.play(run, {"b": [1, 1]}).accepted == 1
    assert (embedded.task(run, "a").round, reasons(run)) == (2, {})


def test_a_loop_with_no_run_serves_all_in_turn_and_declines_what_the_policy_refuses(embedded, site):
    embedded.token("every")
    one, two = (embedded.new_run(rounds=2, sites=["every"]) for _ in range(2))
    refused = embedded.new_run(TWO, sites=["every"])
    tasks, served = site({"never_send": ["embed.*"]}, "every").tasks(), []

    def serve():
        served.append(task := next(tasks))
        task.submit(w(1, 1), examples=1)
        embedded.ended(embedded.admin.runs.get(task.run), task.round)

    for _ in range(4):
        serve()
    waiting = threading.Thread(target=serve, daemon=True)
    waiting.start()
    later = embedded.new_run(sites=["every"])
    waiting.join(60)
    assert [task.run for task in served] == [one.name, two.name, one.name, two.name, later.name]
    assert "never_send" in reasons(refused)["every"]


def test_a_new_key_is_one_rule(embedded, site, monkeypatch):
    charged = []

    class Rounds(Rule):
        key = "most_rounds"

        def __init__(self, value, folder):
            self.most, self.folder = value, folder

        def refusal(self, terms):
            return "too many rounds" if terms.spec["rounds"] > self.most else None

        def charge(self, outgoing, terms):
            charged.append((terms.run, outgoing.examples, self.folder))

    monkeypatch.setattr(policy, "RULES", [*policy.RULES, Rounds])
    client, short = site({"most_rounds": 1}), embedded.new_run()
    with pytest.raises(PolicyError, match=r"most_rounds .* too many rounds"):
        client.next_task(embedded.new_run(rounds=2).name)
    client.next_task(short.name, wait=60).submit(w(1, 1), examples=7)
    assert charged == [(short.name, 7, Path.cwd())]


def test_it_says_in_plain_words_what_a_run_would_make_leave(embedded, site):
    run = embedded.new_run(TWO, local=["embed.*"], evaluate={"cross_site": True})
    client = site({"metrics": ["loss"], "messages": False, "min_examples": 20})
    gate = client._outlet.gate
    assert set(
        gate.policy.describe(
            gate.terms(
                next(one for one in gate.connection.items("/v1/runs", specs=True) if one["name"] == run.name)
            )
        )
    ) >= {
        "Each update holds the trained values of the tensors w.",
        "Tensors that match embed.* stay here.",
        "Only the metrics that match loss leave, with their values.",
        "No extras leave.",
        "Progress and failures leave without their free text.",
        "The other sites do not get this site's own model.",
        "Each answer says on how many examples it rests, and none leaves on fewer than 20.",
    }
