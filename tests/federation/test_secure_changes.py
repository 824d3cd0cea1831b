"""All offers of a round must have one context, so nothing that an operator does meanwhile may change it."""

import pytest

from tests.support.phases import PHASES, enter, send

PRIVATE = {"privacy": {"clip_norm": 1, "noise_multiplier": "auto", "max_epsilon": 8}}


@pytest.mark.parametrize("keys", [{}, {"sample": 3, "seed": 1}, PRIVATE], ids=["plain", "sample", "private"])
def test_a_change_between_two_offers_leaves_their_context(embedded, keys):
    run = embedded.new_run(sites=["a", "b", "c"], rounds=3, secure=True, config={"z": 1, "a": 2}, **keys)
    early = enter(embedded, run, {"a": [1, 1], "b": [1, 1]})
    send(early[:1], "offer")
    changes = {"rounds": 2, "config": {"a": 3, "z": 1}, "deadline": 900, "sites": ["a", "b", "c", "d"]}
    embedded.http.patch(f"/v1/runs/{run.name}?now=true", json=changes).raise_for_status()
    sites = [*early, *enter(embedded, run, {"c": [1, 1]})]
    send(sites, *PHASES)
    assert [site.fetch("outcome")["accepted"] for site in sites] == [True] * 3
