import json
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from fedmill_client.errors import TensorMismatch


def test_rounds_are_listed_with_their_metrics(cli, finished):
    rows = cli.rows(f"rounds list {finished.name}")

    assert [(row[:3], row[-1]) for row in (rows["1"], rows["2"])] == [
        (["completed", "2/2", "v1"], "0.5000"),
        (["completed", "2/2", "v2"], "0.2500"),
    ]
    assert cli.rows(f"rounds show {finished.name} 1")["update_norm"] == ["a", "5.0000,", "b", "2.2361"]


def test_a_round_shows_what_became_of_each_site_and_their_text_stays_text(cli, embedded):
    run = embedded.new_run(sites=list("abcd"))
    embedded.task(run, "a").submit({"w": np.ones(2, np.float32)}, examples=1200, metrics={"[/b]:smile:": 1})
    embedded.task(run, "b").progress(0.4, "[blink]epoch 2")
    embedded.task(run, "c").fail("no column [/red]", field="age")
    with pytest.raises(TensorMismatch):
        embedded.task(run, "d").submit({"w": np.ones(3, np.float32)}, examples=1)

    rows = {first: " ".join(words) for first, words in cli.rows(f"rounds show {run.name} 1").items()}

    assert rows["SITE"] == "STATE EXAMPLES [/b]:smile: NOTE"
    assert rows["a"] == "answered 1,200 1"
    assert rows["b"].startswith("training 40% [blink]epoch 2")
    assert rows["c"] == "failed no column [/red] (field age)"
    assert rows["d"].startswith("refused tensor_mismatch: tensor 'w' has shape [3]")
    assert [task["site"] for task in cli.json(f"rounds show {run.name} 1")["tasks"]] == list("abcd")
    assert "reason='no column [/red]' field=age" in cli(f"events {run.name}").stdout


def test_a_round_shows_who_is_silent_and_who_is_absent(cli, embedded):
    run = embedded.new_run(sites=["a", "b", "nobody"])
    embedded.task(run, "a").progress(0.4)
    embedded.token("b")
    embedded.pass_time(run, 300)

    rows = {
        first: " ".join(words) for first, words in cli.rows(f"rounds show {run.name} 1 --counted").items()
    }

    assert (rows["b"], rows["nobody"]) == ("not joined", "not enrolled")
    assert rows["a"].startswith("silent last heard")
    second = list(run.events())[1]
    assert "run.created" in cli(f"events {run.name} --before {second.id} --tail 1").stdout


def test_verify_confirms_a_kept_round_and_explains_one_that_was_not_kept(cli, finished):
    assert finished.model("v2").sha256 in cli(f"verify {finished.name} 2").stdout
    assert "keep_updates is 1" in cli(f"verify {finished.name} 1", code=4).stderr


def test_verify_fails_when_the_digest_differs(cli, embedded):
    run = embedded.new_run(keep_updates=1)
    embedded.play(run, {"a": [1, 1], "b": [3, 3]})
    embedded.sql("UPDATE updates SET examples = 9 WHERE task_id = (SELECT max(task_id) FROM updates)")

    result = cli(f"verify {run.name} 1 --json", code=7)

    assert json.loads(result.stdout)["state"] == "differs"
    assert f"but v1 has {run.model('v1').sha256}" in result.stderr


@pytest.mark.parametrize("format", ["jsonl", "csv", "mindspore"])
def test_an_export_is_the_coordinators_own_bytes(cli, embedded, finished, format):
    served = embedded.http.get(f"/v1/runs/{finished.name}/metrics", params={"format": format})

    assert cli(f"metrics {finished.name} --format {format}").stdout_bytes == served.raise_for_status().content


def test_metrics_as_json_are_one_array(cli, finished):
    assert [record["metrics"]["loss"] for record in cli.json(f"metrics {finished.name}")] == [0.5, 0.25]


def test_tensorboard_reads_the_export_back_and_a_second_export_replaces_the_first(cli, finished):
    folder = Path("logs", finished.name)
    cli(f"metrics {finished.name} --tensorboard logs")
    (folder / "notes.txt").touch()
    cli(f"metrics {finished.name} --tensorboard logs")

    events = EventAccumulator(str(folder)).Reload()

    def curve(tag):
        return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]

    assert curve("metrics/loss") == [(1, 0.5), (2, 0.25)]
    assert curve("evaluation/accuracy") == [(1, 0.75), (2, 0.5)]
    assert curve("measurements/update_norm/a")[0] == (1, 5)
    assert curve("round/accepted") == [(1, 2), (2, 2)]
    assert events.SummaryMetadata("metrics/loss").plugin_data.plugin_name == "scalars"
    assert events.Tensors("metrics/loss")[0].wall_time == finished.round(1).ended_at.timestamp()
    assert len(list(folder.iterdir())) == 2


def test_the_export_names_its_extra_when_that_is_missing(cli, finished, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.summary", None)

    assert "fedmill[tensorboard]" in cli(f"metrics {finished.name} --tensorboard logs", code=1).stderr
