"""What an operator could do with 0.1.0."""

import csv
import io
import json
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest

from fedmill_client import errors


def w(*values):
    return {"w": np.array(values, np.float32)}


def test_sites_and_tokens(admin, connect):
    enrolled = admin.sites.create("narvik", expires_in=600)
    assert connect(enrolled.token).whoami().site == "narvik"
    assert "narvik" in [site.name for site in admin.sites.list()]
    assert connect(admin.tokens.create("spare", "site", site="narvik").token).whoami().site == "narvik"

    first = admin.tokens.create("grafana", "viewer")
    second = admin.tokens.rotate("grafana", expires_in=600)
    who = connect(second.token).whoami()
    assert (who.name, who.role) == ("grafana", "viewer")
    assert admin.tokens.revoke("grafana").revoked_at
    for token in (first, second):
        with pytest.raises(errors.Unauthenticated):
            connect(token.token).whoami()
    listed = next(token for token in admin.tokens.list() if token.name == "grafana")
    assert timedelta(seconds=599) < listed.expires_at - listed.issued_at < timedelta(seconds=601)
    assert [event.kind for event in admin.events(tail=1000) if event.kind.startswith("token.")][-2:] == [
        "token.rotated",
        "token.revoked",
    ]


def test_a_list_is_read_page_by_page(admin):
    names = [f"fleet-{number:04}" for number in range(1001)]
    assert [site.name for site in admin.sites.create_many(names)] == names
    assert [site.name for site in admin.sites.list() if site.name.startswith("fleet-")] == names


def test_steering_a_run(admin, start, take):
    run = start(sites=["a", "b"], rounds=3, min_updates=1, deadline=600)
    take(run).submit(w(1, 1), examples=1)
    assert "b" in run.refresh().waiting_for
    assert run.close_round(1).accepted == 1
    assert take(run).model == "v1"
    assert run.pause().state == "paused"
    run.rollback("v0").change(rounds=5, config={"shape": (2, 3)}, updates_per_round=1, deadline=None)
    assert run.resume().state == "running"
    task = take(run)
    assert (task.model, task.rounds, task.config, task.deadline) == ("v0", 5, {"shape": (2, 3)}, None)
    with pytest.raises(TimeoutError):
        run.wait(0.1)
    assert run.cancel().wait(60).state == "cancelled"
    assert run.name in [one.name for one in admin.runs.list()]
    run.delete()
    with pytest.raises(errors.NotFound):
        admin.runs.get(run.name)


def test_the_inventory_and_the_records(admin, start, take):
    run = start(rounds=2, keep_updates=1, measurements=["update_norm"])
    for update in (w(3, 4), w(3, 5)):
        take(run).submit(update, examples=7, metrics={"loss": 0.5})
    assert [(one.name, one.parent) for one in run.wait(60).models()] == [
        ("v0", None),
        ("v1", "v0"),
        ("v2", "v1"),
    ]
    assert [(one.site, one.examples, one.weight) for one in run.models()[1].contributors] == [("a", 7, 1)]
    assert "production" in run.set_alias("production", "v1").aliases
    assert run.model("production").weights()["w"].tolist() == [3, 4]
    run.remove_alias("production")
    assert (run.model("v1").run, run.model("v1").aliases) == (run.name, [])
    verified = run.verify(2, timeout=60)
    assert (verified.state, verified.sha256) == ("confirmed", run.model().sha256)

    assert run.round(1).measurements["update_norm"] == {"a": 5}
    assert [(one.number, one.state, one.model) for one in run.rounds(after=1)] == [(2, "completed", "v2")]
    assert [(one.site, one.state, one.examples) for one in run.tasks(2)] == [("a", "answered", 7)]
    assert [json.loads(line)["metrics"] for line in run.metrics().splitlines()] == [{"loss": 0.5}] * 2
    assert len(list(csv.DictReader(io.StringIO(run.metrics("csv"))))) == 2
    assert len([json.loads(line) for line in run.metrics("mindspore").splitlines()]) == 2
    assert [(one.alive, one.jobs_done > 0) for one in admin.workers()] == [(True, True)]


