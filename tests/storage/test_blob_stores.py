"""One table of behaviour for every blob store, and what S3 does when it is down or set up wrongly."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from fedmill.storage import s3
from fedmill.storage.blobs import open_store
from fedmill_client.errors import Invalid, Unavailable
from tests.support.daemons import Authority, Nginx
from tests.support.processes import free_port, wait_until
from tests.support.programs import require
from tests.support.seaweedfs import SeaweedFS
from tests.support.stacks import Stack, run_fedmill

LARGE = 2 * s3.PART_BYTES + 12_345  # Three parts, the last one short.


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    require("weed")
    with SeaweedFS(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server, server.create_bucket()


@pytest.fixture
def open_s3(seaweedfs, tmp_path, monkeypatch):
    """Opens a prefix of the test's own, with the given variables changed."""
    _, variables = seaweedfs

    def open_with(url=None, **changes):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in (variables | changes).items():
            monkeypatch.setenv(name, value)
        return open_store(url or f"{variables['FEDMILL_STORAGE_URL']}/{tmp_path.name}", tmp_path / "scratch")

    return open_with


@pytest.fixture(params=["local", "s3"])
def reopen(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("open_s3")
    return lambda: open_store((tmp_path / "blobs").as_uri(), tmp_path / "scratch")


@pytest.fixture
def store(reopen):
    return reopen()


def put(store, key, size=100):
    data = random.Random(key).randbytes(size)
    file = store.scratch / f"{random.getrandbits(64)}"
    file.write_bytes(data)
    store.put(key, file)
    return data


def read(source, offset, length):
    if not isinstance(source, Path):
        return bytes(source.read(offset, length))
    with source.open("rb") as file:
        file.seek(offset)
        return file.read(length)


CALLS = {
    "put": lambda store: put(store, "updates/a"),
    "small": lambda store: store.put_small({"updates/a": b"a", "updates/b": b"b"}),
    "put in parts": lambda store: put(store, "updates/a", LARGE),
    "read": lambda store: store.source("updates/a", 10).read(0, 10),
    "stream": lambda store: list(store.stream("updates/a", 0, 10)),
    "delete": lambda store: store.delete(["updates/a"]),
    "keys": lambda store: list(store.keys("updates")),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_server_that_is_down_is_unavailable_and_loses_no_file(open_s3, call):
    store = open_s3(AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match="cannot be reached"):
        CALLS[call](store)
    assert len(list(store.scratch.iterdir())) == call.startswith("put")


@pytest.mark.parametrize("call", CALLS)
def test_a_wrong_key_is_named_without_giving_away_the_address(open_s3, call):
    with pytest.raises(Unavailable) as refusal:
        CALLS[call](open_s3(AWS_SECRET_ACCESS_KEY="wrong"))
    assert refusal.value.detail == "The S3 store refused a request: SignatureDoesNotMatch"


@pytest.mark.parametrize("call", ["read", "keys"])
def test_a_missing_bucket_is_not_taken_for_a_missing_blob(open_s3, call):
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        CALLS[call](open_s3("s3://no-such-bucket"))


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"url": "s3://"}, "s3://bucket/prefix"),
        ({"url": "s3://my bucket"}, "s3://bucket/prefix"),
        ({"url": "s3://bucket//prefix"}, "s3://bucket/prefix"),
        ({"url": "s3://key:hunter2@bucket"}, "AWS_SECRET_ACCESS_KEY"),
        ({"url": "s3://127.0.0.1:8333/bucket"}, "AWS_ENDPOINT_URL"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:8333"}, "AWS_ENDPOINT_URL must have the form https://host"),
        ({"AWS_ALLOW_HTTP": "false"}, "set AWS_ALLOW_HTTP=true"),
        ({"AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "perhaps"}, "perhaps"),
    ],
)
def test_a_wrong_setting_is_refused_on_opening_with_its_remedy(open_s3, setting, remedy):
    with pytest.raises(Invalid, match=remedy) as refusal:
        open_s3(**setting)
    assert "hunter2" not in refusal.value.detail


@pytest.mark.parametrize("size", [0, 1, s3.PART_BYTES, LARGE])
def test_a_blob_comes_back_whole_in_small_chunks_and_leaves_no_scratch_file(store, reopen, size):
    data = put(store, "updates/a", size)
    chunks = list(reopen().stream("updates/a", 0, size))
    assert b"".join(chunks) == data
    assert all(isinstance(chunk, bytes) and 0 < len(chunk) <= 4 << 20 for chunk in chunks)
    assert list(store.keys("updates")) == ["updates/a"]
    assert list(store.scratch.iterdir()) == []


def test_any_range_is_exact_whether_streamed_or_read(store):
    data = put(store, "models/a", LARGE)
    source = store.source("models/a", LARGE)
    seam = s3.PART_BYTES
    for start, end in [
        (0, 1),
        (7, 7),
        (seam - 3, seam + 3),
        (5, seam + 6),
        (LARGE - 1, LARGE),
        (LARGE, LARGE),
    ]:
        assert b"".join(store.stream("models/a", start, end)) == data[start:end]
        assert read(source, start, end - start) == data[start:end]


def test_threads_read_ranges_of_one_blob_at_once(store):
    data = put(store, "updates/a", 64 * 30_001)
    source = store.source("updates/a", len(data))
    with ThreadPoolExecutor(16) as pool:
        pieces = pool.map(lambda offset: read(source, offset, 30_001), range(0, len(data), 30_001))
    assert b"".join(pieces) == data


def test_a_missing_key_is_file_not_found(store):
    put(store, "updates/a")
    with pytest.raises(FileNotFoundError):
        list(store.stream("updates/b", 0, 10))
    with pytest.raises(FileNotFoundError):
        read(store.source("updates/b", 10), 0, 10)


def test_a_folder_lists_its_own_keys_only(store):
    for key in ["model/a", "models/a", "models/b c%2Fé", "models-old/a"]:
        put(store, key)
    assert sorted(store.keys("models")) == ["models/a", "models/b c%2Fé"]
    assert list(store.keys("updates")) == []


def test_deleting_removes_the_named_blobs_and_minds_no_missing_one(store):
    for key in ["updates/a", "updates/ab", "updates/b"]:
        put(store, key)
    store.delete([])
    store.delete(key for key in ["updates/a", "updates/never", "updates/b", "nowhere/a"])
    store.delete(["updates/a"])
    assert list(store.keys("updates")) == ["updates/ab"]


def test_more_keys_than_one_s3_request_holds_are_listed_and_deleted(open_s3):
    store = open_s3()
    keys = [f"updates/{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: put(store, key, 1), keys))
    assert sorted(store.keys("updates")) == keys
    store.delete(keys)
    assert list(store.keys("updates")) == []


def test_two_prefixes_of_a_bucket_do_not_see_each_other(seaweedfs, open_s3):
    url = seaweedfs[1]["FEDMILL_STORAGE_URL"]
    put(open_s3(f"{url}/test/"), "updates/a")
    put(open_s3(f"{url}/test2"), "updates/b")
    assert list(open_s3(f"{url}/test").keys("updates")) == ["updates/a"]


def test_a_server_that_hangs_is_unavailable_until_it_wakes(seaweedfs, open_s3, monkeypatch):
    server, _ = seaweedfs
    data = put(open_s3(), "updates/a")
    monkeypatch.setattr(s3, "READ_SILENCE", timedelta(seconds=0.3))
    store = open_s3()
    server.freeze()
    try:
        with pytest.raises(Unavailable, match="cannot be reached"):
            CALLS["read"](store)
    finally:
        server.thaw()
    assert b"".join(store.stream("updates/a", 0, len(data))) == data


def test_an_empty_variable_counts_as_unset(open_s3):
    store = open_s3(AWS_ENDPOINT_URL_S3="", AWS_SESSION_TOKEN="")
    data = put(store, "updates/a")
    assert read(store.source("updates/a", 100), 0, 100) == data


def test_a_private_authority_is_trusted_through_aws_ca_bundle(seaweedfs, open_s3, tmp_path):
    authority = Authority(tmp_path)
    certificate = authority.issue(tmp_path / "s3.pem")
    text = f"""server {{ listen LISTEN ssl; ssl_certificate {certificate}; ssl_certificate_key {certificate};
        location / {{ proxy_pass {seaweedfs[1]["AWS_ENDPOINT_URL"]}; proxy_set_header Host $http_host; }} }}"""
    with Nginx(tmp_path, text) as nginx:
        with pytest.raises(Unavailable):
            put(open_s3(AWS_ENDPOINT_URL=f"https://{nginx.address}"), "updates/a")
        store = open_s3(AWS_ENDPOINT_URL=f"https://{nginx.address}", AWS_CA_BUNDLE=str(authority.path))
        assert put(store, "updates/a") == b"".join(store.stream("updates/a", 0, 100))
    with pytest.raises(Invalid, match="cannot read AWS_CA_BUNDLE"):
        open_s3(AWS_CA_BUNDLE=str(tmp_path / "missing"))


@pytest.mark.parametrize(("status", "seconds"), [(429, 2), pytest.param(503, 20, marks=pytest.mark.long)])
def test_throttling_is_waited_out(seaweedfs, open_s3, tmp_path, status, seconds):
    data, throttle = put(open_s3(), "updates/a"), tmp_path / "throttle"
    text = f"""server {{ listen LISTEN; client_max_body_size 0;
        if (-f {throttle}) {{ return {status} "<Error><Code>SlowDown</Code></Error>"; }}
        location / {{ proxy_pass {seaweedfs[1]["AWS_ENDPOINT_URL"]}; proxy_set_header Host $http_host; }} }}"""
    with Nginx(tmp_path, text) as nginx, ThreadPoolExecutor(8) as pool:
        store = open_s3(AWS_ENDPOINT_URL=nginx.url)
        throttle.touch()
        calls = [
            pool.submit(lambda: b"".join(store.stream("updates/a", 0, 100)) == data),
            pool.submit(lambda: list(store.keys("updates")) == ["updates/a"]),
            pool.submit(put, store, "models/small"),
            pool.submit(put, store, "models/large", LARGE),
            pool.submit(lambda: store.delete(["other/a"]) is None),
        ]
        time.sleep(seconds)
        assert not any(call.done() for call in calls)
        throttle.unlink()
        assert all(call.result() for call in calls)


def test_a_coordinator_without_its_store_is_not_ready_and_says_why(seaweedfs, tmp_path):
    server, variables = seaweedfs
    with Stack(tmp_path, env=variables | {"FEDMILL_STORAGE_URL": "s3://made-later/blobs"}) as stack:
        wait_until(lambda: stack.http.get("/readyz").status_code == 503)
        run = stack.admin.runs.create({"name": "early", "rounds": 1, "sites": ["a"]})
        assert "it waits for the blob store (The S3 store refused a request: " in run.waiting_for
        (line, *_) = [line for line in stack.coordinator.output().splitlines() if "dependency.down" in line]
        assert "made-later" in line

        server.create_bucket("made-later")
        wait_until(lambda: stack.http.get("/readyz").is_success)
        assert run.refresh().waiting_for == "Waiting for its initial model."


@pytest.mark.parametrize(
    ("changes", "cause", "remedy"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch", "Check AWS_ACCESS_KEY_ID"),
        ({"FEDMILL_STORAGE_URL": "s3://no-such-bucket"}, "NoSuchBucket", "Create the bucket"),
    ],
)
def test_the_doctor_names_what_is_wrong_with_a_bucket(seaweedfs, changes, cause, remedy):
    ended = run_fedmill("doctor", env=seaweedfs[1] | changes)
    assert (ended.returncode, cause in ended.stdout, remedy in ended.stdout) == (7, True, True), ended.stdout


def test_small_blobs_are_stored_together(reopen):
    files = {f"updates/{number}": os.urandom(1000 * number + 1) for number in range(20)}
    reopen().put_small(files)
    store = reopen()
    assert {key: b"".join(store.stream(key, 0, len(files[key]))) for key in store.keys("updates")} == files


def test_small_blobs_and_their_folder_are_flushed_whole(tmp_path, monkeypatch):
    store, flushed = open_store(tmp_path.as_uri(), tmp_path), {}
    store.put_small({"updates/earlier": b"."})
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.update({os.fstat(file).st_ino: os.fstat(file).st_size})
    )
    store.put_small({"updates/a": b"1", "updates/b": b"22"})
    paths = [tmp_path / "updates" / name for name in ("a", "b", "")]
    assert list(flushed.items()) == [(path.stat().st_ino, path.stat().st_size) for path in paths]
