"""The keys that choose runs: ``projects`` and ``never_send``."""

from pathlib import Path
from typing import Any

from fedmill_client.site.policy.rule import Rule, Terms, listing, names
from fedmill_client.wire.patterns import first_of, matches, unwrapped


class Projects(Rule):
    key = "projects"

    def __init__(self, value: Any, folder: Path) -> None:
        self._projects = None if value is None else names(value)

    def refusal(self, terms: Terms) -> str | None:
        if self._projects is None or terms.project in self._projects:
            return None
        if terms.project is None:
            return "the coordinator does not say which project the run is in; upgrade it"
        return f"the site takes no part in the project {terms.project!r}"


class NeverSend(Rule):
    """The outlet withholds these tensors, with those of ``Client(never_send=…)``, whatever is decided here."""

    key = "never_send"

    def __init__(self, value: Any, folder: Path) -> None:
        self.patterns = () if value is None else names(value)

    def refusal(self, terms: Terms) -> str | None:
        # A wrapper's prefix, on either side, does not make it another tensor.
        bare = [pattern for pattern in map(unwrapped, self.patterns) if pattern.strip("*")]
        needed = [
            name
            for name in (_trained(terms) or [] if self.patterns else [])
            if matches(name, self.patterns) or matches(unwrapped(name), bare)
        ]
        return f"the run needs the tensor {first_of(needed)}; make it local or frozen" if needed else None

    def describe(self, terms: Terms) -> list[str]:
        if terms.spec.get("analysis"):
            return []
        trained = _trained(terms)
        which = "the model's tensors" if trained is None else f"the tensors {listing(trained)}"
        staying = [*terms.spec.get("frozen", ()), *terms.spec.get("local", ()), *self.patterns]
        sentences = [f"Each update holds the trained values of {which}."]
        if auxiliary := terms.spec.get("auxiliary"):
            sentences.append(
                f"Tensors that match {listing(auxiliary)} are auxiliary: they leave as the app computes them, "
                "and no guarantee of privacy covers them."
            )
        return sentences + ([f"Tensors that match {listing(staying)} stay here."] if staying else [])


def _trained(terms: Terms) -> list[str] | None:
    frozen = terms.task.frozen if terms.task else terms.spec.get("frozen", ())
    model = terms.tensors()
    return None if model is None else [name for name in model if not matches(name, frozen)]
