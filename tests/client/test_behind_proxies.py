"""A site behind real nginx and SOCKS servers, and under the variables that name them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from fedmill_client import Client
from fedmill_client.errors import Invalid, NotFinite, TooLarge, Unavailable
from fedmill_client.transport import uploads
from fedmill_client.transport.downloads import Cache
from fedmill_client.transport.proxies import proxy_for
from tests.faults import slow_disk
from tests.faults.proxy import Proxy
from tests.support.daemons import Authority, Nginx, Socks
from tests.support.files import file_of, values_of, w
from tests.support.processes import wait_until
from tests.support.programs import ROOT
from tests.support.stacks import ADMIN_TOKEN, Stack

MIB = 1 << 20


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("proxies")
    env = slow_disk.install(directory, hold=directory / "hold")
    with Stack(directory, env=env, log_level="debug", lease_seconds=1) as stack:
        stack.second = stack.add_coordinator()
        yield stack


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def filled(value, size=5 * MIB):
    return {"w": np.full(size // 4, value, np.float32)}


@pytest.mark.long
def test_under_nginxs_default_limit_parts_shrink_once_and_stay_so(stack, tmp_path):
    run = stack.new_run(filled(0), sites=["a"], rounds=3)
    with Nginx.before(tmp_path, stack.url) as nginx:
        refusals = []
        for task in stack.site("a", url=nginx.url).tasks(run.name):
            assert task.submit(filled(task.round), examples=1).accepted
            refusals.append(len(nginx.answered(413)))
    assert refusals == [3, 3, 3]
    assert (run.model().weights()["w"] == 3).all()


def test_an_initial_model_and_its_side_files_get_under_the_limit_too(stack, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "model.safetensors").write_bytes(file_of(filled(1, 2 * MIB)))
    (folder / "tokenizer.json").write_text(tokenizer := json.dumps(list(range(300_000))))
    with Nginx.before(tmp_path, stack.url) as nginx:
        admin = stack.client(ADMIN_TOKEN, url=nginx.url)
        admin.runs.create({"name": "folder", "rounds": 1, "sites": ["a"]}, folder).model().save(
            f"{tmp_path}/out/"
        )
    assert (tmp_path / "out/tokenizer.json").read_text() == tokenizer
    assert not stack.sql("SELECT 1 FROM parts WHERE target LIKE 'files/%'")


def test_a_limit_that_no_part_fits_under_is_named(stack, tmp_path):
    run = stack.new_run(filled(0, 100_000))
    with Nginx.before(tmp_path, stack.url, "client_max_body_size 1k;") as nginx:
        task = stack.site("a", url=nginx.url).next_task(run.name)
        with pytest.raises(TooLarge, match="a proxy on the way must allow larger bodies"):
            task.submit(filled(1, 100_000), examples=1)


@pytest.mark.parametrize("status", [500, 520, 524])
def test_a_proxys_own_errors_are_ridden_out_on_every_route(stack, status, monkeypatch):
    monkeypatch.setattr(uploads, "WHOLE_UP_TO_BYTES", 0)
    monkeypatch.setattr(Cache, "expect", lambda *_: None)  # As for a model too large to come with its task.
    run = stack.new_run(sites=["a"], evaluate={})
    routes = [
        "POST .*/runs/.*/tasks",
        "/weights",
        "PUT .*/parts/",
        "POST .*/parts",
        "GET .*/parts",
        "/report",
    ]
    with Proxy(stack.coordinator.port) as proxy:
        traps = [proxy.trap("request", route, times=2, status=status) for route in routes]
        for task in stack.site("a", url=proxy.url).tasks(run.name, ("train", "evaluate")):
            (task.submit(w(3, 4), examples=1) if task.kind == "train" else task.report(examples=1))
    assert [trap.sprung for trap in traps] == [2] * len(routes)
    assert values_of(run.wait(60)) == [3, 4]


@pytest.mark.parametrize("value", [7, np.nan])
@pytest.mark.long
def test_a_join_that_outlasts_the_proxy_is_done_once_and_a_retry_gets_its_result(
    stack, tmp_path, value, monkeypatch
):
    """The retries go to two coordinators in turn, and for longer than a lease and than the client's patience."""
    monkeypatch.setattr(uploads, "WHOLE_UP_TO_BYTES", 0)
    run, servers = stack.new_run(sites=["a"]), (stack.coordinator, stack.second)
    text = f"""upstream both {{ server {stack.url[7:]} max_fails=0; server {stack.second.url[7:]} max_fails=0; }}
        server {{ listen LISTEN; proxy_next_upstream off; proxy_read_timeout 1s;
            location / {{ proxy_pass http://both; }} }}"""

    def joins():
        return sum(server.output().count("join.started") for server in servers)

    before = joins()
    (hold := stack.directory / "hold").touch()
    with Nginx(tmp_path, text) as nginx, ThreadPoolExecutor() as pool:
        task = stack.site("a", url=nginx.url, patience=2).next_task(run.name)
        submitted = pool.submit(task.submit, w(value, 1), examples=1)
        try:
            wait_until(lambda: submitted.done() or len(nginx.answered(202)) >= 5)
        finally:
            hold.unlink()
        if np.isnan(value):
            assert isinstance(submitted.exception(), NotFinite)
        else:
            assert submitted.result().accepted
            assert values_of(run.wait(60)) == [7, 1]
        assert nginx.answered(504)
    assert joins() - before == 1


