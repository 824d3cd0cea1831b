"""A site's policy: which runs it joins, and what may leave. Each key is a ``Rule``."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from fedmill_client.errors import Invalid, InvalidSpec, PolicyError
from fedmill_client.files.spec_file import read_document
from fedmill_client.site.outgoing import Outgoing
from fedmill_client.site.policy.analyses import Analyses, MaxGrid, MaxSteps, MinCell
from fedmill_client.site.policy.answers import Extras, Messages, Metrics, MinExamples, ShareModels
from fedmill_client.site.policy.privacy import PrivacyRule
from fedmill_client.site.policy.rule import Rule, Terms
from fedmill_client.site.policy.runs import NeverSend, Projects
from fedmill_client.site.policy.secure import Secure

RULES: list[type[Rule]] = [
    Projects,
    Secure,
    PrivacyRule,
    NeverSend,
    Metrics,
    Extras,
    Messages,
    ShareModels,
    MinExamples,
    Analyses,
    MinCell,
    MaxSteps,
    MaxGrid,
]

R = TypeVar("R", bound=Rule)
Source = Mapping[str, Any] | str | os.PathLike[str]


class Policy:
    def __init__(self, rules: Sequence[Rule], document: Mapping[str, Any] | None) -> None:
        self._rules, self.document = rules, document

    @classmethod
    def absent(cls) -> Self:
        """That of a site with no policy. An empty policy differs: it has each key's default."""
        return cls([kind(kind.default, Path.cwd()) for kind in RULES if kind.always], None)

    @classmethod
    def load(cls, source: Source, folder: Path | None = None) -> Self:
        """From its keys, whose paths are relative to ``folder``, or from a YAML or JSON file.

        The file holds the keys, or has them under ``policy``, as an agent's does.
        """
        if not isinstance(source, str | os.PathLike):
            return cls._parse(source, folder or Path.cwd(), "policy")
        file = Path(source).expanduser().absolute()
        try:
            document = read_document(file)
        except InvalidSpec as error:
            raise Invalid(f"policy: {error.detail}") from None
        if isinstance(document, dict) and "policy" in document:
            if stray := [kind.key for kind in RULES if kind.key in document]:
                raise Invalid(f"{file}: {stray[0]} stands beside `policy`; indent it, so that it is under it")
            document = document["policy"]
        return cls._parse(document, file.parent, str(file))

    @classmethod
    def _parse(cls, document: Any, folder: Path, where: str) -> Self:
        if not isinstance(document, Mapping):
            raise Invalid(f"{where}: a policy is keys with their values, such as `min_examples: 20`, or {{}}")
        known = [kind.key for kind in RULES]
        for key, value in document.items():
            if key not in known:
                close = difflib.get_close_matches(str(key).lower(), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
                raise Invalid(f"{where}: unknown key {key!r:.80}; {hint}")
            if value is None:
                # It could mean "none" as well as "the default", and for some keys those are opposites.
                raise Invalid(f"{where}: {key} has no value; give one, such as [] for none, or leave it out")
        rules = []
        for kind in RULES:
            try:
                rules.append(kind(document.get(kind.key, kind.default), folder))
            except Invalid as error:
                raise Invalid(f"{where}: {kind.key}: {error.detail}") from None
        return cls(rules, dict(document))

    @property
    def is_set(self) -> bool:
        return self.document is not None

    @property
    def never_send(self) -> Sequence[str]:
        rule = self.rule(NeverSend)
        return rule.patterns if rule else ()

    def rule(self, kind: type[R]) -> R | None:
        return next((rule for rule in self._rules if isinstance(rule, kind)), None)

    def check(self, terms: Terms) -> None:
        """Raises the first refusal, and asks the later rules nothing."""
        for refusal in self._refusals(terms):
            raise refusal

    def refusals(self, terms: Terms) -> list[PolicyError]:
        return list(self._refusals(terms))

    def describe(self, terms: Terms) -> list[str]:
        return [sentence for rule in self._rules for sentence in rule.describe(terms)]

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        for rule in self._rules:
            outgoing = rule.screen(outgoing, terms)
        return outgoing

    def charge(self, outgoing: Outgoing, terms: Terms) -> None:
        for rule in self._rules:
            rule.charge(outgoing, terms)

    def _refusals(self, terms: Terms) -> Iterator[PolicyError]:
        return (rule.refuse(why) for rule in self._rules if (why := rule.refusal(terms)))
