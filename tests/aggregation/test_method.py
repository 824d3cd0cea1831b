import subprocess
import sys

import jsonschema_rs
import pytest
from pydantic import ValidationError

from fedmill.aggregation.method import Method
from fedmill.aggregation.stages import stages
from fedmill_client.errors import InvalidSpec
from tests.aggregation.rounds import RULES

PRIVACY = {"noise_multiplier": 1, "clip_norm": 1}


def test_the_defaults_are_fedavg():
    assert Method().model_dump(mode="json") == {
        "filters": [],
        "aggregator": {"type": "mean", "weighted": True},
        "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0},
        "privacy": None,
        "measurements": [],
        "frozen": [],
        "buffers": ["*running_mean", "*running_var", "*moving_mean*", "*moving_variance*", "*batch_stats*"],
        "auxiliary": [],
    }


@pytest.mark.parametrize("rule", RULES)
def test_a_stored_method_reads_back_equal_and_fits_the_schema(rule):
    method = Method(
        aggregator=RULES[rule],
        filters=[{"type": "zero", "norm": "adaptive"}, {"type": "clip", "norm": 2}],
        optimizer={"type": "yogi", "lr": 0.1},
        privacy=PRIVACY,
        measurements=["cosine"],
    )
    assert Method.model_validate(method.model_dump(mode="json")) == method
    assert jsonschema_rs.is_valid(Method.model_json_schema(), method.model_dump(mode="json"))


def test_the_schema_knows_built_in_options_and_admits_plugins():
    schema = Method.model_json_schema()
    assert not jsonschema_rs.is_valid(schema, {"aggregator": {"type": "krum", "byzantin": 1}})
    assert jsonschema_rs.is_valid(schema, {"aggregator": {"type": "mine", "anything": 1}})


def test_it_is_read_as_people_type_it():
    typed = Method(
        aggregator="Trimmed-Mean",
        filters={"type": " CLIP", "norm": "Adaptive"},
        optimizer={"type": "Adam", "lr": "1e-2"},
        privacy={**PRIVACY, "delta": "1e-5"},
        measurements="Cosine",
        frozen="encoder.*",
        buffers=None,
    )
    assert typed == Method(
        aggregator={"type": "trimmed_mean"},
        filters=[{"type": "clip", "norm": "adaptive"}],
        optimizer={"type": "adam", "lr": 0.01},
        privacy=PRIVACY,
        measurements=["cosine"],
        frozen=["encoder.*"],
        buffers=[],
    )


@pytest.mark.parametrize(
    ("spec", "where", "message"),
    [
        ({"aggregator": "medain"}, "aggregator", "did you mean 'median'"),
        ({"aggregator": {"trim": 0.1}}, "aggregator", "with a 'type'"),
        ({"aggregator": {"type": "krum", "byzantin": 1}}, "aggregator", "did you mean 'byzantine'"),
        ({"aggregator": {"type": "median", "trim": 1}}, "aggregator", "takes none"),
        ({"aggregator": "krum"}, "aggregator.byzantine", "required"),
        (
            {"aggregator": {"type": "bulyan", "byzantine": 0}},
            "aggregator.byzantine",
            "greater than or equal to 1",
        ),
        ({"aggregator": {"type": "trimmed_mean", "trim": 0.5}}, "aggregator.trim", "less than 0.5"),
        ({"optimizer": {"type": "sgd", "lr": True}}, "optimizer.lr", "must be a number"),
        ({"optimizer": {"type": "sgd", "lr": "inf"}}, "optimizer.lr", "finite"),
        ({"filters": [{"type": "clip", "norm": "nan"}]}, "filters.0.norm", "positive number or 'adaptive'"),
        (
            {"filters": [{"type": "clip", "norm": float("inf")}]},
            "filters.0.norm",
            "positive number or 'adaptive'",
        ),
        ({"measurements": ["cosin"]}, "measurements.0", "did you mean 'cosine'"),
        ({"measurements": ["cosine", "Cosine"]}, "measurements", "two measurements are named 'cosine'"),
        ({"measurements": [lambda model: {}]}, "measurements.0", "parameter 'model'"),
        ({"measurements": [lambda weights: {}]}, "measurements.0", "reads nothing"),
        ({"privacy": {**PRIVACY, "noise_multiplier": 0}}, "privacy.noise_multiplier", "greater than"),
    ],
)
def test_a_wrong_value_is_refused_at_its_key(spec, where, message):
    with pytest.raises(ValidationError) as raised:
        Method(**spec)
    (error,) = raised.value.errors()
    assert ".".join(map(str, error["loc"])) == where
    assert message in error["msg"]


@pytest.mark.parametrize(
    ("spec", "round_", "message"),
    [
        ({"aggregator": {"type": "krum", "byzantine": 2}}, {}, "min_updates of at least 7; it is 5"),
        ({"aggregator": {"type": "krum", "byzantine": 1, "keep": 5}}, {}, "at least 6"),
        ({"aggregator": RULES["bulyan"]}, {}, "at least 7"),
        ({"aggregator": "geometric_median"}, {"updates_per_round": 2001}, "at most 2000"),
        ({"aggregator": "median"}, {"asynchronous": True}, "aggregator: mode async"),
        ({"privacy": PRIVACY}, {"asynchronous": True}, "privacy: .*async"),
        ({"privacy": PRIVACY, "aggregator": "sum"}, {}, "only for mean"),
        (
            {"privacy": PRIVACY, "filters": {"type": "zero", "norm": "adaptive"}},
            {},
            "filters.0: .*fixed norm",
        ),
        ({"privacy": {**PRIVACY, "max_epsilon": 4}}, {}, "one round already spends 4.38"),
        ({"aggregator": "median", "measurements": [lambda deltas, weights: {}]}, {}, "requires weights"),
    ],
)
def test_an_impossible_combination_names_the_remedy(spec, round_, message):
    with pytest.raises(InvalidSpec, match=message):
        Method(**spec).check(**{"min_updates": 5, "updates_per_round": 9, "asynchronous": False, **round_})


def test_only_methods_that_need_a_survey_have_one():
    assert stages(Method(aggregator="geometric_median"), 1) == [("whole", 1)]
    assert stages(Method(aggregator="median"), 4) == [("combine", 4), ("assemble", 1)]
    assert stages(Method(privacy=PRIVACY), 4) == [("survey", 4), ("plan", 1), ("combine", 4), ("assemble", 1)]


def test_checking_a_spec_imports_nothing_heavy():
    code = """
import sys
import fedmill.aggregation.stages, fedmill.aggregation.devices
from fedmill.aggregation.method import Method
method = Method(aggregator="geometric_median", optimizer={"type": "adam", "lr": 1}, measurements="cosine")
method.check(min_updates=3, updates_per_round=3, asynchronous=False)
print(method.affordable_rounds(5), *{"torch", "numba", "scipy", "dp_accounting"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "5\n"
