"""A coordinator that is killed, told to stop, or left running for long."""

import http.client
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from fedmill.federation import sweeping
from fedmill.settings import Settings
from fedmill.storage.store import Expired
from fedmill.storage.tables import Part, Run
from fedmill_client.wire.tensors import TensorFile
from tests.faults import checks
from tests.faults.proxy import Proxy
from tests.support.processes import wait_until
from tests.support.stacks import Stack


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("restarts")) as stack:
        yield stack


def test_a_coordinator_killed_after_two_of_three_uploads_gives_the_same_bytes(own):
    def train(disturb):
        run = own.new_run(rounds=2, sites=["a", "b", "c"], optimizer={"type": "adam", "lr": 0.1})
        own.play(run, {"a": [1, 2], "b": [3, -1], "c": [0.5, 7]})
        tasks = [own.task(run, site) for site in "abc"]
        for index, task in enumerate(tasks):
            if index == 2:
                disturb()
            assert task.submit({"w": np.array([index, -1], np.float32)}, examples=1 + index).accepted
        return run.wait(60).model().sha256

    assert train(lambda: (own.coordinator.kill(), own.coordinator.start())) == train(lambda: None)


def test_an_upload_whose_reply_is_lost_is_counted_once(stack):
    run = stack.new_run()
    with Proxy(stack.coordinator.port) as proxy:
        for site, value in (("a", 2), ("b", 4)):  # The second upload closes the round.
            dropped = proxy.trap("reply", "^PUT .*/update")
            task = stack.site(site, url=proxy.url).next_task(run.name, wait=30)
            receipt = task.submit({"w": np.full(2, value, np.float32)}, examples=1)
            assert (dropped.sprung, receipt.accepted, receipt.round) == (1, True, 1)
        assert len(proxy.seen("^PUT .*/update")) == 4
    round = stack.ended(run, 1)
    assert (round.accepted, round.rejected, run.model().weights()["w"].tolist()) == (2, 0, [3, 3])


def test_sigterm_lets_an_upload_finish_and_sends_waiting_sites_away(own):
    run, idle = own.new_run(sites=["a"]), own.new_run(start=False)
    body = b"".join(TensorFile({"w": np.array([5, 7], np.float32)}).chunks())
    upload = http.client.HTTPConnection("127.0.0.1", own.coordinator.port, timeout=30)
    headers = {"Authorization": f"Bearer {own.token('a')}", "Content-Length": str(len(body))}
    upload.request("PUT", f"/v1/tasks/{own.task(run, 'a').id}/update?examples=1", body[:-4], headers)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(own.raw(own.token("b")).post, f"/v1/runs/{idle.name}/tasks?wait=50")
        wait_until(
            lambda: own.sql(
                "SELECT 1 FROM sites WHERE name = 'b' AND last_seen_at > :then",
                then=idle.created_at.replace(tzinfo=None).isoformat(" "),
            )
        )
        os.kill(own.coordinator.pid, signal.SIGTERM)
        assert waiting.result(10).status_code == 204
    assert not own.coordinator.ready()
    upload.send(body[-4:])
    assert upload.getresponse().status == 201
    upload.close()
    assert own.coordinator.wait(30) == 0
    own.coordinator.start()
    assert run.wait(60).model().weights()["w"].tolist() == [5, 7]


@pytest.mark.long
def test_two_hundred_rounds_leave_no_stray_file_and_no_growth(own):
    model = {"w": np.zeros(100_000, np.float32)}
    run = own.new_run(model, rounds=200, sites=["a"], keep_models=2, optimizer={"type": "adam", "lr": 0.1})
    coordinator, before, cache = psutil.Process(own.coordinator.pid), own.blobs(), own.directory / "own-cache"
    memory, files = [], []
    for task in own.site("a", cache_dir=cache).tasks(run.name):
        task.submit({"w": task.weights()["w"] + 1}, examples=1)
        memory.append(coordinator.memory_info().rss)
        files.append(coordinator.num_fds())
        assert len(list(cache.rglob("*.model"))) <= 2
    assert run.wait(30).completed_rounds == 200
    wait_until(lambda: not any(checks.no_orphans(own)), 5, "the last updates to be deleted")
    assert len(own.blobs() - before) == 4  # The last two models, each with Adam's state.
    assert not list(cache.iterdir())
    # Keeping one file's bytes a round would add 60 MB.
    assert min(memory[-20:]) - min(memory[30:50]) < 15e6
    assert min(files[-20:]) - min(files[30:50]) < 20


def test_the_sweep_spares_what_is_young_foreign_or_about_to_be_committed(tmp_path):
    store = Settings(data_dir=tmp_path, sweep_after_seconds=0.4).open_store()
    store.migrate()

    def stored():
        with store.scratch_file() as file:
            file.write_bytes(b"x")
            return store.keep(file)

    def exists(blob):
        return (tmp_path / "blobs" / blob.key).exists()

    orphan, adopted = stored(), stored()
    (tmp_path / "blobs" / store.folder / ".DS_Store").touch()
    (store.blobs.scratch / "folder").mkdir()
    (store.blobs.scratch / "folder" / "file").touch()
    with store.write() as tx:
        tx.add(run := Run(name="r", state="created", spec={}, revision="", round_limit=1))
    with ThreadPoolExecutor() as pool, store.write() as tx:
        tx.add(Part(run_id=run.id, target="initial", number=1, sha256="", size=1, blob=tx.adopt(adopted)))
        time.sleep(0.5)  # As if this process had been suspended.
        young = stored()
        sweep = pool.submit(sweeping.sweep, store)
        time.sleep(0.1)
    sweep.result()
    assert (exists(orphan), exists(adopted), exists(young)) == (False, True, True)
    assert len(list(store.blobs.keys(store.folder))) == 3
    assert not list(store.blobs.scratch.iterdir())
    with pytest.raises(Expired), store.write() as tx:
        tx.adopt(orphan)
    store.close()
