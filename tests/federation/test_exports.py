"""Round records, in every form, and the file that is kept current."""

import csv
import io
import json

import pytest

from tests.support.files import file_of, put_update, w
from tests.support.processes import wait_until
from tests.support.stacks import Stack, run_fedmill


@pytest.fixture
def run(stack):
    """A round with a rejection, a round that a rollback failed, and the last round."""
    run = stack.new_run(
        rounds=2, config={"note": "=HYPERLINK(1)", "a,b": -1}, measurements=["aggregate_norm"]
    )
    first, second = stack.task(run, "a"), stack.task(run, "b")
    first.weights(), second.weights(), first.weights()
    put_update(stack, first, file_of(w=[float("nan"), 0]))
    first.submit(w(1, 1), examples=1, metrics={"loss": 1.0, "accuracy": 0.5, "auc": float("nan")})
    second.submit(w(1, 1), examples=3, metrics={"loss": 3.0, "accuracy": 0.9})
    stack.ended(run, 1)
    run.pause().rollback("v1").resume()
    stack.play(run, {"a": [1, 1], "b": [1, 1]}, metrics={"auc": 0.7, "accuracy": 0.1})
    return run


def test_every_round_that_ended_has_one_record_in_each_format(run):
    records = [json.loads(line) for line in run.metrics().splitlines()]
    assert [(r["run"], r["number"], r["rounds"], r["state"], r["run_state"]) for r in records] == [
        (run.name, 1, 2, "completed", "running"),
        (run.name, 2, 2, "failed", "paused"),
        (run.name, 3, 2, "completed", "finished"),
    ]
    first = records[0]
    assert (first["joined"], first["accepted"], first["rejections"]) == (2, 2, {"not_finite": 1})
    assert first["metrics"] == {"accuracy": 0.8, "loss": 2.5}
    assert first["bytes_downloaded"] == 2 * run.model("v0").size < first["bytes_uploaded"]
    spent = first["waiting_seconds"] + first["queued_seconds"] + first["aggregating_seconds"]
    assert spent == pytest.approx((run.round(1).ended_at - run.round(1).opened_at).total_seconds())

    rows = list(csv.DictReader(io.StringIO(run.metrics("csv"))))
    assert [(row["number"], row["metrics.loss"], row["metrics.auc"]) for row in rows] == [
        ("1", "2.5", ""),
        ("2", "", ""),
        ("3", "", "0.7"),
    ]
    assert (rows[0]["settings.config.note"], rows[0]["settings.config.a,b"]) == ("'=HYPERLINK(1)", "-1")
    assert any(column.startswith("measurements.aggregate_norm") for column in rows[0])

    lines = [json.loads(line) for line in run.metrics("mindspore").splitlines()]
    assert lines[0].pop("iterationExecutionTime") == pytest.approx(spent * 1000, abs=1)
    assert lines[0] == {
        "flName": run.name,
        "instanceStatus": "running",
        "flIterationNum": 2,
        "currentIteration": 1,
        "joinedClientNum": 2,
        "rejectedClientNum": 1,
        "metricsAuc": 0.8,
        "metricsLoss": 2.5,
    }
    assert [(line["instanceStatus"], line["metricsAuc"]) for line in lines[1:]] == [
        ("disable", None),
        ("finish", 0.7),
    ]


@pytest.mark.long
def test_the_metrics_file_has_one_line_a_round_across_a_crash(tmp_path):
    file = tmp_path / "metrics" / "kept.jsonl"
    with Stack(tmp_path, metrics_dir=file.parent) as stack:

        def is_current():
            return file.exists() and file.read_text() == run.metrics()

        run = stack.new_run(name="kept", rounds=3, sites=["a"])
        for _ in range(2):
            stack.play(run, {"a": [1, 1]})
        wait_until(is_current)
        stack.coordinator.kill()
        file.write_bytes(file.read_bytes()[:-40])
        stack.coordinator.start()
        stack.play(run, {"a": [1, 1]})
        wait_until(is_current)
        assert len(file.read_text().splitlines()) == 3

        run.delete()
        run = stack.new_run(name="kept", sites=["a"])
        stack.play(run, {"a": [1, 1]})
        wait_until(is_current)
        (earlier,) = file.parent.glob("kept.jsonl.*")
        assert len(earlier.read_text().splitlines()) == 3


def test_an_unusable_metrics_directory_is_an_error_at_start_up(tmp_path):
    (tmp_path / "file").touch()
    result = run_fedmill("serve", "--port", 0, env={"FEDMILL_METRICS_DIR": f"{tmp_path}/file/x"})
    assert result.returncode != 0
    assert "FEDMILL_METRICS_DIR: cannot write" in result.stderr
    assert "Traceback" not in result.stderr
