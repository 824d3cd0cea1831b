"""A run's spec as its sites see it. It is the same for every site of a round."""

from typing import Any

from fedmill.federation.lookup import site_spec_of, spec_of
from fedmill.storage.tables import Round, Run

FROZEN = (Round.rounds, Round.config, Round.updates_per_round, Round.min_updates, Round.deadline, Round.grace)
"""The spec's keys that can change, as a round keeps them."""


def of_round(run: Run, round: Any) -> dict[str, Any]:
    """``round`` is a round, or a row with ``as_opened`` and the columns of ``FROZEN``."""
    frozen = {column.key: getattr(round, column.key) for column in FROZEN} | (round.as_opened or {})
    return site_spec_of(run) | frozen | ({"rounds": None} if spec_of(run).rounds is None else {})


def of_run(run: Run) -> dict[str, Any]:
    """As it stands now."""
    spec = spec_of(run)
    return site_spec_of(run) | ({} if spec.follows_enrolment else spec.quorum._asdict())
