"""Jobs on real Celery workers that freeze, die, crash, lose their database or are told to stop."""

import os
import signal
from contextlib import contextmanager

import numpy as np
import psutil
import psycopg
import pytest

from fedmill_client.errors import Conflict
from tests.faults import checks, site
from tests.support.processes import wait_until
from tests.support.stacks import Stack, run_fedmill
from tests.worker import scripted
from tests.worker.scripted import Script

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres, redis):
    directory = tmp_path_factory.mktemp("jobs")
    settings = {"lease_seconds": 1.5, "sweep_after_seconds": 5, "shard_bytes": 1 << 20}
    with Stack(directory, postgres, redis, workers=2, env=scripted.install(directory), **settings) as stack:
        yield stack


@pytest.fixture
def stack(shared):
    """With both its workers alive."""
    for worker in shared.workers:
        if not worker.alive:
            worker.start()
    await_workers(shared, *shared.workers)
    return shared


def await_workers(stack, *workers):
    listed = "SELECT 1 FROM workers WHERE name LIKE :name"
    for worker in workers:
        worker.wait_until(lambda worker=worker: stack.sql(listed, name=f"%:{worker.pid}"), 60)


def send(stack, run, updates=(("a", [2, 4]), ("b", [4, 8]))):
    for name, values in updates:
        weights = values if isinstance(values, dict) else {"w": np.array(values, np.float32)}
        assert stack.task(run, name).submit(weights, examples=1).accepted


def held_up(stack, folder, **spec):
    """A run whose job waits in a worker; the script that holds it there; and that worker."""
    script = Script(folder, "wait")
    run = stack.new_run(aggregator=script.spec, **spec)
    send(stack, run)
    wait_until(script.is_waiting, 60)
    return run, script, holder(stack)


def holder(stack):
    ((name,),) = stack.sql("SELECT worker FROM jobs WHERE fence IS NOT NULL AND NOT done")
    return next(worker for worker in stack.workers if name.endswith(f":{worker.pid}"))


def assert_one_right_model(run):
    assert [model.name for model in run.wait(60).models()] == ["v0", "v1"]
    assert run.model().weights()["w"].tolist() == [3, 6]


def test_the_coordinator_loads_neither_torch_nor_numba(stack):
    def libraries(process):
        family = [head := psutil.Process(process.pid), *head.children()]
        return " ".join(mapping.path for member in family for mapping in member.memory_maps())

    # A new interpreter, so that what it has loaded is its own doing.
    stack.coordinator.stop()
    stack.coordinator.start(fork=False)
    stack.play(
        stack.new_run(aggregator="median", optimizer={"type": "adam", "lr": 1}), {"a": [1, 2], "b": [3, 4]}
    )
    assert "/llvmlite/" in " ".join(map(libraries, stack.workers))
    assert not [name for name in ("/torch/", "/numba/", "/llvmlite/") if name in libraries(stack.coordinator)]


def test_a_worker_frozen_past_its_lease_cannot_commit(stack, tmp_path):
    script = Script(tmp_path, "wait")
    run = stack.new_run(aggregator=script.spec, keep_updates=1)
    send(stack, run)
    wait_until(script.is_waiting, 60)
    (first := holder(stack)).freeze()
    # The second worker is held up too, so that the first comes back while the job is still there to commit.
    (tmp_path / "order").write_text("wait")
    wait_until(lambda: not (tmp_path / "order").exists())
    (second := holder(stack)).freeze()
    assert second is not first
    stack.sql("UPDATE jobs SET available_at = available_at + interval '1 hour'")
    before = stack.blobs()

    script.let_go()
    first.thaw()
    first.wait_until(lambda: "job.superseded" in first.output())
    assert (run.round(1).state, len(run.models())) == ("aggregating", 1)
    assert stack.blobs() <= before
    second.thaw()
    assert_one_right_model(run)


@contextmanager
def database_closed(stack):
    server, _, name = stack.database_url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        try:
            yield
        finally:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_finished_work_waits_for_the_database(stack, tmp_path):
    run, script, worker = held_up(stack, tmp_path)
    (other,) = set(stack.workers) - {worker}
    other.freeze()
    before = stack.blobs()
    with database_closed(stack):
        script.let_go()
        wait_until(lambda: stack.blobs() - before)
        complaints = worker.output().count("background work must wait")
        wait_until(lambda: worker.output().count("background work must wait") > complaints)
    assert_one_right_model(run)
    other.thaw()
    assert script.calls == 1


