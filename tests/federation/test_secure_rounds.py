"""The coordinator's half of a secure round, against sites that send one message at a time."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from fedmill_client.errors import Conflict, InvalidSpec
from fedmill_client.wire.secure import crypto
from tests.support.files import file_of, problem, values_of
from tests.support.phases import PHASES, enter, send
from tests.support.processes import wait_until
from tests.support.stacks import Stack

VALUES = {"a": [1, 10], "b": [2, 20], "c": [3, 30], "d": [6, 60]}
THREE = {name: VALUES[name] for name in "abc"}


def secure_run(stack, sites=VALUES, **keys):
    return stack.new_run(sites=list(sites), **{"secure": True} | keys)


def until_phase(run, phase):
    wait_until(lambda: run.round(1).secure["phase"] == phase, what=f"the {phase} phase")


def test_a_round_goes_through_its_phases_and_says_whom_it_waits_for(stack):
    run = secure_run(stack, keep_updates=1)
    sites = enter(stack, run, VALUES, {"d": 3})
    send(sites[:3], "offer")
    assert run.refresh().waiting_for == "Round 1 has 3 of 4 offers; d is training."
    assert sites[0].get("offers").status_code == 204
    send(sites[3:], "offer")
    for phase in ("share", "upload"):
        send(sites[:2], phase)
        shown = run.round(1).secure
        assert (shown["phase"], shown["threshold"], shown["sent"]) == (phase, 3, 2)
        assert shown["awaited"] == ["c", "d"]
        assert f"is in its {phase} phase with 2 of 4 sites; it waits for c and d" in run.refresh().waiting_for
        send(sites[2:], phase)
    send(sites[:3], "confirm")
    problem(sites[3].put("confirm"), 409, "too_late")
    send(sites[1:], "reveal")

    record = stack.ended(run, 1)
    assert values_of(run) == [4, 40]
    assert (record.accepted, record.rejected, record.metrics) == (4, 0, {"loss": 2})
    assert [one.weight for one in run.model().contributors] == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])
    assert [site.fetch("outcome") for site in sites] == [{"accepted": True, "round": 1, "reason": None}] * 4
    assert [task.phase for task in run.tasks(1)] == ["confirm", "reveal", "reveal", "reveal"]
    assert run.verify(1, 60).state == "confirmed"


@pytest.mark.parametrize("missed", PHASES)
def test_a_site_can_drop_out_in_any_phase(embedded, missed):
    run = secure_run(embedded, min_updates=3, grace=60)
    *others, last = enter(embedded, run, VALUES)
    place = PHASES.index(missed)
    send([*others, last], *PHASES[: min(place, 3)])
    send([*others[:2], last], *PHASES[3:place])
    send(others, missed)
    if place < 3:
        assert run.round(1).secure["phase"] == missed
        embedded.pass_time(run, 60)
        until_phase(run, PHASES[place + 1])
        problem(last.put(missed) if missed == "offer" else last.get("offers"), 409, "too_late")
        assert f"without this site in its {missed} phase" in last.fetch("outcome")["reason"]
    send(others, *PHASES[place + 1 :])

    record, counts = embedded.ended(run, 1), place >= 3
    assert values_of(run) == pytest.approx([3, 30] if counts else [2, 20])
    assert (record.accepted, last.fetch("outcome")["accepted"]) == (3 + counts, counts)
    assert run.tasks(1)[3].state == ("answered" if counts else "closed")


def test_a_short_phase_stays_open_until_its_site_returns(embedded):
    run = secure_run(embedded, THREE)
    sites = enter(embedded, run, THREE)
    send(sites, "offer", "share")
    send(sites[:2], "upload")
    embedded.pass_time(run, 60)
    wait_until(lambda: run.round(1).overdue)
    assert "is overdue in its upload phase with 2 of 3 sites; it waits for c" in run.refresh().waiting_for
    send(sites[2:], "upload")
    assert not run.round(1).overdue
    send(sites, "confirm", "reveal")
    assert embedded.ended(run, 1).state == "completed"


def test_a_paused_run_does_not_drop_a_site(embedded):
    run = secure_run(embedded, min_updates=3, grace=60)
    sites = enter(embedded, run, VALUES)
    send(sites, "offer")
    run.pause()
    send(sites[:3], "share")
    embedded.pass_time(run, 600)
    run.resume()
    send(sites[3:], "share")
    assert run.round(1).secure["awaited"] == list("abcd")


def test_closing_by_hand_never_goes_below_the_threshold(embedded):
    run = secure_run(embedded, "abcde")
    sites = enter(embedded, run, VALUES)
    for phase, senders in (("offer", 4), ("share", 3)):
        send(sites[:2], phase)
        with pytest.raises(Conflict, match=f"2 sites in its {phase} phase.*threshold of 3"):
            run.close_round(1)
        send(sites[2:senders], phase)
        run.close_round(1)
    send(sites[:3], "upload")
    send(sites[:2], "confirm")
    with pytest.raises(Conflict, match="confirm phase"):
        run.close_round(1)
    send(sites[2:3], "confirm")
    send(sites[:3], "reveal")
    embedded.ended(run, 1)
    assert values_of(run) == pytest.approx([2, 20])


def test_a_round_that_cannot_be_opened_is_abandoned_and_trained_anew(stack):
    run = secure_run(stack, THREE)
    sites = enter(stack, run, THREE)
    send(sites, "offer", "share", "upload")
    send(sites[:2], "confirm")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(sites[0].fetch, "outcome")
        assert run.abandon_round(1).state == run.abandon_round(1).state == "failed"
        assert waiting.result(20) == {
            "accepted": False,
            "round": 1,
            "reason": "round 1 failed: it was abandoned",
        }
    problem(sites[2].put("confirm", {"signature": "0" * 128}), 409, "too_late")
    kept = "SELECT message, boxes, confirmation, blob FROM offers JOIN updates USING (task_id) JOIN runs"
    assert stack.sql(f"{kept} ON runs.id = offers.run_id AND name = :run", run=run.name) == [(None,) * 4] * 3

    again = enter(stack, run, THREE)
    assert again[0].task["secure_round"] != sites[0].task["secure_round"]
    send(again, *PHASES)
    assert (run.wait(60).completed_rounds, values_of(run)) == (1, pytest.approx([2, 20]))
    with pytest.raises(Conflict, match="round 2 has completed"):
        run.abandon_round(2)


def test_every_message_can_be_repeated_but_not_changed(embedded):
    run = secure_run(embedded, THREE)
    sites = enter(embedded, run, THREE)
    send(sites, *PHASES)
    embedded.ended(run, 1)
    a, b, _ = sites
    assert [a.put(phase).status_code for phase in PHASES] == [204, 204, 200, 204, 204]
    for phase in PHASES:
        problem(a.put(phase, b.message(phase)), 409, "already_answered")


def test_a_site_that_withdraws_or_declines_is_not_waited_for(embedded):
    run = secure_run(embedded, "abcde", min_updates=3, grace=60)
    *others, d, e = enter(embedded, run, VALUES | {"e": [0, 0]})
    send([*others, d, e], "offer")
    send([*others, d], "share")
    assert e.http.post(f"/v1/runs/{run.name}/decline", json={"reason": "no longer"}).is_success
    send(others, "upload")
    assert d.put("withdrawal", {"reason": "the box from a does not open"}).status_code == 204
    assert run.round(1).secure["phase"] == "confirm"
    assert (run.tasks(1)[3].state, run.tasks(1)[3].failure["reason"]) == (
        "failed",
        "the box from a does not open",
    )


def test_a_withdrawn_offer_does_not_fill_the_quorum_and_its_site_gets_no_second_task(embedded):
    run = secure_run(embedded, THREE)
    a, *others = enter(embedded, run, {site: [1, 2] for site in "abc"})
    send([a], "offer")
    a.put("withdrawal", {"reason": "the policy has changed"})
    send(others, "offer")
    assert run.round(1).secure["phase"] == "offer"
    assert a.http.post(f"/v1/runs/{run.name}/tasks?supports=secure").status_code == 204


def test_lowering_the_quorum_of_the_open_round_keeps_its_wait(embedded):
    run = secure_run(embedded)
    *others, d = enter(embedded, run, VALUES)
    send([*others, d], "offer")
    send(others, "share")
    assert embedded.http.patch(
        f"/v1/runs/{run.name}?now=true", json={"min_updates": 3, "grace": 600}
    ).is_success
    assert run.round(1).secure["phase"] == "share"
    embedded.pass_time(run, 60)
    until_phase(run, "upload")


def test_the_offer_of_a_site_that_is_dropped_takes_no_other_sites_place(stack):
    run = secure_run(stack)
    a, b, c, d = enter(stack, run, VALUES)
    send([a, b, d], "offer")
    run.change(sites=list(THREE), now=True)
    assert run.waiting_for == "Round 1 has 2 of 3 offers; c is training."
    run.change(sites=list(VALUES))
    assert d.fetch("outcome")["accepted"] is False
    assert d.http.post(f"/v1/runs/{run.name}/tasks?supports=secure").status_code == 204
    send([c], "offer")
    send([a, b, c], *PHASES[1:])
    assert (stack.ended(run, 1).accepted, values_of(run)) == (3, [2, 20])
    assert [task.phase for task in run.tasks(1) if task.site == "d"] == [None]


def test_a_round_that_has_lost_too_many_says_so_at_once(embedded):
    run = secure_run(embedded, THREE)
    sites = enter(embedded, run, THREE)
    send(sites, "offer")
    send(sites[:2], "share")
    sites[2].put("withdrawal", {"reason": "too few bits"})
    assert run.round(1).overdue
    assert run.refresh().waiting_for == (
        "Round 1 is overdue in its share phase with 2 of 3 sites; c has withdrawn; "
        "it cannot reach its threshold of 3, so abandon it."
    )


def test_nothing_is_taken_in_the_clear(embedded):
    run = secure_run(embedded, THREE)
    old = embedded.raw(embedded.token("a"))
    assert "secure" in problem(old.post(f"/v1/runs/{run.name}/tasks"), 409, "conflict")
    sites, before = enter(embedded, run, THREE), embedded.blobs()
    a = sites[0]
    for sent in ((), ("offer", "share")):
        send(sites, *sent)
        assert "in the clear" in problem(a.put("upload", file_of(), masked=False), 409, "conflict")
        if not sent:
            problem(a.put("upload", file_of()), 409, "conflict")
            problem(old.put(f"{a.route}/update/parts/1", content=file_of()), 409, "conflict")
    assert "sharers" in problem(a.put("upload", file_of()), 422, "invalid")
    assert "share:" in problem(a.put("upload", share=True), 422, "invalid")
    assert "offered 1" in problem(a.put("upload", examples=2), 422, "invalid")
    assert embedded.blobs() <= before


def test_a_plain_run_has_no_phases_and_a_change_keeps_the_floor(embedded):
    task = embedded.task(embedded.new_run(), "a")
    http = embedded.raw(embedded.token("a"))
    problem(http.get(f"/v1/tasks/{task.id}/secure/offers"), 409, "conflict")
    problem(
        http.put(f"/v1/tasks/{task.id}/update?examples=1&masked=true", content=file_of()), 409, "conflict"
    )
    with pytest.raises(InvalidSpec, match="needs at least 3"):
        secure_run(embedded).change(min_updates=2, grace=1)


def test_garbage_is_refused_and_its_sender_named(embedded):
    run = secure_run(embedded, THREE, contract={"update": {"blocked": ["secret"]}})
    a, b, c = sites = enter(embedded, run, THREE)
    send([a], "offer")

    def offer(identity=c.masker.identity, **changes):
        return {"offer": replace(c.masker.offer, **changes).signed(identity).to_json()}

    for body, cause in [
        ({"offer": {}}, "exactly the fields"),
        (offer(site="b"), "offer.site"),
        (offer(crypto.Identity(crypto.new_secret())), "offer.signature"),
        (offer(context="0" * 64), "offer.context"),
        (offer(mask_key="0" * 64), "X25519"),
        (offer(mask_key=c.masker.offer.box_key), "X25519"),
        (offer(box_key=a.masker.offer.mask_key), "'a' has offered the same"),
        (offer(examples=1 << 62), "offer.examples"),
    ]:
        assert cause in problem(c.put("offer", body), 422, "invalid")
    problem(c.put("offer", offer() | {"metrics": {"secret": 1}}), 422, "contract_violation")
    assert "c was refused (contract_violation)" in run.refresh().waiting_for
    problem(a.put("share", {"boxes": {}}), 409, "conflict")
    send([b, c], "offer")

    box = c.message("share")["boxes"]["a"]
    assert "none for b" in problem(c.put("share", {"boxes": {"a": box}}), 422, "invalid")
    problem(c.put("share", {"boxes": {"a": box, "b": box[2:]}}), 422, "invalid")
    send(sites, "share")
    problem(c.put("upload", c.message("upload")[:-1]), 422, "malformed_file")
    send(sites, "upload")
    assert "signature" in problem(c.put("confirm", a.message("confirm")), 422, "invalid")
    assert "c was refused (invalid)" in run.refresh().waiting_for
    send(sites, "confirm")
    both = c.message("reveal") | {"mask_keys": c.message("reveal")["seeds"]}
    assert "must be none for a, b and c" in problem(c.put("reveal", both), 422, "invalid")
    send(sites, "reveal")
    assert embedded.ended(run, 1).state == "completed"


@pytest.mark.parametrize(("kind", "owner"), [("seeds", "b"), ("mask_keys", "d")])
def test_a_wrong_share_fails_the_round_and_names_the_secrets_owner(embedded, kind, owner):
    run = secure_run(embedded, min_updates=3, grace=60)
    *sites, d = enter(embedded, run, VALUES)
    send([*sites, d], "offer", "share")
    send(sites, "upload")
    run.close_round(1)
    send(sites, "confirm")
    sites[0].message("reveal")[kind][owner] = "00" + "12" * 32
    send(sites, "reveal")
    record = embedded.ended(run, 1)
    assert (record.state, run.refresh().state, run.latest) == ("failed", "paused", "v0")
    assert f"of {owner} do not match its offer" in record.reason
    assert "crashed" not in record.reason


def test_an_upload_whose_masks_do_not_cancel_gives_no_model(embedded):
    run = secure_run(embedded, THREE, model={"w": np.zeros(200, np.float32)})
    sites = enter(embedded, run, {name: np.ones(200) for name in THREE})
    send(sites, "offer", "share")
    assert sites[0].put("upload", sites[0].message("upload")[:-800] + bytes(800)).is_success
    send(sites[1:], "upload")
    send(sites, "confirm", "reveal")
    assert "was not masked as the protocol says" in embedded.ended(run, 1).reason


def test_an_upload_in_parts_keeps_its_phase_open_for_as_long_as_it_moves(embedded):
    run = secure_run(embedded, min_updates=3, grace=60, secure={"wait": "1h"})
    *others, d = sites = enter(embedded, run, VALUES)
    send(sites, "offer", "share")
    send(others, "upload")
    file = d.message("upload")
    for number, part in enumerate((file[:50], file[50:100], file[100:]), start=1):
        embedded.pass_time(run, 3000)
        assert d.http.put(f"{d.route}/update/parts/{number}", content=part).is_success
        assert 3500 < _seconds_left(run) <= 3600
    terms = {"count": 3, "examples": 1, "masked": True, "sha256": hashlib.sha256(file).hexdigest()}
    assert d.http.post(f"{d.route}/update/parts", params=terms).status_code == 201
    send(others, "confirm", "reveal")
    embedded.ended(run, 1)
    assert values_of(run) == pytest.approx([3, 30])


def test_a_trickle_cannot_hold_the_upload_phase_for_ever(embedded):
    run = secure_run(embedded, min_updates=3, grace=60, secure={"wait": "1h"})
    *others, d = sites = enter(embedded, run, VALUES)
    send(sites, "offer", "share")
    send(others, "upload")
    of_task = "task_id = (SELECT id FROM tasks WHERE uid = :uid)"
    embedded.sql(f"UPDATE offers SET transfer_signs = 1000 WHERE {of_task}", uid=d.task["id"])
    embedded.pass_time(run, 3000)
    assert d.http.put(f"{d.route}/update/parts/1", content=b"more").is_success
    assert _seconds_left(run) <= 600


def _seconds_left(run):
    return (datetime.fromisoformat(run.round(1).secure["waits_until"]) - datetime.now(UTC)).total_seconds()


@pytest.mark.long
def test_the_coordinator_and_the_worker_can_be_killed_in_every_phase(tmp_path, services):
    with Stack(tmp_path, *services, lease_seconds=2) as stack:
        run = secure_run(stack, THREE)
        sites = enter(stack, run, THREE)
        for phase in PHASES:
            send(sites[:2], phase)
            for process in (stack.coordinator, *stack.workers):
                process.kill()
            stack.coordinator.start()
            send(sites, phase)
            for worker in stack.workers:
                worker.start()
        assert (run.wait(90).completed_rounds, values_of(run)) == (1, pytest.approx([2, 20]))
        assert [site.fetch("outcome")["accepted"] for site in sites] == [True] * 3