def test_the_nginx_configuration_that_we_ship_carries_a_run(stack, tmp_path):
    authority = Authority(tmp_path)
    certificate = str(authority.issue(tmp_path / "nginx.pem"))
    text = (ROOT / "deploy/nginx.conf").read_text()
    for theirs, ours in {
        "127.0.0.1:8000": stack.url.removeprefix("http://"),
        "listen 443": "listen LISTEN",
        "/etc/ssl/fedmill/fullchain.pem": certificate,
        "/etc/ssl/fedmill/privkey.pem": certificate,
    }.items():
        assert theirs in text
        text = text.replace(theirs, ours)
    with Nginx(tmp_path, text) as nginx:
        options = {"url": f"https://{nginx.address}", "ca": authority.path}
        run = stack.client(ADMIN_TOKEN, **options).runs.create(
            {"name": "shipped", "rounds": 1, "sites": ["a"]}, filled(0)
        )
        events, site = run.start().events(follow=True), stack.site("a", **options)
        next(event for event in events if event.kind == "round.opened")
        assert site.next_task(run.name).submit(filled(2), examples=1).accepted
        assert [event.kind for event in events][-1] == "run.finished"
        assert (run.model().weights()["w"] == 2).all()
        assert not nginx.answered(413)
    assert not [
        path for path in nginx.access_log.parent.rglob("*") if path.parent.name in ("client_body", "proxy")
    ]
    assert "buffered to a temporary file" not in nginx.output()


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("fd00::/8", "https://[fd00::5]:8443", True),
        ("fd00::/8", "https://fl.example.org", False),
        ("[::1], [fd00::5]:8443", "https://[fd00::5]:8443", True),
        ("[::1]", "https://fl.example.org", False),
        ("10.0.0.0/8", "https://10.2.3.4", True),
        ("10.0.0.0/8", "https://110.2.3.4", False),
        ("localhost;<local> *.Example.ORG", "https://fl.example.org", True),
        (".example.org", "https://fl.example.org", True),
        ("example.org", "https://example.org", True),
        ("example.org", "https://badexample.org", False),
        ("example.org:443", "https://fl.example.org", True),
        ("example.org:8443", "https://fl.example.org", False),
        ("https://fl.example.org", "https://fl.example.org", True),
        ("http://fl.example.org", "https://fl.example.org", False),
        ("a, *", "https://fl.example.org", True),
        (",,", "https://fl.example.org", False),
        ("", "https://localhost", True),
    ],
)
def test_no_proxy_is_read_as_people_write_it(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.org:3128")
    monkeypatch.setenv("HTTP_PROXY", "gopher://does-not-apply")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    Client(url, "token").close()
    proxy = proxy_for(httpx.URL(url))
    assert (proxy and str(proxy.url)) == (None if is_direct else "http://proxy.example.org:3128")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_site_works_through_a_socks_proxy(stack, tmp_path, monkeypatch, scheme):
    monkeypatch.setattr("fedmill_client.transport.proxies.LOOPBACK", ())
    monkeypatch.setenv("NO_PROXY", "fd00::/8,[::1]")
    run = stack.new_run(sites=["a"])
    with Socks(tmp_path) as socks:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://site:wrong@127.0.0.1:{socks.port}")
        with pytest.raises(Unavailable, match="the proxy does not connect"):
            stack.site("a", patience=0).whoami()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://site:p%40ss@127.0.0.1:{socks.port}")
        assert stack.task(run, "a").submit(w(5, 6), examples=1).accepted
    assert values_of(run.wait(60)) == [5, 6]


def test_a_proxy_variable_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://site:hunter2@proxy.example.org")
    with pytest.raises(Invalid, match="ALL_PROXY must have the form") as refusal:
        Client("https://fl.example.org", "token")
    assert "hunter2" not in str(refusal.value)
