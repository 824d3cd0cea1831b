"""An accountant that shares nothing with ours, Opacus's PRV, and what the tests of privacy have in common."""

import uuid
import warnings

import pytest

STEPS = {"noise_multiplier": 1.1, "sample_rate": 0.02, "steps": 100}
"""These cost an ε from 1 to 1.3, twice as many from 1.3 to 1.7, and thrice more than that."""


def prv(mechanisms, delta=1e-5):
    """Opacus's lower bound, estimate and upper bound."""
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = [(one["noise_multiplier"], one["sample_rate"], one["steps"]) for one in mechanisms]
    errors = {"eps_error": 0.01, "delta_error": delta / 1000}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return accountant._get_dprv(**errors).compute_epsilon(delta, **errors)


def assert_agrees(epsilon, mechanisms, delta=1e-5):
    lower, estimate, _ = prv(mechanisms, delta)
    assert epsilon >= lower
    assert epsilon == pytest.approx(estimate, rel=0.003, abs=0.003)


def times(count, steps=STEPS):
    return steps | {"steps": count * steps["steps"]}


def rounds(multiplier, count):
    return {"noise_multiplier": multiplier, "sample_rate": 1, "steps": count}


def by_record(max_epsilon=8):
    return {"unit": "record", "max_epsilon": max_epsilon}


def new_sites(count):
    """Names with an empty ledger."""
    return [f"site-{index}-{uuid.uuid4().hex[:8]}" for index in range(count)]