def test_a_worker_killed_between_writing_and_committing_leaves_one_model(stack, tmp_path):
    run, script, worker = held_up(stack, tmp_path)
    before = stack.blobs()
    with psycopg.connect(stack.database_url) as connection:
        connection.execute("SELECT 1 FROM runs WHERE name = %s FOR UPDATE", [run.name])
        script.let_go()
        (written,) = wait_until(
            lambda: [path for path in stack.blobs() - before if path.parent.name != "scratch"]
        )
        worker.kill()
    assert_one_right_model(run)
    assert script.calls == 2
    wait_until(lambda: not written.exists(), what="the sweep")
    assert not list(checks.no_orphans(stack))


def test_a_lost_shard_alone_is_redone_and_the_bytes_are_those_of_one_worker(stack, tmp_path):
    model, script = site.initial_model(), Script(tmp_path, "wait")
    updates = [(name, site.train(name, model)) for name in "ab"]
    spec = {"aggregator": script.spec, "optimizer": {"type": "adam", "lr": 0.1}}
    run = stack.new_run(model, **spec)
    send(stack, run, updates)
    wait_until(script.is_waiting, 60)
    shards = run.round(1).shards  # Workers that earlier tests killed may still count as alive.
    wait_until(lambda: len(stack.sql("SELECT 1 FROM jobs WHERE done")) == shards - 1, what="the other shards")
    holder(stack).kill()
    assert (stack.ended(run, 1).state, shards > 1) == ("completed", True)
    assert script.calls == shards + 1 + 1  # The shards, the one that was lost, and their assembly.

    stack.sql("UPDATE workers SET last_seen_at = last_seen_at - interval '1 minute'")
    whole = stack.new_run(model, **spec)
    send(stack, whole, updates)
    assert stack.ended(whole, 1).shards == 1
    assert whole.model().sha256 == run.model().sha256


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("raise", "ZeroDivisionError: 'as scripted'"),
        ("exit", "SystemExit: 'as scripted'"),
        ("die", "SIGKILL"),
    ],
)
def test_a_job_that_always_crashes_pauses_its_run_which_can_be_resumed(stack, tmp_path, order, cause):
    script = Script(tmp_path, order)
    run = stack.new_run(aggregator=script.spec)
    send(stack, run)
    with pytest.raises(Conflict, match=f"round 1 failed: its job crashed 5 times: .*{cause}"):
        run.wait(120)
    assert (script.calls, run.round(1).state, run.latest) == (5, "failed", "v0")

    script.let_go()
    send(stack, run.resume())
    assert_one_right_model(run)


def test_cpu_workers_leave_a_cuda_run_alone_and_it_says_so(stack):
    waiting = stack.new_run(device="cuda")
    send(stack, waiting)
    assert stack.play(stack.new_run(), {"a": [1, 1], "b": [1, 1]}).state == "completed"
    assert "waits for a worker with a CUDA device, and none is running" in waiting.refresh().waiting_for
    assert stack.sql("SELECT attempts FROM jobs") == [(0,)]
    waiting.cancel()


def test_a_cuda_worker_without_a_gpu_is_an_error(shared):
    ended = run_fedmill("worker", "--device", "cuda", env=shared.env | {"CUDA_VISIBLE_DEVICES": ""})
    assert ended.returncode == 1
    assert "device cuda needs" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_sigterm_lets_a_worker_finish_its_job_and_take_no_other(stack, tmp_path):
    run, script, worker = held_up(stack, tmp_path)
    (other,) = set(stack.workers) - {worker}
    assert other.stop() == 0
    queued = stack.new_run()
    send(stack, queued)

    os.killpg(worker.pid, signal.SIGTERM)  # As systemd does it: the job's own process gets the signal too.
    worker.wait_until(lambda: "worker.draining" in worker.output().rpartition("worker.started")[2])
    script.let_go()
    assert worker.wait() == 0
    assert_one_right_model(run)
    assert script.calls == 1

    # With no worker left the next round waits and says why. It completes once one starts.
    assert not stack.sql("SELECT 1 FROM workers WHERE name LIKE :name", name=f"%:{worker.pid}")
    stack.sql("DELETE FROM workers")  # Those that earlier tests killed.
    assert queued.refresh().waiting_for.endswith("waits for a worker, and none is running.")
    for stopped in stack.workers:
        stopped.start()
    assert_one_right_model(queued)
