"""Charges the DP-SGD steps that a site declares, whatever then becomes of its update."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from fedmill.federation.lookup import spec_of
from fedmill.federation.privacy import accounts
from fedmill.federation.states import TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Run, SiteAccount, Task
from fedmill_client.errors import BudgetSpent, Conflict, Invalid
from fedmill_client.privacy import accounting
from fedmill_client.privacy.steps import History, declared, from_json, merged, to_json
from fedmill_client.wire import strict_json

REMEMBERED = 16
MAX_METADATA_BYTES = 200_000
_MISSING = (
    "dp_steps: this run protects each record, so an update must declare the steps of DP-SGD that made it"
)


@dataclass(frozen=True)
class Declaration:
    """``id`` tells one update from another of the same task. One made ``ahead`` comes before its update leaves,
    and pays for the next file that repeats its steps."""

    steps: History
    id: str
    ahead: bool = False

    def mark(self, task: Task) -> Json:
        steps = hashlib.sha256(repr(self.steps).encode()).hexdigest()[:16]
        return {"task": task.uid, "steps": steps, "id": self.id, "ahead": self.ahead}


class Charge(NamedTuple):
    """An account as a declaration would leave it."""

    steps: History
    inherited: History
    delta: float

    def epsilons(self) -> tuple[float, float]:
        """Its own, and that over the ancestry. Slow the first time, so call it once before taking the lock."""
        total = merged(self.inherited, self.steps)
        return accounting.epsilon(self.steps, self.delta), accounting.epsilon(total, self.delta)


def in_metadata(text: str | None) -> History:
    if text is None:
        raise Invalid(f"{_MISSING}, under that key of the file's metadata")
    if len(text) > MAX_METADATA_BYTES:
        raise Invalid(f"dp_steps: is longer than {MAX_METADATA_BYTES} characters")
    return declared(strict_json.loads(text.encode(), "the metadata's 'dp_steps'"))


def is_declared_ahead(tx: Transaction, run: Run, task: Task) -> bool:
    account = accounts.find(tx, run, task.site)
    return account is not None and any(one["task"] == task.uid and one["ahead"] for one in account.recent)


def is_paid_for(tx: Transaction, run: Run, task: Task) -> bool:
    """Whether steps that were declared ahead still wait for their file."""
    account = accounts.find(tx, run, task.site)
    return account is not None and any(one["task"] == task.uid and _is_unused(one) for one in account.recent)


def require_ahead(tx: Transaction, run: Run, task: Task) -> None:
    """For an update whose file cannot carry the steps."""
    if spec_of(run).record_privacy and not is_declared_ahead(tx, run, task):
        raise Invalid(f"{_MISSING}; POST them to /v1/tasks/{task.uid}/dp_steps first")


def require_budget(tx: Transaction, run: Run, site: str) -> None:
    privacy, account = spec_of(run).record_privacy, accounts.find(tx, run, site)
    if privacy and account and account.epsilon > privacy.max_epsilon:
        raise _spent(account.epsilon, privacy.max_epsilon)


def foresee(tx: Transaction, run: Run, task: Task, declaration: Declaration) -> Charge | None:
    """None if it has been charged already."""
    if (privacy := spec_of(run).record_privacy) is None:
        raise Conflict(f"run {run.name!r} does not have privacy with unit: record, so it takes no dp_steps")
    if task.kind != TaskKind.TRAIN:
        raise Conflict(f"the task's kind is {task.kind}, and only a train task has dp_steps")
    account = accounts.find(tx, run, task.site)
    if account and _paying(account, declaration.mark(task)):
        return None
    steps = merged(accounts.history(run, account), declaration.steps)
    return Charge(steps, from_json(account.inherited if account else None), privacy.delta)


def charge(tx: Transaction, run: Run, task: Task, declaration: Declaration) -> None:
    """What has left the site is charged even past the budget. What has not is refused there, and costs nothing."""
    if (due := foresee(tx, run, task, declaration)) is None:
        account = accounts.open_for(tx, run, task.site)
        paying = _paying(account, declaration.mark(task))
        # Said again, a declaration vouches for another file of the same update, as one with mended metrics is.
        file = None if declaration.ahead else declaration.id
        account.recent = [one | {"file": file} if one is paying else one for one in account.recent]
        return
    privacy, (epsilon, total) = spec_of(run).record_privacy, due.epsilons()
    if privacy and declaration.ahead and epsilon > privacy.max_epsilon:
        raise _spent(epsilon, privacy.max_epsilon)
    account = accounts.open_for(tx, run, task.site)
    account.steps, account.epsilon, account.epsilon_total = to_json(due.steps), epsilon, total
    account.recent = [*account.recent, declaration.mark(task)][-REMEMBERED:]
    run.epsilon = max(run.epsilon or 0, epsilon)


def note_undeclared(tx: Transaction, run: Run, task: Task) -> None:
    if task.kind == TaskKind.TRAIN and not is_declared_ahead(tx, run, task):
        accounts.open_for(tx, run, task.site).undeclared += 1


def _paying(account: SiteAccount, mark: Json) -> Json | None:
    """The earlier declaration that has paid for this one."""
    alike = [one for one in account.recent if (one["task"], one["steps"]) == (mark["task"], mark["steps"])]
    found = [one for one in alike if (one["id"], one["ahead"]) == (mark["id"], mark["ahead"])]
    if not mark["ahead"]:
        found += [one for one in alike if one.get("file") == mark["id"]] + list(filter(_is_unused, alike))
    return next(iter(found), None)


def _is_unused(mark: Json) -> bool:
    return mark["ahead"] and not mark.get("file")


def _spent(epsilon: float, limit: float) -> BudgetSpent:
    return BudgetSpent(
        f"the site's privacy budget is spent: its steps come to ε = {accounting.rounded_up(epsilon):g}, "
        f"and max_epsilon is {limit:g}"
    )
