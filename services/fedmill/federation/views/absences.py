"""The sites that a round goes without."""

from typing import Annotated

from pydantic import Field

from fedmill.federation.rounds import attendance
from fedmill.federation.views.base import SiteName, View
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run


class Absence(View):
    site: SiteName
    cause: attendance.Cause
    """`revoked`: it has no token that works. `removed`: it was taken out of the run or its project."""
    reason: Annotated[str | None, Field(examples=[None])]
    """The site's own, if it declined."""


class Absences(View):
    count: int
    sites: list[Absence]
    """The first hundred, with those that merely did not join last."""


def show(tx: Transaction, run: Run, round: Round) -> Absences:
    return Absences.model_validate(attendance.of(tx, run, round))
