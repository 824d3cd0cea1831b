"""The keys that shape a run. Those that shape its numbers come from ``Method``."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from fedmill.aggregation.method import Method
from fedmill.aggregation.method.rules.base import MAX_GRAM_UPDATES
from fedmill.federation.names import NAME_RULE, Name, is_name
from fedmill.federation.spec import schedule as schedules
from fedmill.federation.spec.analysis import AnalysisKey, refuse_training_keys, with_defaults
from fedmill.federation.spec.best import Best
from fedmill.federation.spec.contract import Contract
from fedmill.federation.spec.data import Data
from fedmill.federation.spec.evaluate import Evaluate
from fedmill.federation.spec.fields import STRICT, AnyCase, Config, Grace, Natural, Positive, Sample, Seconds
from fedmill.federation.spec.problems import explain
from fedmill.federation.spec.secure import MAX_UPDATES, SecureKey, method_problems, quorum_problems
from fedmill.federation.spec.sites import Sites
from fedmill_client.errors import InvalidSpec

_NOT_IN_SITES = "data: {!r} has a URI but is not in sites; add it there or remove its URI"


class Quorum(NamedTuple):
    """The spec's two keys, with their defaults filled in."""

    updates_per_round: int
    min_updates: int


class Spec(Method):
    """One run. Training requires `name`, `rounds` and `sites`; an analysis has `analysis` and `data` for `rounds`."""

    model_config = STRICT | {
        "json_schema_extra": {"if": {"required": ["analysis"]}, "else": {"required": ["rounds"]}}
    }

    name: Name
    """The run's name, as in its URLs."""
    project: Name | None = None
    """The project that it belongs to. Default: the token's, or else `default`."""
    analysis: AnalysisKey = None
    """Computes statistics or fits a model from sums over the sites, with no site code: a `type` and its options."""
    rounds: Positive | None = Field(default=None, validate_default=True)
    """How many rounds to complete. An analysis takes those that it needs."""
    sites: Sites
    """Who may take part. "*" is every site of the project, present and future."""
    app: Name | None = None
    """What the sites' agents are to run. Each site says in its own file what the name means."""
    mode: Annotated[Literal["sync", "async"], AnyCase] = "sync"
    """With `async`, tasks outlive rounds and stale updates count for less (FedBuff)."""
    updates_per_round: Positive | None = None
    """A round closes when it holds this many updates. Default: `sample`, else the number of sites."""
    min_updates: Positive | None = None
    """Enough to close a round once its deadline or grace has passed. Default: `updates_per_round`."""
    deadline: Seconds | None = None
    """Seconds from a round's first request for a task."""
    grace: Grace | None = None
    """Seconds from a round's reaching `min_updates`."""
    sample: Sample | None = None
    """Invite this many sites to each round, or below 1 this share, drawn from the seed. Default: all."""
    seed: Natural | None = None
    """Seeds the sampling. Default: drawn when the run is created."""
    max_staleness: Natural | None = None
    """Under `async`, refuse an update that started more than this many versions ago. Default: no limit."""
    config: Config = Field(default={})
    """Handed to the sites as `task.config`."""
    schedule: Annotated[dict[str, schedules.Schedule], Field(max_length=100)] = Field(default={})
    """Numbers that change from round to round, by their paths: `config.NAME` or `optimizer.lr`."""
    local: list[str] = Field(default=[])
    """Patterns of tensors that never leave a site. They are in no model and no upload."""
    compression: Annotated[Literal["bf16", "int8"] | None, AnyCase] = None
    """Has the SDK upload its deltas in this form."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """Where rounds are aggregated. With `cuda`, only workers that have a GPU serve the run."""
    evaluate: Evaluate | None = None
    best: Best | None = None
    keep_updates: Natural = 0
    """Keep the updates of the last N rounds, so that those rounds can be verified."""
    keep_models: Positive | None = None
    """Keep the weights of the newest N versions, and of older ones only while needed. Default: all."""
    data: Data | None = None
    contract: Contract | None = None
    secure: SecureKey = None
    """Secure aggregation: the servers can read only the sum of the updates. `true` takes the defaults."""

    @cached_property
    def members(self) -> frozenset[str] | None:
        """The sites that it names, or None if any of its project may take part."""
        if self.data and self.data.sites is not None:
            return self.data.sites if self.sites == "*" else self.data.sites.intersection(self.sites)
        return None if self.sites == "*" else frozenset(self.sites)

    @property
    def required_features(self) -> frozenset[str]:
        """What a client must know to be given a task, since it would otherwise send what it must not."""
        needs: dict[str, object] = {"dp_steps": self.record_privacy, "secure": self.secure}
        return frozenset(feature for feature, is_needed in needs.items() if is_needed)

    @property
    def planned_rounds(self) -> int:
        """``rounds``, or the one round that an analysis is known to need before it starts."""
        return self.rounds or 1

    @property
    def follows_enrolment(self) -> bool:
        """Whether the sample is a share of however many sites there are when a round opens."""
        return self.members is None and self.sample is not None and self.sample < 1

    def sample_size(self, enrolled: int = 0) -> int | None:
        if self.sample is None:
            return None
        if self.sample >= 1:
            return min(int(self.sample), len(self.members)) if self.members else int(self.sample)
        # As the decimal that the user wrote: in binary, 0.07 × 100 is just over 7.
        size = math.ceil(Fraction(str(self.sample)) * (len(self.members) if self.members else enrolled))
        if self.members:
            return size
        size = min(size, MAX_GRAM_UPDATES) if self.aggregator.needs == "gram" else size
        size = max(min(size, MAX_UPDATES), self.secure.floor) if self.secure else size
        return max(size, self.updates_per_round or 1, self.min_updates or 1, self.aggregator.fewest_updates)

    def quorum_for(self, sample_size: int | None) -> Quorum:
        updates_per_round = self.updates_per_round or sample_size or len(self.members or ())
        return Quorum(updates_per_round, self.min_updates or updates_per_round)

    @property
    def quorum(self) -> Quorum:
        """Where it follows enrolment, the least that it can be."""
        return self.quorum_for(self.sample_size())

    def terms(self, answer: str) -> dict[str, Any] | None:
        """The contract's terms for an ``update`` or a ``report``."""
        return self.contract.model_dump(mode="json")[answer] if self.contract else None

    @property
    def is_async(self) -> bool:
        return self.mode == "async"

    @property
    def surveys(self) -> bool:
        """Masked updates have no norms to survey: the sites clip them."""
        return self.secure is None and super().surveys

    @field_validator("rounds")
    @classmethod
    def _training_has_rounds(cls, rounds: int | None, info: ValidationInfo) -> int | None:
        if rounds is None and "analysis" in info.data and info.data["analysis"] is None:
            raise PydanticKnownError("missing")
        return rounds

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.analysis is not None:
            refuse_training_keys(self)
        if problem := self._quorum_problem() or self._combination_problem():
            raise ValueError(problem)
        return self

    def _quorum_problem(self) -> str | None:
        (most, fewest), sample = self.quorum, self.sample_size()
        if self.data and (odd := [site for site in self.data.sites or () if not is_name(site)]):
            return f"data: {odd[0][:80]!r} is not a valid name; {NAME_RULE}"
        if self.data and self.data.sites and not self.members:
            return _NOT_IN_SITES.format(min(self.data.sites))
        if not most:
            return 'updates_per_round: sites is "*", so say how many updates close a round, or set sample'
        if problem := _above_sites(self, "updates_per_round", most):
            return problem
        if sample and most > sample:
            return f"updates_per_round: is {most}, but sample invites only {sample}; lower it"
        if fewest > most:
            return f"min_updates: is {fewest}, above updates_per_round ({most}); lower it"
        may_grow = self.follows_enrolment and self.min_updates and not self.updates_per_round
        if (fewest < most or may_grow) and self.deadline is None and self.grace is None:
            return (
                f"min_updates: {fewest} is below updates_per_round ({'the sample' if may_grow else most}), so set "
                "deadline or grace to say when a round may close with fewer, or lower updates_per_round"
            )
        return None

    def _combination_problem(self) -> str | None:
        if self.best and not self.evaluate:
            return "best: needs the sites' reports; add evaluate: {every: 1}"
        if self.is_async and self.sample:
            return "sample: under mode async any site may ask for a task at any time; remove one of the two"
        if self.max_staleness is not None and not self.is_async:
            return "max_staleness: applies only under mode async; set that or remove this"
        if self.secure and self.is_async:
            return "mode: the masks of a secure round cancel only among its own sites; remove async or secure"
        if self.secure and self.compression:
            return "compression: a masked update looks random and cannot be compressed; remove it or secure"
        return None


