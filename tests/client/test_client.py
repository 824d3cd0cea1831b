"""The SDK's surface, and what it says when it is set up wrongly."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fedmill
import fedmill_client
from fedmill_client import Client, Record, errors
from fedmill_client.transport.downloads import Cache
from tests.support.files import w
from tests.support.processes import free_port, wait_until
from tests.support.stacks import ADMIN_TOKEN


def test_the_public_names_are_pinned():
    assert fedmill.__all__ == ["simulate"]
    assert fedmill_client.__all__ == [
        "Client",
        "FedmillError",
        "Model",
        "PolicyError",
        "Receipt",
        "Record",
        "Run",
        "SiteData",
        "Task",
        "Transform",
        "ValueType",
        "errors",
    ]


def test_every_error_has_a_code_of_its_own():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, Exception)]
    assert len({kind.code for kind in kinds}) == len(kinds)


def test_importing_it_loads_nothing_heavy():
    heavy = {"torch", "fastapi", "sqlalchemy", "celery"}
    code = f"import sys, fedmill_client, fedmill.cli; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_url_and_token_come_from_the_environment_as_people_paste_them(embedded, monkeypatch):
    monkeypatch.setenv("FEDMILL_URL", f"{embedded.url}/ ")
    monkeypatch.setenv("FEDMILL_TOKEN", f" {ADMIN_TOKEN}\r\n")
    with Client() as client:
        assert client.whoami().role == "admin"


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("localhost:8000", "t", "http://"),
        ("http://localhost", None, "FEDMILL_TOKEN"),
        ("http://localhost", "fm…", "copy it"),
    ],
)
def test_a_wrong_set_up_is_named(monkeypatch, url, token, cause):
    monkeypatch.delenv("FEDMILL_TOKEN", raising=False)
    with pytest.raises(errors.Invalid, match=cause):
        Client(url, token)


def test_a_coordinator_that_is_down_is_a_typed_error_once_patience_runs_out():
    with (
        Client(f"http://127.0.0.1:{free_port()}", "t", patience=0.3) as client,
        pytest.raises(errors.Unavailable, match="cannot reach"),
    ):
        next(client.tasks("run"))


def test_a_wrong_url_is_not_mistaken_for_a_run_that_is_yet_to_come(embedded):
    with pytest.raises(errors.FedmillError, match="/docs lists the routes"):
        next(embedded.client(ADMIN_TOKEN, url=f"{embedded.url}/v1").tasks("run"))


@pytest.mark.parametrize("examples", [0, -1, 1.5, float("nan"), "3", None, True])
def test_examples_must_be_a_positive_integer(embedded, examples):
    with pytest.raises(errors.Invalid, match="examples"):
        embedded.task(embedded.new_run(), "a").submit(w(1, 1), examples=examples)


def test_waiting_says_what_the_run_is_waiting_for(embedded):
    with pytest.raises(TimeoutError, match="Waiting to be started"):
        embedded.new_run(start=False).wait(timeout=0.05)


def test_a_record_takes_fields_that_it_does_not_know():
    record = Record({"novelty": 1, "ended_at": "2030-01-02T03:04:05Z"})
    assert (record.novelty, record.ended_at.year, copy.deepcopy(record)) == (1, 2030, dict(record))
    with pytest.raises(AttributeError, match="the fields are novelty, ended_at"):
        _ = record.other


def test_a_restarted_site_whose_first_update_counted_goes_on_but_answering_twice_is_an_error(embedded):
    run = embedded.new_run()
    before, after = embedded.task(run, "a"), embedded.task(run, "a")
    assert before.submit(w(1, 1), examples=1).accepted
    assert "different update already" in after.submit(w(2, 2), examples=1).reason
    with pytest.raises(errors.AlreadyAnswered):
        before.submit(w(2, 2), examples=1)


def test_a_fault_in_the_coordinator_is_retried(embedded):
    run = embedded.new_run()
    task = embedded.task(run, "a")
    crashes = embedded.coordinator.output().count("request.crashed")
    embedded.sql(
        f"CREATE TRIGGER fault BEFORE INSERT ON events WHEN NEW.run = '{run.name}' "
        "BEGIN SELECT RAISE(ABORT, 'a fault'); END"
    )
    with ThreadPoolExecutor() as pool:
        receipt = pool.submit(task.submit, w(1, 1), examples=1)
        try:
            wait_until(lambda: embedded.coordinator.output().count("request.crashed") > crashes)
        finally:
            embedded.sql("DROP TRIGGER fault")
        assert receipt.result().accepted


def test_a_task_whose_model_is_pruned_before_it_is_fetched_is_skipped(
    embedded, monkeypatch, tmp_path, caplog
):
    run = embedded.new_run(rounds=4, updates_per_round=1, keep_models=1)
    embedded.play(run, {"b": [1, 1]})
    slow, complete = embedded.site("a", cache_dir=tmp_path), Cache._complete
    monkeypatch.setattr(Cache, "expect", lambda *_: None)  # As for a model too large to come with its task.

    def after_two_more_rounds(cache, *arguments):
        if cache is slow._cache and run.refresh().completed_rounds == 1:
            embedded.play(run, {"b": [2, 2]})
            embedded.play(run, {"b": [3, 3]})
        complete(cache, *arguments)

    monkeypatch.setattr(Cache, "_complete", after_two_more_rounds)
    task = next(slow.tasks(run.name))
    assert (task.round, task.weights()["w"].tolist(), "v1 were pruned" in caplog.text) == (4, [3, 3], True)
