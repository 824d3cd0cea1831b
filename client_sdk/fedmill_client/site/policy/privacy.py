"""The policy key ``privacy``: only runs with such a guarantee, and one budget over all of them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fedmill_client.errors import BudgetSpent, Invalid, PolicyError
from fedmill_client.privacy import accounting
from fedmill_client.privacy.budgets import Budget, site_rounds
from fedmill_client.privacy.steps import History
from fedmill_client.site.policy.rule import Rule, Terms
from fedmill_client.site.spent import Spent

SPENT = "the site's budget over all its runs is spent"
_KEYS = ("max_epsilon", "delta", "unit")


def unit_of(spec: Mapping[str, Any]) -> str | None:
    return str(spec["privacy"].get("unit", "site")) if spec.get("privacy") else None


def rounds_of(spec: Mapping[str, Any], count: int) -> History:
    """What that many rounds release under site-level privacy."""
    privacy = spec["privacy"]
    return site_rounds(privacy["noise_multiplier"], privacy["clip_norm"] == "adaptive", count)


class PrivacyRule(Rule):
    """With no value it only sees to it that a site can keep the account of a run whose unit is the record."""

    key = "privacy"
    always = True

    def __init__(self, value: Any, folder: Path) -> None:
        self.unit: str | None = None
        if value is None:
            return
        if not isinstance(value, Mapping) or "max_epsilon" not in value:
            raise Invalid("needs max_epsilon, as in {max_epsilon: 8, delta: 1.0e-5, unit: record}")
        if unknown := [key for key in value if key not in _KEYS]:
            raise Invalid(f"unknown key {unknown[0]!r:.80}; the keys are {', '.join(_KEYS)}")
        self.max_epsilon = _number("max_epsilon", value["max_epsilon"], 0, math.inf)
        self.delta = _number("delta", value.get("delta", 1e-5), 0, 1)
        self.unit = str(value.get("unit", "record")).strip().lower()
        if self.unit not in ("record", "site"):
            raise Invalid(f"unit must be record or site, not {value['unit']!r:.80}")

    def budget(self, spent: History) -> Budget:
        return Budget(self.max_epsilon, self.delta, spent)

    def refusal(self, terms: Terms) -> str | None:
        unit = unit_of(terms.spec)
        if self.unit and unit != self.unit:
            has = f"this run's unit is the {unit}" if unit else "this run has none"
            return f"the site needs differential privacy for each {self.unit}, and {has}"
        if (self.unit or unit == "record") and not find_spec("dp_accounting"):
            return "the site cannot keep its privacy account; install fedmill[privacy] there"
        if self.unit is None:
            return None
        if terms.spec.get("auxiliary"):
            return "the run has auxiliary tensors, which would leave with no noise"
        privacy = terms.spec["privacy"]
        if privacy["delta"] > self.delta:
            return f"the run's delta is {privacy['delta']:g}, and the site allows {self.delta:g}"
        if (most := _most_epsilon(terms.spec)) > self.max_epsilon:
            return f"the run may spend ε = {accounting.rounded_up(most):g}, and the site allows {self.max_epsilon:g}"
        if unit == "site" and terms.task and terms.task.kind == "train":
            spent = Spent(terms.state, terms.site)
            if not (
                spent.id_of(terms.task.id)
                or self.budget(spent.in_all(unit)).affords(rounds_of(terms.spec, 1))
            ):
                return SPENT
        return None

    def describe(self, terms: Terms) -> list[str]:
        sentences = {
            "record": [
                "Each update declares its steps of DP-SGD. Examples, metrics and reports have no noise."
            ],
            "site": ["The coordinator is trusted to add the noise, so updates leave without it."],
        }.get(unit_of(terms.spec) or "", [])
        if self.unit and find_spec("dp_accounting"):
            account = Spent(terms.state, terms.site)
            spent = accounting.rounded_up(self.budget(account.in_all(self.unit)).epsilon())
            sentences.append(f"Over all its runs the site has spent ε = {spent:g} of {self.max_epsilon:g}.")
            if account.of_other_names():
                sentences.append("That includes what was spent under other names in its state directory.")
        return sentences

    def refuse(self, why: str) -> PolicyError:
        error = super().refuse(why)
        return BudgetSpent(error.detail, self.key) if why == SPENT else error


def _most_epsilon(spec: Mapping[str, Any]) -> float:
    privacy = spec["privacy"]
    limit = float(privacy.get("max_epsilon") or math.inf)
    if unit_of(spec) == "record":
        return limit
    return min(limit, accounting.epsilon(rounds_of(spec, spec["rounds"]), privacy["delta"]))


def _number(key: str, value: Any, low: float, high: float) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and low < float(value) < high:
            return float(value)
    bounds = "a positive number" if high == math.inf else f"a number between {low:g} and {high:g}"
    raise Invalid(f"{key} must be {bounds}, not {value!r:.80}")
