"""The schema that editors use. To write it anew: ``python -m tests.cli.test_spec_schema``."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fedmill.coordinator.routes.public import spec_schema
from fedmill.federation.spec import parse_spec
from fedmill_client.errors import InvalidSpec
from fedmill_client.files.spec_file import read_value

PUBLISHED = Path(__file__).parents[2] / "docs" / "spec.schema.json"
BASE = {"name": "sepsis", "rounds": 20, "sites": ["a", "b", "c", "d", "e"]}


def complaints(spec):
    return [error.message for error in Draft202012Validator(spec_schema()).iter_errors(spec)]


def test_the_published_schema_is_the_one_that_is_served(embedded):
    published = json.loads(PUBLISHED.read_bytes())

    Draft202012Validator.check_schema(published)
    assert published == embedded.http.get("/spec.schema.json").json(), __doc__


@pytest.mark.parametrize(
    "keys",
    [
        "{sites: '*', sample: 10, min_updates: 8, deadline: 600, grace: 0, seed: 7}",
        "{sites: ['*'], updates_per_round: 2, mode: async, max_staleness: 3, compression: int8}",
        "sites: [101, 102]",
        "config: {lr: 1e-3, layers: [64, 32], note: null}",
        "{aggregator: median, optimizer: {type: adam, lr: 0.01}}",
        "aggregator: {type: krum, byzantine: 1}",
        "filters: [{type: clip, norm: adaptive}, {type: zero, norm: 10}]",
        "filters: {type: clip, norm: 1}",
        "measurements: [update_norm, {type: cosine}]",
        "measurements: cosine",
        "{frozen: 'encoder.*', local: ['head.*'], buffers: null}",
        "privacy: {noise_multiplier: 1, clip_norm: 1, delta: 1e-5, max_epsilon: 8}",
        "{evaluate: {cross_site: true}, best: {metric: auc, mode: max}, keep_updates: 2, keep_models: 3}",
        "data: {uri: 'file:{site}.csv', type: {x: {dtype: float32, shape: [null, 30]}}}",
        "data: {uri: 'file:{site}.csv', type: {age: float32}}",
        "contract: {update: {metrics: {loss: {nullable: true}}, blocked: [patient_id]}}",
        "contract: {report: {metrics: {auc: number}, extras: {curve: array}}}",
    ],
)
def test_what_the_coordinator_accepts_the_schema_accepts(keys):
    spec = BASE | read_value(keys, "keys")

    assert complaints(parse_spec(spec).model_dump(mode="json")) == []
    assert complaints(spec) == []


def test_a_json_spec_may_name_its_schema():
    assert complaints({"$schema": "spec.schema.json", **BASE}) == []


@pytest.mark.parametrize(
    "keys",
    ["dedline: 5", "rounds: 0", "name: two words", "optimizer: {type: adam, rate: 1}", "evaluate: {evry: 1}"],
)
def test_a_mistake_is_one_to_both(keys):
    spec = BASE | read_value(keys, "keys")

    assert complaints(spec)
    with pytest.raises(InvalidSpec):
        parse_spec(spec)


if __name__ == "__main__":
    PUBLISHED.write_text(json.dumps(spec_schema(), indent=2) + "\n")