def test_a_finished_runs_model_is_scored_on_request(start, site, take):
    run = start()
    take(run).submit(w(1, 1), examples=1)
    assert "v0" in [row["model"] for row in run.wait(60).evaluate("v0").rows]
    task = next(site("a").tasks(run.name, kinds=("evaluate",), follow=True))
    assert task.report(examples=3, metrics={"accuracy": 0.75}, extras={"seen": (1, 2)}).accepted
    (record,) = run.model("v0").tasks()
    assert (record.site, record.metrics, record.extras) == ("a", {"accuracy": 0.75}, {"seen": (1, 2)})
    assert run.matrix().sites == ["a"]
    assert "0.75" in run.matrix_csv()


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "pt"])
def test_specs_and_models_come_from_files(admin, start, tmp_path, suffix):
    original = start(w(1, 2)).model("initial")
    original.save(tmp_path / f"model.{suffix}")
    (tmp_path / "spec.yaml").write_text(f"name: from-{suffix}\nrounds: 1\nsites: [a]\n")
    run = admin.runs.create(tmp_path / "spec.yaml", tmp_path / f"model.{suffix}")
    assert (run.state, run.model("v0").sha256) == ("created", original.sha256)


def test_a_run_starts_from_another_runs_model(admin, start):
    run = admin.runs.create({"name": "copy", "rounds": 1, "sites": ["a"]})
    assert run.set_initial_model(start(w(1, 2)).model("v0")).weights("torch")["w"].tolist() == [1, 2]


def test_events_are_streamed_until_the_run_ends(start, take):
    run = start()
    stored = list(run.events())
    stream = run.events(follow=True)
    seen = [next(stream) for _ in stored]
    take(run).submit(w(1, 1), examples=1)
    seen += stream
    assert [dict(event) for event in seen] == [dict(event) for event in run.events()]
    streamed = {event.kind: event.actor for event in seen[len(stored) :]}
    assert streamed.items() >= {"update.accepted": "site:a", "run.finished": "fedmill"}.items()
    assert [event.id for event in run.events(after=seen[-3].id)] == [event.id for event in seen[-2:]]
    assert [event.at for event in run.events(tail=1)] == [seen[-1].at]


def test_the_command_line(take, admin, tmp_path):
    def fedmill(command, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "fedmill", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        return done.stdout

    np.savez(tmp_path / "initial.npz", **w(0, 0))
    spec = {"name": "shell", "rounds": 1, "sites": ["a"], "evaluate": {"every": 1}, "config": {"lr": 1}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    assert (
        json.loads(fedmill("runs create spec.json --model initial.npz --start --json"))["state"] == "running"
    )
    assert json.loads(fedmill("runs change shell --config epochs=2 --json"))["spec"]["config"] == {
        "lr": 1,
        "epochs": 2,
    }
    run = admin.runs.get("shell")
    take(run, kinds=("train", "evaluate")).submit(w(1, 2), examples=1, metrics={"loss": 0.5})
    take(run, kinds=("evaluate",)).report(examples=1, metrics={"accuracy": 0.75})
    # Tables may change, but each reads fields of its own from the coordinator's answers.
    for command, word in {
        "runs wait shell": "finished",
        "watch shell": "finished",
        "runs list": "shell",
        "runs show shell": "finished",
        "rounds list shell": "loss",
        "rounds show shell 1": "answered",
        "models list shell": "latest",
        "models show shell v1": "accuracy",
        "matrix shell": "0.75",
        "events shell --follow": "run.finished",
        "sites list": "a",
        "tokens list": "site:a",
        "workers": "cpu",
    }.items():
        assert word in fedmill(command), command
    fedmill("models export shell latest last.npz")
    assert np.load(tmp_path / "last.npz")["w"].tolist() == [1, 2]
    fedmill("runs show no-such-run", code=4)
