"""A coordinator that departs from the protocol gets nothing more from the site, and the operator is told why."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

from fedmill.federation.views import tasks as views
from fedmill_client import PolicyError
from fedmill_client.errors import Invalid
from fedmill_client.site import audit
from fedmill_client.site.outgoing import Outgoing, Update
from fedmill_client.site.secure.steps import Participant
from fedmill_client.wire.secure import crypto
from fedmill_client.wire.secure.messages import CONTEXT_FIELDS, Offer, Offers
from tests.support.mock_coordinator import IDENTITIES, MESSAGES, MODEL, OTHERS, UPDATE
from tests.support.secure_rounds import SPEC, Site


@pytest.fixture
def stops(take_part):
    def stops(round, after, because, **options):
        receipt = take_part(**options)
        assert round.sent == MESSAGES[: MESSAGES.index(after) + 1]
        assert not receipt.accepted
        assert because in receipt.reason
        assert round.received["withdrawal"] == [{"reason": receipt.reason}]

    return stops


@pytest.fixture
def pinned(tmp_path):
    (tmp_path / "roster.txt").write_text(
        "".join(f"{name} {key.public}\n" for name, key in IDENTITIES.items())
    )
    return {"secure": {"roster": str(tmp_path / "roster.txt")}}


def new_identity():
    return crypto.Identity(crypto.new_secret())


def with_offer(offer):
    """The list of offers, with this one in place of its site's."""
    return lambda offers: [*(other for other in offers if other["site"] != offer.site), offer.to_json()]


def only(*sites):
    return lambda by_site: {site: by_site[site] for site in sites}


@pytest.mark.parametrize("gone", [(), ("bodo", "vardo")])
def test_an_honest_coordinator_gets_the_mean_and_one_kind_of_share_for_each_site(
    mock, take_part, pinned, gone
):
    round = mock.serve(gone=gone)
    receipt = take_part(policy=pinned)
    assert (receipt.accepted, receipt.round, round.sent) == (True, 1, MESSAGES)
    np.testing.assert_allclose(round.mean(), (UPDATE["w"] + 4 - len(gone)) / (5 - len(gone)), atol=1e-7)
    shares = round.received["shares"][0]
    assert (list(shares["seeds"]), tuple(shares["mask_keys"])) == (round.uploads, gone)
    assert not any(value.tobytes() in round.received["update"][0] for value in UPDATE["w"])


@pytest.mark.parametrize("field", ["box_key", "mask_key", "seed_hash", "examples", "exponents"])
def test_an_offer_that_was_changed_after_it_was_signed(mock, stops, field):
    round, changes = mock.serve(), {"examples": 10**9, "exponents": {"weights": 20}}
    value = changes.get(field) or crypto.AgreementKey(crypto.new_secret()).public
    round.lies["offers"] = with_offer(replace(round.sites["bodo"].offer, **{field: value}))
    stops(round, "offer", "the signature does not hold on the offer of bodo")


def test_a_swapped_identity_against_a_roster(mock, stops, pinned, state):
    round = mock.serve()
    round.sites["bodo"] = round.site("bodo", new_identity())
    stops(round, "offer", "the key of bodo is not the one in the roster", policy=pinned)
    assert list(audit.read(state))[-1]["declined"]["key"] == "secure"


def test_an_invented_site_against_a_roster(mock, stops, pinned):
    stops(mock.serve(others=[*OTHERS, "atlantis"]), "offer", "atlantis is not in the roster", policy=pinned)


def test_with_no_roster_a_site_warns_once_and_refuses_a_changed_key_until_it_is_told_to_forget(
    mock, stops, take_part, state, caplog
):
    def with_new_key():
        round = mock.serve()
        round.sites["bodo"] = round.site("bodo", new_identity())
        return round

    mock.serve()
    assert take_part().accepted
    stops(with_new_key(), "offer", "the key of bodo is not the one that this site remembers")
    (known,) = state.glob("secure/*/known_sites.txt")
    known.write_text("".join(line for line in known.read_text().splitlines(True) if "bodo" not in line))
    with_new_key()
    assert take_part().accepted
    assert caplog.text.count("invents no sites") == 1


def test_a_remembered_key_under_another_name(mock, stops, take_part):
    mock.serve()
    assert take_part().accepted
    round = mock.serve(others=["bergen", "tromso"])
    round.sites["alias"] = round.site("alias", IDENTITIES["bodo"])
    stops(round, "offer", "the key of alias is not the one")


