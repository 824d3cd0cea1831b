"""Between the passes: the filters and the rule turn a survey into a scale for each row and a recipe."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedmill.aggregation.editions import Edition
from fedmill.aggregation.engine.reporting import to_json
from fedmill.aggregation.method import Method
from fedmill.aggregation.method.privacy import CLIP_STATE
from fedmill.aggregation.method.rules.base import Average, Middle, Recipe, Total
from fedmill.aggregation.records import Floats, Json, Survey, Update
from fedmill_client.errors import Invalid

RECIPES = {recipe.__name__: recipe for recipe in (Average, Total, Middle)}


@dataclass(frozen=True)
class Plan:
    """``state`` is the next round's values."""

    scales: Floats
    recipe: Recipe
    measurements: dict[str, Any]
    state: dict[str, Any]

    def to_bytes(self) -> bytes:
        recipe = [type(self.recipe).__name__, vars(self.recipe)]
        return json.dumps(to_json([self.scales, recipe, self.measurements, self.state])).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Plan":
        scales, (kind, fields), measurements, state = json.loads(data)
        return cls(np.array(scales, np.float64), RECIPES[kind](**fields), measurements, state)


def make_plan(
    method: Method,
    updates: Sequence[Update],
    totals: Floats | None,
    state: Json,
    edition: Edition,
    updates_per_round: int,
) -> Plan:
    """``totals`` is the surveyor's, or None if the method needs none."""
    count = len(updates)
    totals = np.full((2, count), np.nan) if totals is None else totals
    sites, examples = tuple(update.site for update in updates), tuple(update.examples for update in updates)
    survey = Survey(sites, examples, totals[0], totals[1], totals[2:])
    scales = np.ones(count)
    measurements: dict[str, Any] = {}
    next_state: dict[str, Any] = {"steps": state.get("steps", 0) + 1}

    def keep(key: str, figures: Json, values: Json) -> None:
        for name, figure in to_json(figures).items():
            label, repeat = name, 1
            while label in measurements:
                repeat += 1
                label = f"{name}_{repeat}"
            measurements[label] = figure
        if values:
            next_state[key] = to_json(values)

    with np.errstate(all="ignore"):
        for index, step in enumerate(method.filters):
            key = f"filters.{index}.{step.type}"
            scaling = step.apply(survey, state.get(key, {}))
            factors = np.asarray(scaling.scales, np.float64)
            if factors.shape != (count,) or not ((factors >= 0) & (factors <= 1)).all():
                raise Invalid(f"the filter {step.type} must give each of {count} deltas a scale from 0 to 1")
            scales, survey = scales * factors, survey.scaled(factors)
            keep(key, scaling.measurements, scaling.state)
        if privacy := method.site_privacy:
            scaling = privacy.clip(survey, state.get(CLIP_STATE, {}), updates_per_round)
            keep(CLIP_STATE, scaling.measurements, scaling.state)
            return Plan(scales * scaling.scales, Total(), measurements, next_state)
        key = f"aggregator.{method.aggregator.type}"
        zeroed = frozenset(np.flatnonzero(scales == 0).tolist() if edition.drops_zeroed else ())
        rows = method.aggregator.rows_to_judge(count, zeroed)
        if not rows:
            keep(key, {}, state.get(key, {}))
            return Plan(scales, Middle(keep=count), measurements, next_state)
        decision = method.aggregator.decide(
            survey if len(rows) == count else _only(survey, rows), state.get(key, {})
        )
    if fault := _fault(decision.recipe, len(rows)):
        raise Invalid(f"the recipe of the aggregator {method.aggregator.type} {fault}")
    keep(key, decision.measurements, decision.state)
    return Plan(scales, _over_all(decision.recipe, rows, count), measurements, next_state)


def _only(survey: Survey, rows: list[int]) -> Survey:
    return Survey(
        tuple(survey.sites[row] for row in rows),
        tuple(survey.examples[row] for row in rows),
        survey.norms[rows],
        survey.peaks[rows],
        survey.gram[np.ix_(rows, rows)] if survey.gram.size else survey.gram,
    )


def _over_all(recipe: Recipe, rows: list[int], count: int) -> Recipe:
    """A recipe for those rows, as one for all of the round's."""
    if len(rows) == count or isinstance(recipe, Total):
        return recipe
    if isinstance(recipe, Middle):
        return replace(recipe, rows=rows if recipe.rows is None else [rows[place] for place in recipe.rows])
    weights = np.zeros(count)
    weights[rows] = recipe.weights
    return Average(weights)


def _fault(recipe: Recipe, count: int) -> str | None:
    """The kernels do not check bounds, so a plugin's recipe is checked here."""
    if isinstance(recipe, Average):
        weights = np.asarray(recipe.weights, np.float64)
        if weights.shape != (count,) or not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
            return f"needs {count} finite weights, none negative and not all zero"
    elif isinstance(recipe, Middle):
        rows = range(count) if recipe.rows is None else recipe.rows
        if len(set(rows) & set(range(count))) != len(rows):
            return f"needs different rows, from 0 to {count - 1}"
        if recipe.keep not in range(1, len(rows) + 1) or (
            (len(rows) - recipe.keep) % 2 and not recipe.nearest
        ):
            return f"cannot keep the middle {recipe.keep} of {len(rows)} rows"
    elif not isinstance(recipe, Total):
        return "must be an Average, a Total or a Middle"
    return None
