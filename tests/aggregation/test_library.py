import pytest
from safetensors.numpy import load_file

from fedmill.aggregation import Average, Decision, Filter, Middle, Rule, Scaling, Update, aggregate
from fedmill_client.errors import Invalid, InvalidSpec, NotFinite


def test_rounds_can_overwrite_their_model_and_carry_state(bench):
    model, state = bench.save([0]), None
    updates = [Update("a", bench.save([1]), examples=3, delta=True), Update("b", bench.save([5]), delta=True)]
    for _ in range(2):
        state = aggregate(
            model, updates, model, {"optimizer": {"type": "sgd", "momentum": 0.5}}, state=state
        ).state
    assert load_file(model)["w"] == 2 + 3


def test_a_failed_round_leaves_everything_as_it_was(bench):
    model, update = bench.save([0]), bench.save([float("nan")])
    with pytest.raises(NotFinite, match=update.name):
        aggregate(str(model), [str(update)], str(model))
    assert load_file(model)["w"] == 0
    assert set(bench.directory.iterdir()) == {model, update}


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"agregator": "median"}, "agregator: unknown key; did you mean 'aggregator'"),
        ({"privacy": {"noise_multiplier": 1, "clip_norm": 1, "detla": 0.1}}, "privacy.detla: .*'delta'"),
        ({"aggregator": {"type": "krum", "byzantine": 1}}, "at least 5; it is 1"),
    ],
)
def test_a_wrong_method_names_the_key(bench, method, message):
    with pytest.raises(InvalidSpec, match=message):
        aggregate(bench.save([0]), [bench.save([1])], bench.path(), method)


def test_the_privacy_budget_is_kept(bench):
    model, method = bench.save([0]), {"privacy": {"noise_multiplier": 1, "clip_norm": 1, "max_epsilon": 5}}
    state = aggregate(model, [model], bench.path(), method).state
    with pytest.raises(Invalid, match="round 2 would pass it"):
        aggregate(model, [model], bench.path(), method, state=state)


@pytest.mark.parametrize(
    "recipe",
    [Average([1]), Average([0, 0]), Average([2, -1]), Middle(3), Middle(1), Middle(1, rows=[2]), None],
)
def test_a_rule_with_an_impossible_recipe_is_stopped_before_the_kernels(bench, recipe):
    class Faulty(Rule):
        def decide(self, survey, state):
            return Decision(recipe)

    with pytest.raises(Invalid, match="the recipe of the aggregator"):
        bench.round([0], [[1], [2]], {"aggregator": Faulty()})


def test_a_filter_cannot_enlarge_a_delta(bench):
    class Doubling(Filter):
        def apply(self, survey, state):
            return Scaling(survey.norms * 0 + 2)

    with pytest.raises(Invalid, match="a scale from 0 to 1"):
        bench.round([0], [[1]], {"filters": [Doubling()]})