def test_the_sites_own_offer_left_out(mock, stops):
    round = mock.serve()
    round.lies["offers"] = lambda offers: offers[1:]
    stops(round, "offer", "lacks this site's own")


def test_another_offer_under_the_sites_own_name(mock, stops):
    round = mock.serve()
    round.lies["offers"] = with_offer(round.site("oslo").offer)
    stops(round, "offer", "or holds it changed")


def test_a_name_twice(mock, stops):
    round = mock.serve()
    round.lies["offers"] = lambda offers: [*offers, round.site("bodo", new_identity()).offer.to_json()]
    stops(round, "offer", "names bodo twice")


@pytest.mark.parametrize("field", ["identity", "box_key", "mask_key"])
def test_a_key_twice(mock, stops, field):
    round = mock.serve()
    copy = replace(round.sites["vardo"].offer, **{field: getattr(round.sites["bodo"].offer, field)})
    round.lies["offers"] = with_offer(copy.signed(IDENTITIES["bodo" if field == "identity" else "vardo"]))
    stops(round, "offer", "a key stands twice in the offers of bodo, vardo")


@pytest.mark.parametrize("field", ["box_key", "mask_key"])
def test_a_key_of_low_order(mock, stops, field):
    round = mock.serve()
    weak = replace(round.sites["bodo"].offer, **{field: "00" * 32}).signed(IDENTITIES["bodo"])
    round.lies["offers"] = with_offer(weak)
    assert round.sites["bodo"].offer.has_usable_keys()
    assert not weak.has_usable_keys()
    stops(round, "offer", "in the offer of bodo")


def test_an_offer_that_weighs_less_than_nothing(mock, stops):
    round = mock.serve()
    round.lies["offers"] = with_offer(
        replace(round.sites["bodo"].offer, examples=-3).signed(IDENTITIES["bodo"])
    )
    stops(round, "offer", "the examples in the offer of bodo")


