"""The keys that screen an answer's figures and words."""

from pathlib import Path
from typing import Any

from fedmill_client.site.outgoing import Outgoing
from fedmill_client.site.policy.rule import Rule, Terms, flag, listing, names, whole
from fedmill_client.wire import forms
from fedmill_client.wire.patterns import first_of, matches


class _Figures(Rule):
    """Patterns of the metrics, or of the extras, that may leave."""

    def __init__(self, value: Any, folder: Path) -> None:
        self._patterns = names(value)

    def refusal(self, terms: Terms) -> str | None:
        """Every answer would be refused if the run's contract requires what is withheld."""
        contract = terms.spec.get("contract") or {}
        parts = [contract.get("update"), contract.get("report"), terms.task and terms.task.contract]
        required = {
            name
            for part in filter(None, parts)
            for name, term in part.get(self.key, {}).items()
            if term.get("required", True) and not self._allows(name)
        }
        return f"the run's contract requires {first_of(sorted(required))}" if required else None

    def describe(self, terms: Terms) -> list[str]:
        if terms.spec.get("analysis"):
            return []
        if "*" in self._patterns:
            return [f"All {self.key} leave, with their values."]
        if not self._patterns:
            return [f"No {self.key} leave."]
        return [f"Only the {self.key} that match {listing(self._patterns)} leave, with their values."]

    def _allows(self, name: Any) -> bool:
        return matches(name, self._patterns) if isinstance(name, str) else "*" in self._patterns


class Metrics(_Figures):
    key, default = "metrics", ("*",)

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        allowed = {name: value for name, value in outgoing.metrics.items() if self._allows(name)}
        return outgoing.without(
            self.key, [name for name in outgoing.metrics if name not in allowed], metrics=allowed
        )


class Extras(_Figures):
    key, default = "extras", ()

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        pairs = forms.pairs(outgoing.extras)
        allowed = [[name, value] for name, value in pairs if self._allows(name)]
        extras = (
            {**outgoing.extras, "value": allowed} if allowed and forms.is_tagged(outgoing.extras) else None
        )
        withheld = [str(name) for name, _ in pairs if not self._allows(name)]
        return outgoing.without(self.key, withheld, extras=extras or dict(allowed))


class Messages(Rule):
    key, default = "messages", True

    def __init__(self, value: Any, folder: Path) -> None:
        self._allowed = flag(value)

    def describe(self, terms: Terms) -> list[str]:
        if self._allowed:
            return ["Progress and failures leave with their free text."]
        return ["Progress and failures leave without their free text."]

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        if self._allowed:
            return outgoing
        if outgoing.message:
            outgoing = outgoing.without(self.key, ["message"], message=None)
        # A field that the run itself declares is no free text.
        declared = ((terms.task and terms.task.get("data")) or {}).get("type", {})
        if outgoing.field and outgoing.field not in declared:
            outgoing = outgoing.without(self.key, ["field"], field=None)
        return outgoing


class ShareModels(Rule):
    key, default = "share_models", False

    def __init__(self, value: Any, folder: Path) -> None:
        self._allowed = flag(value)

    def describe(self, terms: Terms) -> list[str]:
        if not (terms.spec.get("evaluate") or {}).get("cross_site"):
            return []
        if self._allowed:
            return ["The other sites get this site's own model to score, if its code shares it."]
        return ["The other sites do not get this site's own model."]

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        return (
            outgoing.without(self.key, ["share"], share=False)
            if outgoing.share and not self._allowed
            else outgoing
        )


class MinExamples(Rule):
    key = "min_examples"

    def __init__(self, value: Any, folder: Path) -> None:
        self.least = None if value is None else whole(value)

    def describe(self, terms: Terms) -> list[str]:
        floor = f", and none leaves on fewer than {self.least}" if self.least else ""
        return [f"Each answer says on how many examples it rests{floor}."]

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        # A site with no matching rows still answers an analysis, unless the key is set.
        least = self.least or (0 if terms.spec.get("analysis") else 1)
        if outgoing.examples is not None and outgoing.examples < least:
            # The reason goes to the operator, so it does not say how many there are.
            raise self.refuse(f"an answer rests on fewer than {least} example{'s' * (least > 1)}")
        return outgoing
