"""The keys that say which analyses a site answers, and within which limits."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedmill_client.analyses import Analysis, Limits, load_analysis, type_names
from fedmill_client.analyses.catalog import type_name
from fedmill_client.analyses.options import hint
from fedmill_client.analyses.types import TYPES
from fedmill_client.data.declared import parse_type
from fedmill_client.errors import Invalid
from fedmill_client.site.policy.rule import Rule, Terms, listing, names, whole
from fedmill_client.site.policy.secure import Secure

if TYPE_CHECKING:
    from fedmill_client.site.policy import Policy


class Analyses(Rule):
    key = "analyses"
    default = ()

    def __init__(self, value: Any, folder: Path) -> None:
        self.types = tuple(map(type_name, names(value)))
        for name in self.types:
            # Looking for plugins is slow, and an agent reads its policy every second.
            if name not in TYPES and name not in (known := type_names()):
                raise Invalid(f"this site has no type {name!r:.80}{hint(name, known, 'types')}")

    def refusal(self, terms: Terms) -> str | None:
        if (name := _type(terms)) is None:
            return None
        if name not in self.types:
            return f"the run is an analysis of the type {name!r:.80}, which the site does not list"
        try:
            _load(terms)
        except Invalid as error:
            return f"the site cannot read the analysis: {error.detail}"
        return None

    def describe(self, terms: Terms) -> list[str]:
        if (analysis := _listed(terms)) is None:
            return []
        return [
            f"The analysis {analysis.type} reads {listing(analysis.columns, 30)}. "
            f"In at most {analysis.max_steps} steps the site sends {analysis.describe()}."
        ]


class _Limit(Rule):
    """One of the ``Limits``. It judges only an analysis that the site lists, so no other plugin is loaded."""

    def __init__(self, value: Any, folder: Path) -> None:
        self.value = getattr(Limits, self.key) if value is None else whole(value)

    def refusal(self, terms: Terms) -> str | None:
        if (analysis := _listed(terms)) is None:
            return None
        limits = analysis_limits(terms.policy, bool(terms.spec.get("secure")))
        return limits.objections(analysis, analysis.start().request).get(self.key)


class MinCell(_Limit):
    key = "min_cell"

    def describe(self, terms: Terms) -> list[str]:
        if _listed(terms) is None:
            return []
        least = analysis_limits(terms.policy, bool(terms.spec.get("secure"))).min_cell
        if least > 1:
            return [f"No count from 1 to {least - 1} is among them."]
        waived = ", since the policy waives min_cell in secure runs" if self.value > 1 else ""
        return [f"A count among them may be as low as 1{waived}."]


class MaxSteps(_Limit):
    key = "max_steps"


class MaxGrid(_Limit):
    key = "max_grid"


def analysis_limits(policy: "Policy", secure: bool) -> Limits:
    """The limits of an analysis whose sums leave under masks, or in the clear."""
    values = {kind.key: rule.value for kind in (MinCell, MaxSteps, MaxGrid) if (rule := policy.rule(kind))}
    if secure and (masking := policy.rule(Secure)) and masking.waive_min_cell:
        values.pop("min_cell")
    return Limits(**values)


def _type(terms: Terms) -> str | None:
    """None for a run that is no analysis."""
    written = terms.spec.get("analysis")
    if written is None and (terms.task is None or terms.task.get("kind") != "analyse"):
        return None
    return type_name(str(written.get("type") if isinstance(written, dict) else written))


def _load(terms: Terms) -> Analysis[Any]:
    return load_analysis(terms.spec.get("analysis"), parse_type((terms.spec.get("data") or {}).get("type")))


def _listed(terms: Terms) -> Analysis[Any] | None:
    rule = terms.policy.rule(Analyses)
    return None if rule is None or _type(terms) is None or rule.refusal(terms) else _load(terms)
