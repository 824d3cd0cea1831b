"""The audit against what a proxy saw leave, and the state directory that holds it."""

import base64
import hashlib
import json
import os
import re
import stat
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import numpy as np
import pytest
import safetensors.numpy

from fedmill_client.errors import Conflict, Invalid
from fedmill_client.site import audit
from fedmill_client.site.state import StateDirectory, safe_name
from fedmill_client.transport import uploads
from tests.support.files import w

POLICY = {"never_send": ["embed.*"], "metrics": ["loss"], "extras": ["note"], "messages": False}
SECRET_TEXT, SECRET_NUMBER = "Kari Nordmann", 731946285
SECRET_TENSOR = np.random.default_rng(0).random(8, np.float32)


@pytest.fixture
def recorder(embedded, tmp_path):
    """A proxy that keeps each request whole, with the audit as it stood when the request's first bytes came."""
    requests = []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            lines = list(audit.read(tmp_path))
            body, url = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
            requests.append(
                SimpleNamespace(
                    path=url.path,
                    query=dict(parse_qsl(url.query)),
                    headers={name.lower() for name in self.headers},
                    body=body,
                    whole=f"{self.requestline}\n{self.headers}".encode() + body,
                    audit=lines,
                )
            )
            reply = onward.request(self.command, self.path, content=body, headers=dict(self.headers))
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                if name not in ("content-encoding", "content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply.content)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_PUT = do_POST = relay

    with (
        httpx.Client(base_url=embedded.url, timeout=90, verify=False, trust_env=False) as onward,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        server.shutdown()


def work_carelessly(stack, client, **spec):
    """Uses every way out of a site, and puts a secret into each."""
    model = {"w": np.zeros(3000, np.float32), "embed.weight": SECRET_TENSOR * 0, "head": SECRET_TENSOR * 0}
    run = stack.new_run(model, rounds=2, sites=["a"], local=["head", "embed.*"], evaluate={}, **spec)
    figures = {
        "examples": 25,
        "metrics": {"loss": 0.5, "oldest": SECRET_NUMBER},
        "extras": {"note": {"epochs": 2, "embed.weight": SECRET_TENSOR}, "patient": SECRET_TEXT},
    }
    for task in client.tasks(run.name, ("train", "evaluate")):
        task.progress(0.5, f"at {SECRET_TEXT}")
        if task.kind == "evaluate":
            assert task.report(**figures).accepted
            continue
        task.fail(f"no age for {SECRET_TEXT}", SECRET_TEXT)
        weights = {"w": task.weights()["w"] + 1, "embed.weight": SECRET_TENSOR, "head": SECRET_TENSOR}
        assert task.submit(weights, **figures, share=True, site_state={"seen": SECRET_TEXT}).accepted
    client.next_task(stack.new_run().name, wait=60).decline(f"{SECRET_TEXT} has withdrawn")
    return run


def contents(requests):
    """Each thing that was sent, as its first request and its bytes. An upload's parts are one thing."""
    found = []
    for request in (request for request in requests if request.body):
        if re.search(r"/parts/(?!1$)\d+$", request.path):
            found[-1][1] += request.body
        else:
            found.append([request, request.body])
    return found


def secrets_in(requests):
    traffic = b"".join([*(request.whole for request in requests), *(body for _, body in contents(requests))])
    raw = SECRET_TENSOR.tobytes()
    forms = {"text": SECRET_TEXT.encode(), "number": b"%d" % SECRET_NUMBER, "tensor": raw}
    forms |= {"extra": base64.b64encode(raw), "share": b"share=true"}
    return {name for name, form in forms.items() if form in traffic}


@pytest.mark.parametrize("way", ["whole", "in parts", "compressed"])
def test_every_byte_that_left_is_in_the_audit_and_nothing_withheld_left(
    embedded, recorder, tmp_path, monkeypatch, way
):
    if way == "in parts":
        monkeypatch.setattr(uploads, "WHOLE_UP_TO_BYTES", 1000)
        monkeypatch.setattr(uploads, "PART_BYTES", 5000)
    client = embedded.site("a", url=recorder.url, policy=POLICY, state_dir=tmp_path)
    run = work_carelessly(embedded, client, **({"compression": "int8"} if way == "compressed" else {}))

    lines, sent = list(audit.read(tmp_path)), contents(recorder.requests)
    assert any("/parts/3" in request.path for request in recorder.requests) == (way == "in parts")
    assert sum(line["bytes"] for line in lines) == sum(len(request.body) for request in recorder.requests)
    for line, (request, body) in zip(lines, sent, strict=True):
        assert (line["bytes"], line["sha256"]) == (len(body), hashlib.sha256(body).hexdigest())
        assert request.audit[-1] == line
        if line["kind"] == "update":
            header = json.loads(body[8 : 8 + int.from_bytes(body[:8], "little")])
            figures = {name: json.loads(text) for name, text in header["__metadata__"].items()}
            assert figures == {"metrics": line["metrics"], "extras": {"note": {"epochs": 2}}}
            assert set(line["tensors"]) == safetensors.numpy.load(body).keys()
            assert [one.sha256 for one in run.model(f"v{line['round']}").contributors] == [line["sha256"]]

    # Nothing rides in the requests' addresses or headers but what the protocol needs.
    assert {name for request in recorder.requests for name in request.query} <= {
        *("wait", "kinds", "follow", "supports", "examples", "delta", "share", "sha256", "count", "limit"),
        *("inline", "has"),
    }
    assert {name for request in recorder.requests for name in request.headers} <= {
        *("host", "accept", "accept-encoding", "connection", "user-agent", "authorization"),
        *("content-length", "content-type", "range", "fedmill-run-id"),
    }
    assert secrets_in(recorder.requests) == set()
    assert not re.search(f"{SECRET_TEXT}|{SECRET_NUMBER}", (tmp_path / "audit.jsonl").read_text())

    kinds = Counter(line["kind"] for line in lines)
    assert (kinds["update"], kinds["failure"], kinds["decline"]) == (2, 2, 1)
    assert kinds["progress"] == kinds["update"] + kinds["report"] > 2
    update = next(line for line in lines if line["kind"] == "update")
    assert (update["run"], update["round"], update["examples"], update["extras"]) == (
        run.name,
        1,
        25,
        ["note"],
    )
    assert update["withheld"] == {
        "never_send": ["embed.weight"],
        "metrics": ["oldest"],
        "extras": ["patient"],
        "share_models": ["share"],
    }


@pytest.mark.long
def test_a_secure_rounds_messages_are_in_the_audit_and_its_state_is_kept(embedded, recorder, tmp_path):
    run = embedded.new_run({"w": np.zeros(8, np.float32)}, rounds=2, sites=list("abc"), secure=True)
    watched = embedded.site("a", url=recorder.url, policy=POLICY, state_dir=tmp_path)
    figures = {"metrics": {"loss": 0.5, "oldest": SECRET_NUMBER}, "extras": {"patient": SECRET_TEXT}}

    def serve(client):
        states = []
        for task in client.tasks(run.name):
            states.append(task.site_state)
            task.submit({"w": SECRET_TENSOR}, examples=5, **figures, site_state={"round": task.round})
        client.close()
        return states

    with ThreadPoolExecutor(3) as pool:
        states = list(pool.map(serve, [watched, embedded.site("b"), embedded.site("c")]))
    assert states == [[None, {"round": 1}]] * 3
    lines, sent = list(audit.read(tmp_path)), contents(recorder.requests)
    assert {line["sha256"] for line in lines} == {hashlib.sha256(body).hexdigest() for _, body in sent}
    assert {"update", "secure_offer", "secure_boxes", "secure_shares"} <= {line["kind"] for line in lines}
    assert secrets_in(recorder.requests) == set()


def test_without_a_policy_the_proxy_does_see_the_secrets(embedded, recorder, tmp_path):
    work_carelessly(embedded, embedded.site("a", url=recorder.url, state_dir=tmp_path))
    assert secrets_in(recorder.requests) == {"text", "number", "extra", "share"}
    assert len(list(audit.read(tmp_path))) == len(contents(recorder.requests))


def test_nothing_leaves_while_the_audit_cannot_be_written(embedded, recorder, tmp_path):
    run, broken = embedded.new_run(evaluate={}), tmp_path / "state/audit.jsonl"
    client = embedded.site("a", url=recorder.url, state_dir=broken.parent)
    run.evaluate("v0")
    train, score = (client.next_task(run.name, wait=60, kinds=kind) for kind in ("train", "evaluate"))
    broken.mkdir(parents=True)
    for attempt in (
        lambda: train.submit(w(1, 1), examples=1),
        lambda: score.report(examples=1),
        lambda: train.progress(0.5),
        lambda: train.fail("no"),
        lambda: train.decline("no"),
    ):
        with pytest.raises(Invalid, match=r"cannot use the state directory .*audit\.jsonl"):
            attempt()
    assert contents(recorder.requests) == []
    broken.rmdir()
    assert train.submit(w(1, 1), examples=1).accepted


def test_a_line_is_flushed_to_the_disk_before_its_request(embedded, recorder, tmp_path, monkeypatch):
    task = embedded.site("a", url=recorder.url, state_dir=tmp_path).next_task(
        embedded.new_run().name, wait=60
    )
    flushed, fsync = {}, os.fsync

    def noting(descriptor):
        status = os.fstat(descriptor)
        flushed[status.st_ino] = (status.st_size, len(contents(recorder.requests)))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    task.submit(w(1, 1), examples=1)
    status = (tmp_path / "audit.jsonl").stat()
    assert (flushed[status.st_ino], flushed[tmp_path.stat().st_ino][1]) == ((status.st_size, 0), 0)


def test_an_initial_model_is_audited_too(embedded, tmp_path):
    admin = embedded.client(embedded.admin.tokens.create("audited", "admin").token, state_dir=tmp_path)
    run = admin.runs.create({"name": "audited", "rounds": 1, "sites": ["a"]}, w(1, 2))
    assert [(line["kind"], line["run"], line["tensors"]) for line in audit.read(tmp_path)] == [
        ("initial_model", run.name, ["w"])
    ]


def test_by_default_state_lies_under_the_users_directory_by_coordinator_and_site(
    embedded, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    embedded.play(embedded.new_run(), {"a": [1, 1], "b": [1, 1]})
    assert list(tmp_path.iterdir()) == []

    run = embedded.new_run()
    embedded.site("a", policy={}).next_task(run.name, wait=60).submit(w(1, 1), examples=1)
    embedded.task(run, "b").submit(w(1, 1), examples=1, site_state={"n": 1})
    a, b = (tmp_path / "fedmill" / safe_name(embedded.url) / safe_name(site) for site in "ab")
    assert [{path.name for path in site.iterdir()} - {"locks"} for site in (a, b)] == [
        {"version", "audit.jsonl"},
        {"version", "kept"},
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_a_later_releases_directory_is_left_alone(tmp_path):
    (tmp_path / "version").write_text("2\n")
    with pytest.raises(Invalid, match="has version '2', and this release reads 1"):
        audit.append(StateDirectory(tmp_path), {"kind": "update"})
    assert [path.name for path in tmp_path.iterdir()] == ["version"]


def test_lines_stay_whole_after_a_torn_one_and_among_writers(tmp_path, caplog):
    (tmp_path / "audit.jsonl").write_text('{"version": 1, "ti')
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: audit.append(StateDirectory(tmp_path), {"n": n, "text": "a\nb" * 9000}), range(12)
            )
        )
    assert sorted(line["n"] for line in audit.read(tmp_path)) == list(range(12))
    assert "line 1: this is not a whole entry" in caplog.text


def test_a_write_that_breaks_off_leaves_the_old_file(tmp_path):
    def chunks():
        yield b"new"
        raise OSError("No space left on device")

    state = StateDirectory(tmp_path)
    state.write("keys/one", b"old")
    with pytest.raises(Invalid, match="No space left"):
        state.write("keys/one", chunks())
    assert {path.name: path.read_bytes() for path in state.folder("keys").iterdir()} == {"one": b"old"}


def test_a_lock_has_one_holder(tmp_path):
    state = StateDirectory(tmp_path)
    with state.lock("x"), pytest.raises(Conflict, match="holds 'x'"), state.lock("x", wait=False):
        pass


def test_no_name_from_a_coordinator_leaves_its_folder_or_meets_another():
    names = ["..", "../x", "/x", "x", "X", "x ", "", "ø", "a" * 500, "\0"]
    assert len({safe_name(name).lower() for name in names}) == len(names)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{11,60}", safe_name(name)) for name in names)