def _above_sites(spec: Spec, key: str, value: float | None) -> str | None:
    if not value or spec.members is None or value <= len(spec.members):
        return None
    pool = "have a URI in data" if spec.data and spec.data.sites is not None else "are listed"
    return f"{key}: is {int(value)}, but only {len(spec.members)} sites {pool}; lower it or add sites"


def _creation_problem(spec: Spec) -> str | None:
    """These keys cannot be changed, so they must not keep a change from dropping a site."""
    if spec.data and (strangers := (spec.data.sites or frozenset[str]()).difference(spec.members or ())):
        return _NOT_IN_SITES.format(min(strangers))
    min_reports = spec.best.min_reports if spec.best else None
    return _above_sites(spec, "sample", spec.sample) or _above_sites(spec, "best.min_reports", min_reports)


def parse_spec(document: Any, *, is_new: bool = True) -> Spec:
    """The spec, or an ``InvalidSpec`` that names the key and the remedy. Slow for a private run."""
    if not isinstance(document, dict):
        raise InvalidSpec("a spec is an object with at least the keys name, rounds and sites")
    try:
        spec = Spec.model_validate(document)
    except ValidationError as error:
        raise InvalidSpec(explain(error.errors(), Spec)) from None
    if is_new and (impossible := _creation_problem(spec)):
        raise InvalidSpec(impossible)
    if spec.secure:
        for problem in (*method_problems(spec), *quorum_problems(spec.secure, *spec.quorum)):
            raise InvalidSpec(problem)
    if spec.analysis is not None:
        spec.analysis = with_defaults(spec.analysis, spec.data)
    server_lr = None if spec.sums_uploads else spec.optimizer.model_dump().get("lr")
    if unschedulable := schedules.problem(spec.schedule, spec.config, server_lr):
        raise InvalidSpec(unschedulable)
    spec.schedule = schedules.settled(spec.schedule, spec.planned_rounds)
    spec.settle_privacy(spec.planned_rounds)
    spec.check(**spec.quorum._asdict(), asynchronous=spec.is_async)
    return spec
