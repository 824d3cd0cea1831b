"""Uploads and downloads over a link that breaks. Parts are scaled down, so that the files can be small."""

import io
import os
import pty
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from fedmill_client.errors import Invalid, Pruned, Unavailable
from fedmill_client.site.secure.phases import _Masked
from fedmill_client.transport import uploads
from tests.faults.proxy import Proxy
from tests.support.stacks import ADMIN_TOKEN, Stack

SIZE, PART = 4_000_000, 500_000
UPLOAD, DOWNLOAD, JOIN = "^PUT .*/(update|initial)", "^GET .*/weights", "^POST .*/parts"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("transfers")) as stack:
        stack.second = stack.add_coordinator()
        yield stack


@pytest.fixture
def proxy(stack):
    with Proxy(stack.coordinator.port) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", PART)
    monkeypatch.setattr(uploads, "SMALLEST_PART_BYTES", PART // 16)
    monkeypatch.setattr(uploads, "WHOLE_UP_TO_BYTES", 2 * PART)


def weights(seed, size=SIZE):
    return {"w": np.random.default_rng(seed).integers(-999, 999, size // 4).astype(np.float32)}


def sent(proxy):
    return sum(exchange.request for exchange in proxy.seen(UPLOAD))


def fetched(proxy):
    return sum(exchange.reply for exchange in proxy.seen(DOWNLOAD))


class Update:
    """A site's way to upload."""

    def __init__(self, stack, size=SIZE):
        self.stack, self.run = stack, stack.new_run(weights(0, size), sites=["a"])
        self.task = stack.task(self.run, "a").id

    def send(self, tensors, **options):
        assert self.stack.site("a", **options).task(self.task).submit(tensors, examples=1).accepted

    def assert_arrived(self, tensors):
        assert np.array_equal(self.run.wait(60).model().weights()["w"], tensors["w"])
        assert self.run.round(1).accepted == 1


class InitialModel:
    """An operator's."""

    def __init__(self, stack, size=SIZE):
        self.stack, self.run = (
            stack,
            stack.admin.runs.create({"name": f"r{time.time_ns()}", "rounds": 1, "sites": ["a"]}),
        )

    def send(self, tensors, **options):
        self.stack.client(ADMIN_TOKEN, **options).runs.get(self.run.name).set_initial_model(tensors)

    def assert_arrived(self, tensors):
        assert np.array_equal(self.run.model("v0").weights()["w"], tensors["w"])


@pytest.fixture(params=[Update, InitialModel])
def upload(request, stack):
    yield (upload := request.param(stack))
    assert not stack.sql(
        "SELECT 1 FROM parts JOIN runs ON runs.id = run_id AND name = :run", run=upload.run.name
    )


def break_off(upload, proxy, tensors):
    """A sender that ends in the middle of its sixth part."""
    proxy.trap("request", "/parts/6", PART // 2)
    with pytest.raises(Unavailable):
        upload.send(tensors, url=proxy.url, patience=0)


def test_an_upload_goes_on_after_cuts_and_lost_replies(upload, proxy):
    traps = [
        proxy.trap("request", "/parts/2", PART // 2),
        proxy.trap("reply", "/parts/5"),
        proxy.trap("reply", JOIN),
    ]
    upload.send(weights(1), url=proxy.url)
    upload.assert_arrived(weights(1))
    assert all(trap.sprung for trap in traps)
    assert sent(proxy) < SIZE + 2 * PART


@pytest.mark.parametrize("fault", [None, ("request", "/parts/4", PART // 2), ("reply", "/parts/3")])
def test_parts_go_side_by_side_until_one_fails(upload, proxy, monkeypatch, fault):
    monkeypatch.setattr(uploads, "SIDE_BY_SIDE_FROM_BYTES", PART)
    monkeypatch.setattr(uploads, "QUICK_PART_SECONDS", 600)
    together, put = threading.Barrier(uploads.PARTS_AT_ONCE, timeout=30), uploads._Upload._put
    meeting = {f"parts/{number}" for number in (2, 3, 4)}

    def meet_and_put(self, route, *rest):
        if (part := route[-7:]) in meeting:
            meeting.remove(part)
            together.wait()
        return put(self, route, *rest)

    monkeypatch.setattr(uploads._Upload, "_put", meet_and_put)
    trap = fault and proxy.trap(*fault)
    upload.send(weights(1), url=proxy.url)
    upload.assert_arrived(weights(1))
    assert sent(proxy) < SIZE + (3.5 if fault else 0.1) * PART
    assert trap is None or trap.sprung


def test_a_masked_file_can_be_read_by_several_threads(tmp_path):
    class Slow(io.BufferedRandom):
        def read(self, size):
            time.sleep(0.01)
            return super().read(size)

    with Slow(io.FileIO(tmp_path / "masked", "w+")) as file, ThreadPoolExecutor(4) as pool:
        file.write(content := os.urandom(800))
        masked = _Masked(file)
        parts = pool.map(lambda start: b"".join(masked.chunks(start, start + 100)), range(0, 800, 100))
        assert b"".join(parts) == content


def test_a_restarted_sender_goes_on_at_another_coordinator(upload, stack, proxy):
    break_off(upload, proxy, weights(1))
    with Proxy(stack.second.port) as other:
        upload.send(weights(1), url=other.url)
        assert SIZE - 5 * PART < sent(other) < SIZE - 4 * PART
    upload.assert_arrived(weights(1))


def test_a_restarted_sender_with_other_bytes_replaces_the_parts(upload, proxy):
    break_off(upload, proxy, weights(1))
    upload.send(weights(2))
    upload.assert_arrived(weights(2))


def test_a_garbled_part_is_refused_by_its_digest_and_sent_again(upload, proxy):
    trap = proxy.trap("request", "/parts/3", PART // 2, garble=True)
    upload.send(weights(1), url=proxy.url)
    upload.assert_arrived(weights(1))
    assert (trap.sprung, len(proxy.seen(r"/parts/3\?"))) == (1, 2)


@pytest.mark.parametrize(
    "damage", [os.unlink, lambda path: path.write_bytes(bytes(PART))], ids=["lost", "changed"]
)
def test_a_part_that_is_damaged_on_the_server_is_sent_again(stack, proxy, damage):
    break_off(upload := Update(stack), proxy, weights(1))
    ((key,),) = stack.sql("SELECT blob FROM parts WHERE target = :task AND number = 2", task=upload.task)
    damage(stack.data_dir / "blobs" / key)
    upload.send(weights(1))
    upload.assert_arrived(weights(1))


@pytest.mark.parametrize("size", [PART - 1000, 2 * PART - 1000])
def test_parts_shrink_until_they_pass_a_link_that_always_breaks(stack, proxy, size):
    upload, trap = Update(stack, size), proxy.trap("request", UPLOAD, PART // 4, times=np.inf)
    upload.send(weights(1, size), url=proxy.url)
    upload.assert_arrived(weights(1, size))
    assert trap.sprung >= 2


def test_a_whole_upload_whose_reply_is_lost_is_not_sent_again(stack, proxy):
    size = 2 * PART - 1000
    upload, trap = Update(stack, size), proxy.trap("reply", UPLOAD)
    upload.send(weights(1, size), url=proxy.url)
    upload.assert_arrived(weights(1, size))
    assert (trap.sprung, len(proxy.seen(UPLOAD))) == (1, 1)


def test_parts_that_turn_out_to_be_needless_are_no_error(stack, proxy):
    """As when an earlier request, which seemed lost, is committed after all."""
    upload = Update(stack)
    proxy.trap("reply", "/parts/3", action=lambda: upload.send(weights(1)))
    upload.send(weights(1), url=proxy.url)
    upload.assert_arrived(weights(1))


def test_tensors_that_change_under_the_upload_are_an_error(stack, proxy):
    upload, tensors = Update(stack), weights(1)
    proxy.trap("reply", "/parts/3", action=lambda: tensors["w"].fill(0))
    with pytest.raises(Invalid, match="changed while they were being sent"):
        upload.send(tensors, url=proxy.url)
    upload.send(tensors)
    upload.assert_arrived(tensors)


@pytest.mark.long
def test_both_transfers_go_on_across_a_restart_of_the_coordinator(stack, tmp_path):
    def restart():
        stack.second.kill()
        stack.second.start()

    upload = Update(stack)
    with Proxy(stack.second.port) as proxy:
        proxy.trap("request", "/parts/6", PART // 2, action=restart)
        proxy.trap("reply", DOWNLOAD, SIZE // 2, action=restart)
        task = stack.site("a", url=proxy.url, cache_dir=tmp_path, patience=1).task(upload.task)
        # Each restart takes longer than the client's patience, which starts only when a request has failed.
        assert np.array_equal(task.weights()["w"], weights(0)["w"])
        assert task.submit(weights(1), examples=1).accepted
        assert [trap.sprung for trap in proxy.traps] == [1, 1]
        assert fetched(proxy) < SIZE * 1.1
        assert sent(proxy) < SIZE + PART
    upload.assert_arrived(weights(1))


def test_a_download_gets_through_a_link_that_always_breaks(stack, proxy, tmp_path):
    task, trap = Update(stack).task, proxy.trap("reply", DOWNLOAD, PART, times=np.inf)
    site = stack.site("a", url=proxy.url, cache_dir=tmp_path, patience=0)
    assert np.array_equal(site.task(task).weights()["w"], weights(0)["w"])
    assert trap.sprung >= SIZE // PART


def test_a_restarted_site_goes_on_downloading_at_another_coordinator(stack, proxy, tmp_path):
    task = Update(stack).task
    proxy.trap("reply", DOWNLOAD, 3 * SIZE // 4, action=lambda: proxy.trap("reply", DOWNLOAD))
    with pytest.raises(Unavailable):
        stack.site("a", url=proxy.url, cache_dir=tmp_path, patience=0).task(task).weights()
    with Proxy(stack.second.port) as other:
        site = stack.site("a", url=other.url, cache_dir=tmp_path)
        assert np.array_equal(site.task(task).weights()["w"], weights(0)["w"])
        assert 0 < fetched(other) < SIZE / 2


def test_a_model_that_is_held_is_not_downloaded_again_unless_it_is_damaged(stack, proxy, tmp_path):
    def downloads_by_a_new_client():
        before = len(proxy.seen(DOWNLOAD))
        site = stack.site("a", url=proxy.url, cache_dir=tmp_path)
        assert np.array_equal(site.task(task).weights()["w"], weights(0)["w"])
        return len(proxy.seen(DOWNLOAD)) - before

    task = Update(stack).task
    proxy.trap("reply", DOWNLOAD, SIZE // 2, garble=True)
    assert downloads_by_a_new_client() == 2
    assert downloads_by_a_new_client() == 0
    (held,) = tmp_path.rglob("*.model")
    held.write_bytes(held.read_bytes()[:-1] + b"?")
    assert downloads_by_a_new_client() == 1


def test_a_name_that_has_come_to_mean_another_model_is_an_error(stack):
    run = stack.new_run(weights(0, 400), start=False)
    model, spec = run.model(), {"name": run.name, "rounds": 1, "sites": ["a"]}
    run.delete()
    stack.admin.runs.create(spec, weights(1, 400))
    with pytest.raises(Pruned, match="is now another model"):
        model.weights()


SITE = """
import sys
from fedmill_client import Client
from fedmill_client.transport import progress
progress.SHOWN_FROM_BYTES = 1 << 20
task = Client().task(sys.argv[1])
task.submit(task.weights(), examples=1)
"""


def test_progress_shows_on_a_terminal_and_nowhere_else(stack, tmp_path):
    def site(cache, stderr):
        env = {"FEDMILL_URL": stack.url, "FEDMILL_TOKEN": stack.token("a"), "FEDMILL_CACHE_DIR": cache}
        argv = [sys.executable, "-c", SITE, Update(stack).task]
        return subprocess.Popen(argv, env=env | {"TERM": "xterm", "COLUMNS": "100"}, stderr=stderr)

    screen, terminal = pty.openpty()
    with site(tmp_path / "one", terminal) as process, os.fdopen(screen, "rb", buffering=0) as output:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := output.read(4096):
                shown += chunk
    assert process.returncode == 0
    for text in (b"downloading", b"uploading", b"4.0/4.0 MB"):
        assert text in shown
    with site(tmp_path / "two", subprocess.PIPE) as process:
        assert process.communicate()[1] == b""
