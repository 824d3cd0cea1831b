"""Workers and a Redis that dies, loses wake-ups, or speaks TLS."""

import pytest

from fedmill.broker import Publisher
from fedmill.storage.outages import cause_of
from fedmill_client.errors import Invalid, Unavailable
from tests.support.daemons import Authority
from tests.support.files import values_of, w
from tests.support.processes import wait_until
from tests.support.programs import require
from tests.support.redis import Redis
from tests.support.stacks import Stack
from tests.worker import scripted
from tests.worker.scripted import Script

UNASKED = "a job was done with no wake-up"


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    require("redis-server")
    authority = Authority(directory := tmp_path_factory.mktemp("broker"))
    with Redis(directory, authority.issue(directory / "redis.pem")) as server:
        server.authority = authority.path
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, own_redis):
    directory = tmp_path_factory.mktemp("stack")
    url = f"{own_redis.tls_url}?ssl_ca_certs={own_redis.authority}"
    with Stack(directory, postgres, own_redis, env=scripted.install(directory), broker_url=url) as stack:
        yield stack


def answered(stack, **spec):
    run = stack.new_run(sites=["a"], **spec)
    stack.task(run, "a").submit(w(1, 2), examples=1)
    return run


@pytest.mark.parametrize("is_back_first", [False, True])
@pytest.mark.long
def test_a_worker_that_held_a_job_when_redis_was_killed_is_woken_again(
    stack, own_redis, tmp_path, is_back_first
):
    script, (worker,) = Script(tmp_path, "wait"), stack.workers
    run = answered(stack, aggregator=script.spec)
    wait_until(script.is_waiting, 60)
    own_redis.kill()
    if is_back_first:
        own_redis.start()
    script.let_go()
    assert values_of(run.wait(60)) == [1, 2]
    if not is_back_first:
        own_redis.start()
    wait_until(own_redis.has_waiting_client, what="the worker to come back")
    before = worker.output().count(UNASKED)
    assert [values_of(answered(stack).wait(60)) for _ in range(3)] == [[1, 2]] * 3
    assert worker.output().count(UNASKED) == before


@pytest.mark.long
def test_while_the_broker_is_down_the_run_says_so_and_its_job_is_done_all_the_same(stack, own_redis):
    (worker,) = stack.workers
    answered(stack).wait(60)  # Celery is connected, and its child is up.
    worker.freeze()
    own_redis.kill()
    try:
        run = answered(stack)
        wait_until(lambda: "waits for the broker" in run.refresh().waiting_for)
        assert "Connection refused" in stack.coordinator.output()
        worker.thaw()
        stack.pass_time(run, 5)
        assert values_of(run.wait(60)) == [1, 2]
        worker.wait_until(lambda: UNASKED in worker.output())
    finally:
        worker.thaw()
        own_redis.start()


@pytest.mark.parametrize(
    ("host", "query", "refusal"),
    [
        ("127.0.0.1", "", "certificate verify failed"),
        ("127.0.0.1", "?ssl_cert_reqs=Required", "certificate verify failed"),
        ("localhost", "?ssl_ca_certs={ca}", "mismatch"),
        ("127.0.0.1", "?ssl_ca_certs={ca}", None),
        ("localhost", "?ssl_ca_certs={ca}&ssl_check_hostname=false", None),
        ("127.0.0.1", "?ssl_cert_reqs=none", None),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_NONE", None),
    ],
)
def test_rediss_verifies_certificates_unless_the_url_says_otherwise(own_redis, host, query, refusal):
    publisher = Publisher(own_redis.tls_url.replace("127.0.0.1", host) + query.format(ca=own_redis.authority))
    if refusal:
        with pytest.raises(Unavailable) as failure:
            publisher.ping()
        assert refusal in cause_of(failure.value)
    else:
        publisher.ping()


def test_a_misspelt_demand_for_certificates_does_not_turn_them_off():
    with pytest.raises(Invalid, match="required, optional or none"):
        Publisher("rediss://127.0.0.1?ssl_cert_reqs=requierd")


@pytest.mark.parametrize(
    "rest", ["127.0.0.1/jobs", "127.0.0.1:port/0", "127.0.0.1/0?colour=red", ":hunter2/x@127.0.0.1"]
)
def test_a_malformed_url_is_refused_at_once_without_its_password(rest):
    with pytest.raises(Invalid, match="FEDMILL_BROKER_URL must have the form") as refusal:
        Publisher(f"redis://{rest}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("rest", ["", "/", "//", "/3", ":1/0?connect_timeout=5"])
def test_a_url_needs_no_more_than_its_host(rest):
    Publisher(f"redis://:p%2Fss@127.0.0.1{rest}")
