"""The kinds of job that workers do."""

from typing import Any

from fedmill.federation.jobs.aggregate import Aggregate
from fedmill.federation.jobs.analyse import Analyse
from fedmill.federation.jobs.base import JobKind
from fedmill.federation.jobs.local_model import LocalModel
from fedmill.federation.jobs.verify import Verify

JOB_KINDS: list[JobKind[Any, Any]] = [Aggregate(), Analyse(), LocalModel(), Verify()]


def kind_of(stage: str) -> JobKind[Any, Any]:
    return next(kind for kind in JOB_KINDS if stage in kind.stages)
