"""Example-weighted means of metrics, kept as running sums.

The sums are exact fractions, so a mean does not depend on the order in which sites answered, cannot
overflow, and equal scores tie exactly. A tally maps a name to ``[sum, examples, sites]``.
"""

from collections.abc import Mapping
from fractions import Fraction

from fedmill.storage.tables import Json

MAX_NAMES = 1000


def add(tally: Json, metrics: Mapping[str, float | None], examples: int, sign: int = 1) -> Json:
    """The tally with one site's metrics added, or with ``sign=-1`` taken out again. Nulls do not count."""
    result = dict(tally)
    for name, value in metrics.items():
        if value is None or (name not in result and (sign < 0 or len(result) >= MAX_NAMES)):
            continue
        total, weight, sites = result.pop(name, (0, 0, 0))
        if sites + sign:
            total = Fraction(total) + sign * examples * Fraction(value)
            result[name] = [str(total), weight + sign * examples, sites + sign]
    return result


def means(tally: Json) -> dict[str, float]:
    return {name: float(Fraction(total) / weight) for name, (total, weight, _) in sorted(tally.items())}


def site_count(tally: Json, name: str) -> int:
    return int(tally[name][2]) if name in tally else 0
