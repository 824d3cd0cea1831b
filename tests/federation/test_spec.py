import pytest

from fedmill.federation.spec import parse_spec
from fedmill_client.errors import InvalidSpec

BASE = {"name": "sepsis", "rounds": 3, "sites": ["a", "b", "c"]}
DATA = {"type": {"x": "float32"}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"round": 3}, "round: unknown key; did you mean 'rounds'"),
        ({"Deadline": 3}, "did you mean 'deadline'"),
        ({"evaluate": {"crosssite": True}}, "evaluate.crosssite: unknown key; did you mean 'cross_site'"),
        ({"contract": {"update": {"blocket": []}}}, "did you mean 'blocked'"),
        ({"zzz": 1}, "the keys here are .*rounds"),
        ({"rounds": 0}, "rounds: .*greater than or equal to 1"),
        ({"rounds": True}, "rounds: must be a number"),
        ({"rounds": 1.5}, "rounds: .*integer"),
        ({"name": "../etc"}, "name: '../etc' is not a valid name"),
        ({"name": "a\n"}, "name: .*not a valid name"),
        ({"sites": "a, b"}, "sites: must be a list"),
        ({"sites": []}, "sites: must be a list"),
        ({"sites": ["a", "St. Olav"]}, "sites: 'St. Olav' is not a valid name"),
        ({"sites": ["a", "a"]}, "sites: 'a' is listed twice"),
        ({"sites": "*"}, "updates_per_round: .*set sample"),
        ({"updates_per_round": 4}, "updates_per_round: is 4, but only 3 sites"),
        ({"sample": 4}, "sample: is 4, but only 3 sites"),
        ({"sample": 2, "updates_per_round": 3}, "sample invites only 2"),
        ({"min_updates": 4}, "min_updates: is 4, above"),
        ({"min_updates": 2}, "min_updates: .*set deadline or grace"),
        ({"deadline": 0}, "deadline: .*greater than 0"),
        ({"deadline": float("nan")}, "deadline: "),
        ({"best": {"metric": "auc"}}, "best: .*add evaluate"),
        ({"max_staleness": 2}, "max_staleness: .*async"),
        ({"mode": "async", "sample": 2}, "sample: .*async"),
        ({"mode": "async", "aggregator": {"type": "median"}}, "async"),
        ({"mode": "async", "privacy": {"noise_multiplier": 1, "clip_norm": 1, "delta": 1e-5}}, "privacy"),
        ({"aggregator": {"type": "krum", "byzantine": 1}}, "min_updates of at least 5"),
        ({"aggregator": {"type": "medain"}}, "median"),
        ({"compression": "zip"}, "compression: .*'bf16' or 'int8'"),
        ({"config": {"$type": "nonsense"}}, "config"),
        ({"data": DATA | {"uris": {"d": "file:x.npz"}}}, "data: 'd' has a URI but is not in sites"),
        ({"data": DATA | {"uris": {"a": "file:x.npz"}}, "updates_per_round": 2}, "only 1 sites have a URI"),
        ({"data": DATA | {"uris": {"a b": "file:x.npz"}}, "sites": "*"}, "data: 'a b' is not a valid name"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(keys, message):
    with pytest.raises(InvalidSpec, match=message):
        parse_spec(BASE | keys)


def test_a_missing_key_is_named():
    with pytest.raises(InvalidSpec, match="rounds: is required"):
        parse_spec({"name": "x", "sites": ["a"]})


@pytest.mark.parametrize(
    ("keys", "quorum"),
    [
        ({}, (3, 3)),
        ({"sample": 2}, (2, 2)),
        ({"min_updates": 1, "grace": 0}, (3, 1)),
        ({"sites": ["*"], "updates_per_round": 50}, (50, 50)),
        ({"sites": "*", "data": DATA | {"uris": {"a": "file:x", "b": "file:y"}}}, (2, 2)),
    ],
)
def test_the_quorum_has_its_defaults_and_survives_storage(keys, quorum):
    spec = parse_spec(BASE | keys)
    stored = parse_spec(spec.model_dump(mode="json"))
    assert spec.quorum == stored.quorum == quorum


def test_choices_may_be_written_in_any_case():
    spec = parse_spec(BASE | {"mode": "Async", "compression": "BF16", "device": "CUDA"})
    assert (spec.mode, spec.compression, spec.device) == ("async", "bf16", "cuda")
