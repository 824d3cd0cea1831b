import pytest

from fedmill.federation.spec import parse_spec
from fedmill_client.errors import InvalidSpec

BASE = {"name": "sepsis", "rounds": 3, "sites": list("abcdefg"), "secure": True}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"secure": "yes"}, "secure: must be true, false, or a mapping"),
        ({"secure": 3}, "secure: must be true, false, or a mapping"),
        ({"secure": {"min_site": 3}}, "secure.min_site: unknown key; did you mean 'min_sites'"),
        ({"secure": {"min_sites": 1}}, "secure.min_sites: .*greater than or equal to 2"),
        ({"secure": {"colluders": True}}, "secure.colluders: must be a number"),
        ({"secure": {"wait": 0}}, "secure.wait: .*greater than 0"),
        ({"sites": ["a", "b"]}, "min_updates: secure with min_sites=3 needs at least 3; it is 2"),
        ({"sample": 2}, "min_updates: secure with min_sites=3"),
        ({"secure": {"colluders": 3}, "min_updates": 4, "grace": 1}, "colluders=3 needs at least 5; it is 4"),
        ({"sites": "*", "updates_per_round": 301}, "at most 300 updates, not 301; use sample"),
        ({"aggregator": "median"}, "aggregator: median must see single updates"),
        ({"filters": {"type": "zero", "norm": 1}}, "filters.0: zero must see single updates"),
        ({"filters": {"type": "clip", "norm": "adaptive"}}, "filters.0: an adaptive clip"),
        ({"measurements": ["aggregate_norm", "cosine"]}, "measurements.1: cosine measures single updates"),
        ({"measurements": "update_norm"}, "measurements.0: update_norm"),
        ({"compression": "int8"}, "compression: .*secure"),
        ({"mode": "async"}, "mode: .*secure"),
    ],
)
def test_what_cannot_be_done_under_masks_is_refused_with_the_reason(keys, message):
    with pytest.raises(InvalidSpec, match=message):
        parse_spec(BASE | keys)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (True, {"min_sites": 3, "colluders": 0, "wait": 60}),
        ({"colluders": 1, "wait": "2m"}, {"min_sites": 3, "colluders": 1, "wait": 120}),
        (False, None),
    ],
)
def test_the_key_is_stored_with_its_defaults(given, stored):
    document = parse_spec(BASE | {"secure": given}).model_dump(mode="json")
    assert document["secure"] == stored
    assert parse_spec(document).model_dump(mode="json") == document


def test_a_share_of_all_sites_stays_within_what_a_secure_round_can_take():
    spec = parse_spec(BASE | {"sites": "*", "sample": 0.5, "secure": {"min_sites": 4}})
    assert [spec.sample_size(enrolled) for enrolled in (2, 20, 2000)] == [4, 10, 300]
