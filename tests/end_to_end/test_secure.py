"""Secure runs with the SDK's own sites, through real servers."""

import ml_dtypes
import numpy as np
import pytest

from fedmill_client.transport import uploads
from tests.aggregation.rounds import network
from tests.faults.proxy import Proxy
from tests.support.files import problem, values_of, w
from tests.support.phases import PhaseSite
from tests.support.processes import wait_until
from tests.support.stacks import Stack

EXAMPLES = {"a": 3, "b": 500, "c": 41}
SITES = list(EXAMPLES)


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """The sites keep their identities from test to test."""
    return tmp_path_factory.mktemp("states")


def clients_of(stack, states, names=SITES):
    return {name: stack.site(name, state_dir=states / str(stack.coordinator.port) / name) for name in names}


def play(run, clients, train):
    """One round, in which the sites take turns. Returns its record."""
    tasks = [client.next_task(run.name, wait=60) for client in clients.values()]
    receipts = [task.submit(train(task), examples=EXAMPLES[task.site]) for task in tasks]
    assert [receipt.accepted for receipt in receipts] == [True] * len(tasks)
    wait_until(lambda: run.round(tasks[0].round).ended_at)
    return run.round(tasks[0].round)


def model_of(seed):
    random = np.random.default_rng(seed)
    return network(random) | {
        "brain": random.normal(size=9).astype(ml_dtypes.bfloat16),
        "phase": (random.normal(size=4) + 1j * random.normal(size=4)).astype(np.complex64),
        "head.bias": random.normal(size=3).astype(np.float32),
    }


def test_a_secure_run_makes_the_plain_runs_model(stack, states):
    keys = {"sites": SITES, "frozen": ["bn.weight"], "local": ["head.*"], "keep_updates": 1}
    secure, plain = (stack.new_run(model_of(9), secure=is_secure, **keys) for is_secure in (True, False))
    clients = clients_of(stack, states)
    record, _ = (play(run, clients, lambda task: model_of(SITES.index(task.site))) for run in (secure, plain))
    ours, theirs = (run.model().weights() for run in (secure, plain))
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        exact = expected.astype(np.complex128)
        step = 0 if expected.dtype.kind in "iub" else 2 * float(ml_dtypes.finfo(expected.dtype).eps)
        allowed = record.measurements["rounding_bound"] * 2**0.5 + step * np.abs(exact)
        assert (np.abs(ours[name].astype(np.complex128) - exact) <= allowed).all(), name
    assert record.measurements["rounding_bound"] < 1e-6
    assert secure.verify(1, 60).state == "confirmed"


def test_it_goes_with_sampling_evaluation_and_rollback(embedded, states):
    keys = {"sample": 3, "seed": 1, "evaluate": {}, "optimizer": {"type": "sgd", "momentum": 0.5}}
    run = embedded.new_run(sites=[*SITES, "d"], rounds=3, secure=True, **keys)
    clients = clients_of(embedded, states, [*SITES, "d"])

    def next_round():
        invited = run.round(run.refresh().current_round).invited
        tasks = [clients[site].next_task(run.name, wait=60) for site in invited]
        receipts = [task.submit({"w": task.weights()["w"] + 1}, examples=1) for task in tasks]
        assert [receipt.accepted for receipt in receipts] == [True] * 3
        return values_of(run)

    assert [next_round(), next_round()] == [pytest.approx([1, 1]), pytest.approx([2.5, 2.5])]
    scoring = clients["a"].next_task(run.name, wait=60, kinds=("evaluate",))
    assert scoring.report(examples=2, metrics={"accuracy": 0.5}).accepted
    assert run.model(scoring.model).metrics == {"accuracy": 0.5}
    run.pause().rollback("v1").resume()
    assert next_round() == pytest.approx([2.5, 2.5])


def test_it_goes_with_the_privacy_of_records(embedded, states):
    run = embedded.new_run(sites=SITES, secure=True, privacy={"unit": "record", "max_epsilon": 8})
    steps = {"noise_multiplier": 1.1, "sample_rate": 0.01, "steps": 100}
    undeclared = PhaseSite(embedded, run, "a", [1, 1])
    assert "dp_steps" in problem(undeclared.put("offer"), 422, "invalid")
    tasks = [client.next_task(run.name, wait=60) for client in clients_of(embedded, states).values()]
    receipts = [task.submit(w(1, 2), examples=1, dp_steps=steps) for task in tasks]
    assert [receipt.accepted for receipt in receipts] == [True] * 3
    assert values_of(run) == pytest.approx([1, 2])
    assert 0 < run.round(1).measurements["epsilon"] < 8


def test_no_file_log_or_request_holds_an_update_and_an_upload_looks_uniform(tmp_path):
    size, found = 1 << 16, {}
    updates = {site: np.full(size, 0.7 * examples, np.float32) for site, examples in EXAMPLES.items()}
    with Stack(tmp_path, log_level="debug") as stack, Proxy(stack.coordinator.port, record=True) as proxy:
        clients = {site: stack.site(site, url=proxy.url, state_dir=tmp_path / site) for site in SITES}
        for is_secure in (True, False):
            keys = {"sites": SITES, "keep_updates": 1, "secure": is_secure}
            play(
                stack.new_run({"w": np.zeros(size, np.float32)}, **keys),
                clients,
                lambda task: {"w": updates[task.site]},
            )
            files = [path for path in stack.data_dir.rglob("*") if path.is_file()] + [stack.coordinator.log]
            places = b"".join(path.read_bytes() for path in files), b"".join(proxy.sent)
            found[is_secure] = {
                update[:2].tobytes() in place for update in updates.values() for place in places
            }
        keys = stack.sql("SELECT blob FROM updates JOIN offers USING (task_id)")
        stored = [(stack.data_dir / "blobs" / key).read_bytes() for (key,) in keys]
    assert found == {True: {False}, False: {True}}

    assert len(stored) == 3
    assert max(map(len, stored)) < 4 * size + 256
    rings = [np.frombuffer(upload[-4 * size :], "<u4") for upload in stored]
    for values in (*rings, rings[0] + rings[1], sum(rings)):
        counts = np.bincount(values.view(np.uint8), minlength=256)
        # χ² with 255 degrees of freedom passes 450 less than once in 10¹¹ times.
        assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 450
        assert len(np.unique(values)) > 0.99 * size


@pytest.mark.long
def test_a_large_upload_goes_in_parts_and_is_unmasked_in_shards(tmp_path, postgres, redis, monkeypatch):
    size = 3 << 20
    with Stack(tmp_path, postgres, redis, workers=2, shard_bytes=1 << 20) as stack:
        run = stack.new_run({"w": np.zeros(size, np.float32)}, sites=SITES, secure=True, keep_updates=1)
        clients = clients_of(stack, tmp_path / "states")
        monkeypatch.setattr(uploads, "WHOLE_UP_TO_BYTES", 1 << 20)
        monkeypatch.setattr(uploads, "PART_BYTES", 1 << 20)
        ramp = np.linspace(-1, 1, size, dtype=np.float32)
        record = play(run, clients, lambda task: {"w": ramp * (1 + SITES.index(task.site))})
        assert record.shards == 2
        np.testing.assert_allclose(run.model().weights()["w"], ramp * (3 + 1000 + 123) / 544, atol=1e-6)
        assert run.verify(1, 60).state == "confirmed"
