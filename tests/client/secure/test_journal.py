"""A site that stops anywhere in a round goes on from its journal, and says nothing that contradicts its past."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from fedmill_client.errors import (
    Conflict,
    ContractViolation,
    Invalid,
    NotFinite,
    TensorMismatch,
    Unauthenticated,
)
from fedmill_client.site.secure.deltas import Deltas
from fedmill_client.site.secure.journal import Journal
from fedmill_client.site.secure.keys import Keyring
from fedmill_client.site.secure.masking import masked_chunks
from fedmill_client.site.state import StateDirectory
from fedmill_client.wire.secure.encoding import Encoding
from fedmill_client.wire.secure.masks import Masks
from fedmill_client.wire.secure.messages import Offers
from tests.support.mock_coordinator import MESSAGES, MODEL, UPDATE, Problem
from tests.support.secure_rounds import SPEC, Site

REQUESTS = [
    *(("PUT", message) for message in MESSAGES),
    *(("GET", fetched) for fetched in ("offers", "boxes", "uploads", "confirmations", "outcome")),
]
MEAN = (UPDATE["w"] + 4) / 5


def refuse_once(hooks, request, status=401, code="unauthenticated"):
    def refuse():
        del hooks[request]
        raise Problem(status, code, f"refused as {code}")

    hooks[request] = refuse


@contextmanager
def held_at(round, request):
    """Keeps the request waiting until the block ends. Yields an event that is set when it has come."""
    has_come, may_go = threading.Event(), threading.Event()
    round.before[request] = lambda: (has_come.set(), may_go.wait(60))
    try:
        yield has_come
    finally:
        del round.before[request]
        may_go.set()


@pytest.fixture
def break_off(take_part):
    def break_off(hooks, request):
        refuse_once(hooks, request)
        with pytest.raises(Unauthenticated):
            _ = take_part().accepted

    return break_off


@pytest.fixture
def restart(mock, state):
    def restart():
        with mock.client(state) as client:
            assert client.next_task("study") is None

    return restart


def journal(state):
    return sorted(state.glob("secure/*/rounds/*"))


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("step", REQUESTS, ids="-".join)
def test_a_new_client_finishes_the_round_with_the_same_messages(mock, state, break_off, restart, when, step):
    round = mock.serve()
    break_off(getattr(round, when), step)
    assert journal(state)
    restart()
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)
    for message in MESSAGES:
        assert all(body == round.received[message][0] for body in round.received[message])
    assert not journal(state)


def test_a_restarted_site_confirms_no_second_list(mock, break_off, restart):
    round = mock.serve()
    break_off(round.after, ("PUT", "confirmation"))
    round.lies["uploads"] = lambda uploads: uploads[:-1]
    restart()
    first, second = round.received["confirmation"]
    assert first == second
    assert round.received["shares"][0]["mask_keys"] == {}


def test_a_restarted_site_masks_for_no_other_sharers(mock, break_off, restart):
    round = mock.serve()
    break_off(round.after, ("PUT", "update"))
    round.lies["boxes"] = lambda boxes: {sender: boxes[sender] for sender in ("bergen", "bodo")}
    restart()
    first, second = round.received["update"]
    assert first == second


def test_an_update_that_has_changed_on_the_disk_is_not_masked_anew(mock, state, break_off, restart):
    round = mock.serve()
    break_off(round.after, ("PUT", "update"))
    (update,) = state.glob("secure/*/rounds/*.update")
    update.write_bytes(update.read_bytes()[:-4] + bytes(4))
    restart()
    assert len(round.received["update"]) == 1
    assert "has changed" in round.received["withdrawal"][0]["reason"]


def test_a_site_whose_update_is_gone_withdraws(mock, state, break_off, restart):
    round = mock.serve()
    break_off(round.before, ("GET", "boxes"))
    next(state.glob("secure/*/rounds/*.update")).unlink()
    restart()
    assert round.sent == ["offer", "boxes"]
    assert "missing from this site's journal" in round.received["withdrawal"][0]["reason"]


def test_a_site_that_has_withdrawn_stays_out_after_a_restart(mock, break_off, restart):
    round = mock.serve()
    round.lies["offers"] = lambda offers: offers[:2]
    break_off(round.before, ("PUT", "withdrawal"))
    round.lies.clear()
    restart()
    assert (round.sent, len(round.received["withdrawal"])) == (["offer"], 1)


def test_each_decision_is_on_the_disk_before_what_follows_from_it(mock, state, take_part, monkeypatch):
    synced, seen, fsync = {}, {}, os.fsync

    def sync(descriptor):
        fsync(descriptor)
        synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    def look(message):
        files = [file for file in journal(state) if file.suffix != ".lock"]
        is_durable = all(synced.get(file.stat().st_ino) == file.stat().st_size for file in files)
        seen[message] = is_durable and files[0].parent.stat().st_ino in synced and files[0].read_text()

    monkeypatch.setattr(os, "fsync", sync)
    round = mock.serve()
    round.before |= {("PUT", message): lambda message=message: look(message) for message in MESSAGES}
    assert take_part().accepted
    for message, fact in zip(MESSAGES, ["secrets", "boxes", "held", "uploads", "uploads"], strict=True):
        assert f'"{fact}": ' in seen[message]


def test_a_line_that_a_crash_cut_off_is_no_decision(mock, state, break_off, restart):
    round = mock.serve()
    break_off(round.before, ("GET", "uploads"))
    with journal(state)[-1].open("ab") as log:
        log.write(b'{"uploads": ["ber')
    refuse_once(round.before, ("GET", "confirmations"))
    restart()
    restart()
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)


def test_a_damaged_journal_ends_the_round_for_good(mock, state, break_off, restart):
    round = mock.serve()
    break_off(round.after, ("PUT", "confirmation"))
    log = journal(state)[-1]
    log.write_bytes(log.read_bytes().replace(b'{"uploads"', bytes(10)))
    mock.repeats_task = True
    restart()
    assert (len(round.received["confirmation"]), journal(state)) == (1, [])


def test_an_update_with_no_entry_is_removed_and_the_site_trains_again(mock, state, break_off, take_part):
    round = mock.serve()
    break_off(round.before, ("PUT", "offer"))
    next(state.glob("secure/*/rounds/*.log")).write_bytes(b'{"task"')
    assert take_part().accepted
    assert not journal(state)


def test_submit_returns_after_the_offer_and_a_second_client_keeps_out(mock, state):
    round = mock.serve()
    with mock.client(state) as first:
        task, weights = first.next_task("study"), {"w": UPDATE["w"].copy()}
        with held_at(round, ("GET", "offers")), mock.client(state) as second:
            receipt = task.submit(weights, examples=1)
            weights["w"][:] = 99
            assert (round.sent, repr(receipt)) == (["offer"], "Receipt(pending)")
            mock.repeats_task = True
            assert second.next_task("study") is None
            assert not second._outlet.busy
            assert not second.task(task.id).submit(UPDATE, examples=1).accepted
    assert [len(round.received[message]) for message in MESSAGES] == [1] * 5
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)


def test_leaving_on_an_error_hands_the_round_to_the_next_client(mock, state, restart):
    round, client = mock.serve(), mock.client(state)
    with held_at(round, ("GET", "boxes")) as waiting:
        receipt = client.next_task("study").submit(UPDATE, examples=1)
        assert waiting.wait(60)
        client.__exit__(KeyboardInterrupt)
        with pytest.raises(Conflict, match="was closed"):
            _ = receipt.accepted
    restart()
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)


@pytest.mark.parametrize(("status", "code"), [(409, "too_late"), (404, "not_found")])
@pytest.mark.parametrize(
    "step", [("PUT", "offer"), ("PUT", "update"), ("GET", "confirmations")], ids="-".join
)
def test_a_round_that_goes_on_without_the_site_leaves_no_secret(mock, state, take_part, step, status, code):
    round = mock.serve()
    refuse_once(round.before, step, status, code)
    assert not take_part().accepted
    assert (journal(state), round.received["shares"]) == ([], [])


def test_a_late_confirmation_does_not_keep_back_the_shares(mock, take_part):
    round = mock.serve()
    refuse_once(round.after, ("PUT", "confirmation"), 409, "too_late")
    assert take_part().accepted


def test_a_refused_offer_can_be_mended_and_has_new_secrets(mock, state):
    round = mock.serve()
    refuse_once(round.after, ("PUT", "offer"), 422, "contract_violation")
    with mock.client(state) as client:
        task = client.next_task("study")
        with pytest.raises(ContractViolation):
            task.submit(UPDATE, examples=1)
        assert task.submit(UPDATE, examples=1).accepted
    first, second = (body["offer"] for body in round.received["offer"])
    assert [name for name in first if first[name] != second[name]] == [
        "box_key",
        "mask_key",
        "seed_hash",
        "signature",
    ]


@pytest.mark.parametrize(
    ("weights", "options", "error", "message"),
    [
        ({"w": np.float32([0, 0, np.nan, 0])}, {}, NotFinite, "'w' holds NaN"),
        ({"w": np.zeros(3, np.float32)}, {}, TensorMismatch, "has shape"),
        ({"v": UPDATE["w"]}, {}, TensorMismatch, "'w' is missing"),
        (UPDATE, {"examples": 0}, Invalid, "positive integer"),
        (UPDATE, {"share": True}, Invalid, "drop share=True"),
    ],
)
def test_a_bad_update_is_refused_before_anything_leaves(mock, state, weights, options, error, message):
    round = mock.serve()
    with mock.client(state) as client:
        task = client.next_task("study")
        with pytest.raises(error, match=message):
            task.submit(weights, **{"examples": 1, **options})
        assert (round.sent, journal(state)) == ([], [])
        assert task.submit(UPDATE, examples=1).accepted


def test_nothing_leaves_while_the_audit_cannot_be_written_and_nothing_is_lost(
    mock, state, break_off, restart
):
    round = mock.serve()
    break_off(round.after, ("PUT", "offer"))
    (state / "audit.jsonl").unlink()
    (state / "audit.jsonl").mkdir()
    with pytest.raises(Invalid, match="state directory"):
        restart()
    assert round.sent == ["offer"]
    (state / "audit.jsonl").rmdir()
    restart()
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)


def test_with_no_state_dir_the_journal_lies_in_the_users_and_is_private(mock):
    round = mock.serve()
    refuse_once(round.before, ("GET", "offers"))
    with mock.client(None) as client:
        client.next_task("study").submit(UPDATE, examples=1)
    folder = client._outlet.gate.state("oslo").path
    assert {file.stat().st_mode & 0o777 for file in (*journal(folder), *folder.glob("secure/*/*.key"))} == {
        0o600
    }
    with mock.client(None) as client:
        assert client.next_task("study") is None
    np.testing.assert_allclose(round.mean(), MEAN, atol=1e-7)


def test_a_large_update_is_journalled_and_masked_in_tiles(state):
    model = {"w": np.zeros(6_000_000, np.float32)}
    weights, task = {"w": model["w"] + 1}, {"kind": "train", "spec": SPEC}
    sites = [Site(task, MODEL, UPDATE, name=name) for name in "abc"]
    terms, layout = sites[0].terms, {"w": ("F32", model["w"].shape)}
    encoding = Encoding(terms, layout, Offers(site.offer for site in sites))
    kept = Journal(Keyring(StateDirectory(state), "a"), "0" * 32)
    assert kept.acquire()
    tracemalloc.start()
    try:
        kept.write_update(Deltas(terms, layout, weights, model, False).chunks())
        with kept.masking() as (update, _):
            size = sum(map(len, masked_chunks(update, encoding, "a", 1, "abc", Masks([(bytes(32), 1)]))))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        kept.erase()
    assert peak < model["w"].nbytes / 8 < size / 8


PROGRAM = """
import sys, time, fedmill_client
task = fedmill_client.Client(sys.argv[1], "token", state_dir=sys.argv[2]).next_task("study")
task.submit(task.weights(), examples=1)
print("offered", flush=True)
time.sleep(float(sys.argv[3]))
"""


@pytest.mark.long
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_process_waits_for_the_round_at_its_exit_unless_it_is_interrupted(mock, state, interrupted):
    round, argv = mock.serve(), [sys.executable, "-c", PROGRAM, mock.url, state, "60" if interrupted else "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as site, held_at(round, ("GET", "offers")):
        assert site.stdout.readline() == b"offered\n"
        if interrupted:
            site.send_signal(signal.SIGINT)
            assert site.wait(50) != 0
        else:
            with pytest.raises(subprocess.TimeoutExpired):
                site.wait(1)
    assert round.sent == (["offer"] if interrupted else MESSAGES)
    assert bool(journal(state)) == interrupted
