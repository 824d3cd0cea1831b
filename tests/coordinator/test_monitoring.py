import json
import socket
from contextlib import closing

import httpx
import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from fedmill.federation import queue
from fedmill.federation.views import monitoring
from fedmill.settings import Settings
from fedmill.worker.monitoring import serving
from fedmill_client.errors import Invalid, TensorMismatch
from tests.support.processes import free_port, wait_until
from tests.support.stacks import ADMIN_TOKEN, Stack


def parse(text):
    """Each sample's value, by its name and then its labels' values in the order of the labels' names."""
    return {
        (sample.name.removeprefix("fedmill_"), *dict(sorted(sample.labels.items())).values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def scrape(stack):
    return parse(stack.http.get("/metrics").raise_for_status().text)


def total(figures, name):
    return sum(value for key, value in figures.items() if key[0] == name)


def refuse_an_update(stack, run):
    with pytest.raises(TensorMismatch):
        stack.task(run, "a").submit({"w": np.ones(3, np.float32)}, examples=1)


def test_the_figures_follow_a_run(stack):
    before = scrape(stack)
    run = stack.new_run(rounds=3)
    refuse_an_update(stack, run)
    stack.task(run, "a").weights()
    wait_until(lambda: run.round(1).bytes_downloaded)
    first = stack.play(run, {"a": [1, 1], "b": [3, 3]})
    stack.task(run, "b")
    stack.task(run, "a").submit({"w": np.ones(2, np.float32)}, examples=1)

    figures = scrape(stack)

    assert figures["rounds_total", run.name, "completed"] == 1
    assert figures["run_planned_rounds", run.name] == 3
    assert figures["rejections_total", "tensor_mismatch", run.name] == 1
    assert figures["uploaded_bytes_total", run.name] == first.bytes_uploaded * 3 / 2
    assert figures["downloaded_bytes_total", run.name] == run.model("v0").size
    under_way = ("number", "joined_sites", "accepted_updates", "wanted_updates", "overdue")
    assert [figures[f"round_{name}", run.name] for name in under_way] == [2, 2, 1, 2, 0]
    assert figures["workers", "cpu"] + figures["workers", "cuda"] >= 1
    for name in ("worker_jobs_total", "worker_job_seconds_total", "worker_written_bytes_total"):
        assert total(figures, name) > total(before, name)
    assert figures[("process_resident_memory_bytes",)] > 0

    run.cancel()
    after = scrape(stack)

    assert after["rounds_total", run.name, "failed"] == 1
    assert after["uploaded_bytes_total", run.name] == figures["uploaded_bytes_total", run.name]
    assert [after["run_state", run.name, state] for state in ("running", "cancelled")] == [0, 1]
    assert after["runs", "cancelled"] == figures["runs", "cancelled"] + 1
    assert ("round_number", run.name) not in after

    stack.sql("UPDATE runs SET ended_at = '2020-01-01 00:00:00' WHERE name = :name", name=run.name)
    assert not [key for key in scrape(stack) if run.name in key]


def test_only_admins_and_viewers_may_scrape(embedded):
    viewer = embedded.admin.tokens.create("prometheus-test", "viewer").token

    answers = [embedded.raw(token).get("/metrics") for token in (viewer, embedded.token("a"), None)]

    assert [answer.status_code for answer in answers] == [200, 403, 401]
    assert answers[0].headers["content-type"].startswith("text/plain; version=0.0.4")


@pytest.fixture(scope="module")
def story(tmp_path_factory, postgres, redis):
    """One round that waits for a worker, is done by one that starts late, and what was seen along the way."""
    with Stack(tmp_path_factory.mktemp("monitored"), postgres, redis, workers=0, log_level="debug") as stack:
        run = stack.new_run()
        refuse_an_update(stack, run)
        for site in "ab":
            stack.task(run, site).submit({"w": np.ones(2, np.float32)}, examples=1)
        seen = {"queued": scrape(stack)}

        settings = Settings(data_dir=stack.data_dir, database_url=stack.database_url)
        with closing(settings.open_store()) as store:
            with store.write() as tx:
                claim = queue.claim(tx, "someone", "cpu", 60)
            seen["running"] = scrape(stack)
            for name, wait in (("retrying", 60), ("queued again", 0)):
                with store.write() as tx:
                    queue.release(tx.get_one(queue.Job, claim.job_id), "it crashed", wait)
                seen[name] = scrape(stack)

            port = free_port()
            worker = stack.add_worker("--metrics-port", port, "--device", "cpu")
            worker.wait_until(lambda: "job.done" in worker.output(), timeout=90)
            seen["done"] = scrape(stack)
            seen["worker"] = parse(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text)
            registry = monitoring.registry(store, monitoring.of_installation)
            seen["another process"] = parse(generate_latest(registry).decode())

        stack.raw("fm_site_a-mistaken-token").get(f"/v1/runs/{run.name}")
        secrets = [ADMIN_TOKEN, stack.token("a"), stack.token("b"), "a-mistaken-token"]
        assert worker.stop() == 0
        return seen, run, {"coordinator": stack.coordinator.output(), "worker": worker.output()}, secrets


@pytest.mark.long
def test_a_job_is_counted_in_each_of_its_states(story):
    seen, *_ = story

    def queue(moment):
        return [seen[moment]["jobs", state] for state in ("queued", "running", "retrying")]

    assert [queue(moment) for moment in ("queued", "running", "retrying", "done")] == [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
        [0, 0, 0],
    ]
    assert seen["queued"][("oldest_queued_job_seconds",)] > 0 == seen["done"][("oldest_queued_job_seconds",)]
    assert (seen["queued"]["workers", "cpu"], seen["done"]["workers", "cpu"]) == (0, 1)


def test_a_worker_serves_its_own_figures_and_its_job_processs(story):
    seen, run, *_ = story
    own = seen["worker"]

    assert (total(own, "worker_jobs_total"), total(own, "worker_busy")) == (1, 0)
    assert total(own, "worker_written_bytes_total") > 0
    assert total(own, "worker_job_seconds_total") == total(seen["done"], "worker_job_seconds_total") > 0
    assert own[("job_process_start_time_seconds",)] > own[("process_start_time_seconds",)]
    assert not [key for key in own if run.name in key]


def test_another_process_gives_the_same_figures(story):
    seen, *_ = story

    def shared(figures):
        return {
            key: value
            for key, value in figures.items()
            if not key[0].startswith(("process_", "coordinator_"))
        }

    assert shared(seen["another process"]) == shared(seen["done"])


def test_logs_are_json_that_carries_run_round_and_request_and_never_a_token(story):
    _, run, logs, secrets = story

    # The log is standard error. These files also hold standard output, where Celery takes its leave.
    output = "".join(logs.values()).replace("\nworker: Warm shutdown (MainProcess)\n", "")
    lines = [json.loads(line) for line in output.splitlines()]

    assert all(line.keys() >= {"timestamp", "level", "event"} for line in lines)
    by_event = {line["event"]: line for line in lines}
    for event in ("update.rejected", "update.accepted", "round.closed", "round.completed", "job.done"):
        assert (by_event[event]["run"], by_event[event]["round"]) == (run.name, 1)
    assert by_event["update.accepted"]["request"] == by_event["round.closed"]["request"]
    assert by_event["update.accepted"]["request"] != by_event["update.rejected"]["request"]
    assert by_event["request.refused"]["code"] == "unauthenticated"
    assert not [secret for secret in secrets for text in logs.values() if secret in text]


def test_a_worker_still_answers_while_the_database_is_down(tmp_path):
    settings = Settings(
        data_dir=tmp_path, database_url=f"postgresql://fedmill@127.0.0.1:{free_port()}/fedmill"
    )
    port = free_port()

    with serving(settings, "127.0.0.1", port):
        answer = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False)

    assert parse(answer.raise_for_status().text)[("database_up",)] == 0


def test_a_port_that_is_taken_is_an_error_that_says_so(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(Invalid, match=r"cannot serve metrics on .*in use"),
        serving(Settings(data_dir=tmp_path), *taken.getsockname()),
    ):
        pass