@pytest.mark.parametrize(
    "changes",
    [
        {"secure_round": "0" * 32},
        {"model_sha256": "0" * 64},
        {"spec": SPEC | {"filters": [{"type": "clip", "norm": 1e-30}]}},
        {"spec": SPEC | {"secure": {"min_sites": 2, "colluders": 0, "wait": 60}}},
        {"config": {"lr": 0}},
        {"completed_rounds": 4},
        {"frozen": ["*"]},
        {"data": {"uri": "file:a.csv", "transform": "blank"}},
        {"request": {"step": 2}},
        {"model": "v9"},
        {"analysis_id": "0" * 32},
        {"contract": {"metrics": {}}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_another_site_was_given_something_else(mock, stops, changes):
    round = mock.serve()
    round.sites["bodo"] = round.site("bodo", **changes)
    stops(round, "offer", "than this site's was given to bodo")


@pytest.mark.parametrize(
    "place",
    [
        lambda fields: {"data": {"uri": "file:a.csv", "type": fields}},
        lambda fields: {"config": {"weights": fields}},
        lambda fields: {"request": {"steps": [fields]}},
    ],
    ids=["data", "config", "request"],
)
def test_another_site_was_given_the_same_keys_in_another_order(mock, stops, place):
    """One site's salaries would be added to the others' flags, and could be read off the sum."""
    round = mock.serve(**place({"salary": {"dtype": "float64"}, "flag": {"dtype": "float64"}}))
    round.sites["bodo"] = round.site(
        "bodo", **place({"flag": {"dtype": "float64"}, "salary": {"dtype": "float64"}})
    )
    stops(round, "offer", "than this site's was given to bodo")


def test_the_context_leaves_out_only_what_differs_between_honest_sites():
    own = {"id", "state", "site", "deadline", "last_counted", "last_accepted", "dp_steps_spent", "data"}
    assert views.Task.model_fields.keys() - own == set(CONTEXT_FIELDS)


def test_another_site_has_other_tensors(mock, stops):
    round = mock.serve()
    round.sites["bodo"] = Site(round.task, {"v": MODEL["w"]}, {"v": MODEL["w"]}, name="bodo")
    stops(round, "offer", "than this site's was given to bodo")


def test_sites_may_differ_in_where_their_data_lies(mock, take_part):
    round = mock.serve(data={"uri": "file:oslo.csv", "transform": None})
    round.sites["bodo"] = round.site("bodo", data={"uri": "file:bodo.csv", "transform": None})
    assert take_part().accepted


@pytest.mark.parametrize(
    ("secure", "others", "threshold"),
    [({}, 1, 3), ({"min_sites": 5}, 3, 5), ({"min_sites": 2, "colluders": 2}, 2, 4)],
)
def test_too_few_offers(mock, stops, secure, others, threshold):
    round = mock.serve({"secure": SPEC["secure"] | secure}, OTHERS[:others])
    stops(round, "offer", f"there are {others + 1} offers, and the threshold is {threshold}")


def test_a_delta_beside_which_the_sites_own_would_vanish(mock, stops):
    round = mock.serve()
    round.sites["bodo"] = Site(round.task, MODEL, {"w": MODEL["w"] + 1e30}, name="bodo")
    stops(round, "offer", "under 8 bits")


def test_a_reflected_box(mock, stops):
    round = mock.serve()
    round.lies["boxes"] = lambda boxes: boxes | {"bodo": round.all_boxes["oslo"]["bodo"]}
    stops(round, "boxes", "the box from bodo does not open")


@pytest.mark.parametrize("garbage", ["", "zz", "5a" * crypto.BOX_BYTES])
def test_a_box_of_garbage(mock, stops, garbage):
    round = mock.serve()
    round.lies["boxes"] = lambda boxes: boxes | {"tromso": garbage}
    stops(round, "boxes", "the box from tromso does not open")


def test_a_box_from_a_site_that_saw_other_offers(mock, stops):
    round = mock.serve()
    round.lies["boxes"] = lambda boxes: boxes | {"bodo": round.sites["bodo"].boxes(round.offers[:-1])["oslo"]}
    stops(round, "boxes", "the box from bodo does not open")


@pytest.mark.parametrize("sender", ["oslo", "atlantis"])
def test_a_box_from_no_other_site(mock, stops, sender):
    round = mock.serve()
    round.lies["boxes"] = lambda boxes: boxes | {sender: boxes["bodo"]}
    stops(round, "boxes", f"there is a box from {sender}")


def test_too_few_sharers(mock, stops):
    round = mock.serve()
    round.lies["boxes"] = only("bodo")
    stops(round, "boxes", "2 sites shared, and the threshold is 3")


def test_half_of_the_offers_are_too_few(mock, stops):
    round = mock.serve(others=[*OTHERS, "alta"])
    round.lies["boxes"] = only("bodo", "alta")
    stops(round, "boxes", "3 sites shared, and the threshold is 4")


@pytest.mark.parametrize(
    ("uploads", "because"),
    [
        (OTHERS, "lacks this site"),
        (["bodo", "oslo"], "2 sites uploaded, and the threshold is 3"),
        (["bodo", "bodo", "oslo"], "names bodo twice"),
    ],
)
def test_a_list_of_uploads_that_is_short_or_lacks_the_site(mock, stops, uploads, because):
    round = mock.serve()
    round.lies["uploads"] = lambda _: uploads
    stops(round, "update", because)


def test_an_upload_from_a_site_that_is_not_among_the_sharers(mock, stops):
    round = mock.serve()
    round.lies["boxes"] = only("bergen", "bodo", "tromso")
    stops(round, "update", "holds vardo, which did not share")


def test_a_site_named_as_present_to_some_and_as_gone_to_this_one(mock, stops):
    round = mock.serve()
    round.lies["uploads"] = lambda uploads: [site for site in uploads if site != "vardo"]
    round.lies["confirmations"] = only("bergen", "bodo", "oslo")
    stops(round, "confirmation", "the confirmation of bergen, bodo is not of this site's list")


def test_confirmations_of_the_same_names_among_other_offers(mock, stops):
    round = mock.serve()

    def earlier(confirmations):
        offers = Offers(round.site(name).offer for name in round.uploads)
        return confirmations | {name: offers.confirmation(IDENTITIES[name], round.uploads) for name in OTHERS}

    round.lies["confirmations"] = earlier
    stops(round, "confirmation", "is not of this site's list")


def test_too_few_confirmations(mock, stops):
    round = mock.serve()
    round.lies["confirmations"] = only("bodo", "oslo")
    stops(round, "confirmation", "2 sites confirmed, and the threshold is 3")


def test_a_confirmation_from_outside_the_list(mock, stops):
    round = mock.serve(gone=["vardo"])
    round.lies["confirmations"] = lambda signed: {
        **only("bodo", "oslo")(signed),
        "vardo": round.sites["vardo"].steps.confirmation(round.uploads),
    }
    stops(round, "confirmation", "confirmed by vardo, which is not among them")


@pytest.mark.parametrize(
    ("fetched", "after"),
    [("offers", "offer"), ("boxes", "boxes"), ("uploads", "update"), ("confirmations", "confirmation")],
)
@pytest.mark.parametrize("garbage", [None, [7], {"bodo": 7}])
def test_an_answer_of_the_wrong_shape(mock, stops, fetched, after, garbage):
    round = mock.serve()
    round.lies[fetched] = lambda _: garbage
    stops(round, after, "")


def test_masks_are_bound_to_the_whole_list_of_offers(mock):
    round = mock.serve(others=[*OTHERS, "alta"])
    offers, site = [site.offer for site in round.sites.values()], round.sites["bergen"]

    def mask(listed):
        steps = Participant(site.name, site.identity, site.secrets, site.terms, site.layout, Offers(listed))
        key = crypto.AgreementKey(bytes.fromhex(site.secrets.mask_key))
        return steps.offers.pair_mask(key, "bergen", "bodo")

    assert (
        mask(offers)
        == mask([Offer.parse(offer.to_json()) for offer in reversed(offers)])
        != mask(offers[:-1])
    )


def test_a_round_that_is_handed_out_again_is_neither_trained_nor_entered(mock, take_part, state):
    round = mock.serve()
    with mock.client(state) as client:
        task, twin = client.next_task("study"), client.next_task("study")
        assert task.submit(UPDATE, examples=1).accepted
        assert "enters none twice" in twin.submit(MODEL, examples=1).reason
    mock.repeats_task = True
    with mock.client(state) as client:
        assert client.next_task("study") is None
    assert len(round.received["offer"]) == 1
    assert "abandon the round" in round.received["failure"][0]["reason"]


@pytest.mark.parametrize(
    ("secure", "policy", "because"),
    [
        (None, True, "does not use secure aggregation"),
        ({"min_sites": 2, "colluders": 0}, True, "secure.min_sites 2, and the site needs at least 3"),
        (
            {"min_sites": 9, "colluders": 0},
            {"colluders": 1},
            "secure.colluders 0, and the site needs at least 1",
        ),
    ],
)
def test_secure_turned_off_or_down_against_a_policy(mock, take_part, secure, policy, because):
    round = mock.serve({"secure": secure})
    with pytest.raises(PolicyError, match=because) as refusal:
        take_part(policy={"secure": policy})
    assert (refusal.value.key, round.sent) == ("secure", [])
    assert because in round.received["decline"][0]["reason"]


@pytest.mark.parametrize("changes", [{"secure_round": None}, {"secure_round": "../../x"}])
def test_a_secure_spec_with_no_secure_round_gets_no_plain_upload(mock, take_part, changes):
    round = mock.serve(**changes)
    with pytest.raises(Invalid, match="no secure round"):
        take_part(policy={"secure": True})
    assert round.sent == []


def test_an_analysis_confirms_only_the_sites_of_its_first_round(mock, state):
    def step(**options):
        spec = {"analysis": {"type": "statistics"}}
        round = mock.serve(spec, kind="analyse", model=None, model_sha256=None, **options)
        with mock.client(state) as client:
            update = Update(UPDATE, False, Outgoing("update", examples=1))
            task = client.next_task("study")
            return round, client._outlet._sender_of(task).send(task, update)

    first, receipt = step(gone=["vardo"])
    assert receipt.accepted
    np.testing.assert_array_equal(first.mean(), UPDATE["w"].astype(np.float64) + 3)
    for gone, differing in ([], "vardo"), (["bodo", "vardo"], "bodo"):
        later, receipt = step(gone=gone)
        assert later.sent == ["offer", "boxes", "update"]
        assert f"differ in {differing};" in receipt.reason
    assert step(gone=["vardo"])[1].accepted
    assert step(run_id=2)[1].accepted


def test_the_audit_has_the_digest_of_all_that_left_and_no_secret(mock, take_part, state):
    round = mock.serve(gone=["bodo"])
    assert take_part().accepted
    lines = list(audit.read(state))
    assert [line["kind"].removeprefix("secure_") for line in lines] == MESSAGES
    for line, message in zip(lines, MESSAGES, strict=True):
        (body,) = round.received[message]
        content = body if message == "update" else json.dumps(body).encode()
        assert (line["bytes"], line["sha256"]) == (len(content), hashlib.sha256(content).hexdigest())
    offer, _, upload, _, shares = lines
    assert (offer["examples"], offer["metrics"], offer["exponents"]) == (1, {"loss": 0.5}, {"weights": 3})
    assert (upload["masked"], upload["tensors"], shares["mask_keys"]) == (True, ["w"], ["bodo"])
    assert round.received["shares"][0]["seeds"]["oslo"] not in (state / "audit.jsonl").read_text()
