"""The accountant and the noise, with no server."""

import numpy as np
import pytest
from scipy import stats

from fedmill_client.errors import Invalid
from fedmill_client.privacy import accounting, noise, steps
from fedmill_client.privacy.budgets import Budget, least_noise
from fedmill_client.privacy.steps import Steps
from tests.privacy.reference import STEPS, assert_agrees, prv


@pytest.mark.long
@pytest.mark.parametrize("seed", range(20))
def test_random_histories_agree_with_opacus(seed):
    random = np.random.default_rng(seed)
    history = [
        Steps(random.uniform(0.8, 4), 10 ** random.uniform(-3, -1.2), int(10 ** random.uniform(1, 3.2)))
        for _ in range(random.integers(1, 4))
    ]
    history += [Steps(random.uniform(3, 9), 1, 2)] * (seed % 4 == 0)
    delta = 10 ** -random.uniform(4, 8)
    assert_agrees(accounting.epsilon(steps.merged(history), delta), steps.to_json(history), delta)


@pytest.mark.long
def test_very_many_steps_agree_with_opacus():
    history = (Steps(2, 0.002, 12_345),)
    assert_agrees(accounting.epsilon(history, 1e-5), steps.to_json(history))


@pytest.mark.long
def test_a_schedule_with_more_kinds_than_are_kept_costs_a_little_more_and_never_less():
    schedule = [Steps(2 - index / 100, 0.01, 10) for index in range(48)]
    kept = steps.merged(schedule)
    assert (len(kept), sum(one.steps for one in kept)) == (steps.MAX_KINDS, 480)
    lower, estimate, _ = prv(steps.to_json(schedule))
    assert max(lower, estimate) <= accounting.epsilon(kept, 1e-5) <= estimate * 1.02


@pytest.mark.parametrize(
    ("history", "at_least"),
    [
        (Steps(0.001, 0.5, 10**9), 1e9),
        (Steps(0.06, 0.5, 3), 100),
        (Steps(1, 1e-6, 10**7), 0.01),
        (Steps(3, 0.9, 10**8), 1e6),
    ],
)
def test_an_extreme_declaration_gets_a_finite_bound(history, at_least):
    assert at_least < accounting.epsilon((history,), 1e-5) < np.inf


@pytest.mark.parametrize("near", [0.001, 0.5, 1.23, 1.24, 1.25, 77, 1e7])
@pytest.mark.parametrize(
    ("bound", "least"), [(1.2345, 1.24), (0, 0.001), (999.5, 1000), (1e6, 1e6), (2e6, None)]
)
def test_the_search_finds_the_least_multiplier_from_anywhere(near, bound, least):
    assert accounting.least_multiplier(lambda value: value >= bound, 3, near) == least


def test_the_least_noise_fits_the_tighter_budget_and_a_little_less_does_not():
    tight = Budget(2, 1e-5, (Steps(1.1, 0.02, 100),))
    multiplier = least_noise([Budget(8, 1e-5), tight], 0.02, 500)
    assert tight.affords((Steps(multiplier, 0.02, 500),))
    assert not tight.affords((Steps(multiplier - 0.01, 0.02, 500),))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "a list of 1 to"),
        ("many", "a list of 1 to"),
        ({"noise": 1}, "exactly the keys .* this has noise"),
        (STEPS | {"noise_multiplier": 0}, "noise_multiplier must be a number"),
        (STEPS | {"noise_multiplier": float("nan")}, "noise_multiplier must be a number"),
        (STEPS | {"sample_rate": 64}, "sample_rate must be a number"),
        (STEPS | {"steps": -5}, "steps must be a number"),
        (STEPS | {"steps": True}, "steps must be a number"),
        (STEPS | {"steps": 10**400}, "steps must be a number"),
        (STEPS | {"steps": 1.5}, "whole number"),
    ],
)
def test_a_wrong_declaration_names_its_fault(document, message):
    with pytest.raises(Invalid, match=message):
        steps.declared(document)


def test_numpys_numbers_are_taken_and_like_steps_add_up():
    declared = steps.declared([STEPS, STEPS | {"steps": np.int64(5), "noise_multiplier": np.float64(1.1)}])
    assert declared == (Steps(1.1, 0.02, 105),)


def test_noise_is_normal_in_its_tails_too_and_never_repeats():
    np.random.seed(0)
    drawn = noise.gaussian(1_000_001, 3) / 3
    assert stats.kstest(drawn[:200_000], "norm").pvalue > 1e-9
    assert stats.binomtest(int((np.abs(drawn) > 3.5).sum()), len(drawn), 2 * stats.norm.sf(3.5)).pvalue > 1e-9
    assert len(np.unique(drawn)) == len(drawn) == 1_000_001
    np.random.seed(0)
    assert noise.gaussian(1, 1)[0] not in drawn


def test_a_poisson_sample_takes_each_record_at_its_rate():
    sample = noise.poisson_sample(100_000, 0.1)
    assert stats.binomtest(len(sample), 100_000, 0.1).pvalue > 1e-9
    assert stats.kstest(sample / 100_000, "uniform").pvalue > 1e-9
    assert noise.poisson_sample(7, 1).tolist() == list(range(7))


def test_an_epsilon_is_shown_rounded_up():
    assert [accounting.rounded_up(value) for value in (1.23401, 8.0, 0.0, 7.99999)] == [1.235, 8, 0, 8]
