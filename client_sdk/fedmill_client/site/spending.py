"""Charges an update to the site's privacy account, and then to the coordinator's, before any of it leaves."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fedmill_client.errors import BudgetSpent, Invalid
from fedmill_client.privacy import accounting, steps
from fedmill_client.privacy.budgets import RUNS_OWN, Budget
from fedmill_client.privacy.steps import History, Steps
from fedmill_client.records import TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.outgoing import Update
from fedmill_client.site.policy.privacy import SPENT, PrivacyRule, rounds_of, unit_of
from fedmill_client.site.spent import Spent
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import path
from fedmill_client.wire.tensors import TensorFile


def with_budgets(gate: Gate, task: Mapping[str, Any]) -> Mapping[str, Any]:
    """Adds the field ``budgets`` to a train task under the unit record: the run's, and then any of the policy."""
    if task["kind"] != "train" or unit_of(task.get("spec") or {}) != "record":
        return task
    spent = Spent(gate.state(task["site"]), task["site"])
    budgets = [_of_run(gate, task, spent)]
    if rule := _rule(gate):
        budgets.append(_of_policy(rule, spent, _key(gate, task), budgets[0].spent))
    return {**task, "budgets": [budget.to_json() for budget in budgets]}


def charge(gate: Gate, task: TaskFields, update: Update) -> None:
    """Raises ``BudgetSpent`` if the update must not leave. The same tensors for the same task are charged once."""
    unit = unit_of(task.get("spec") or {})
    if unit == "site" and _rule(gate):
        _record(gate, task, unit, rounds_of(task["spec"], 1), task.id)
    elif unit == "record":
        if (document := update.outgoing.metadata.get("dp_steps")) is None:
            raise Invalid(
                f"run {task.run!r} protects each record, so an update needs dp_steps; train with "
                "fedmill_client.opacus.make_private, or declare the steps of your own DP-SGD. Nothing was sent"
            )
        declared = steps.declared(document)
        release = uploads.digest(TensorFile(update.tensors, {"task": task.id, "steps": repr(declared)}))
        body = {"id": _record(gate, task, unit, declared, release), "dp_steps": steps.to_json(declared)}
        entry = {"kind": "dp_steps", "dp_steps": body["dp_steps"]}
        try:
            gate.send(task, "POST", path("tasks", task.id, "dp_steps"), body, entry)
        except BudgetSpent as error:
            raise BudgetSpent(error.detail, RUNS_OWN) from None


def _record(gate: Gate, task: TaskFields, unit: str, more: History, release: str) -> str:
    state, run, rule = gate.state(task.site), _key(gate, task), _rule(gate)
    with Spent.locked(state):
        spent = Spent(state, task.site)
        if known := spent.id_of(release):
            return known
        so_far = spent.in_run(run)
        if unit == "record":
            own = _of_run(gate, task, spent)
            so_far = own.spent
            if not own.affords(more):
                raise BudgetSpent(
                    f"the site's privacy budget is spent: this update would take ε to "
                    f"{accounting.rounded_up(own.epsilon(more)):g}, and max_epsilon is {own.max_epsilon:g}",
                    RUNS_OWN,
                )
        if rule and not _of_policy(rule, spent, run, so_far).affords(more):
            raise rule.refuse(SPENT)
        return spent.charge(run, unit, steps.merged(so_far, more), release)


def _of_run(gate: Gate, task: Mapping[str, Any], spent: Spent) -> Budget:
    """The coordinator's account can add to the site's own, which may have been lost, and never takes from it."""
    theirs = [one for one in steps.from_json(task.get("dp_steps_spent")) if all(value > 0 for value in one)]
    counts = Counter[tuple[float, float]]()
    for history in (spent.in_run(_key(gate, task)), theirs):
        counts |= Counter(
            {(one.noise_multiplier, one.sample_rate): one.steps for one in steps.merged(history)}
        )
    privacy = task["spec"]["privacy"]
    so_far = steps.merged(Steps(*kind, count) for kind, count in counts.items())
    return Budget(privacy["max_epsilon"], privacy["delta"], so_far)


def _of_policy(rule: PrivacyRule, spent: Spent, run: str, in_run: History) -> Budget:
    assert rule.unit is not None
    return rule.budget(steps.merged(spent.in_all(rule.unit, but=run), in_run))


def _rule(gate: Gate) -> PrivacyRule | None:
    rule = gate.policy.rule(PrivacyRule)
    return rule if rule and rule.unit else None


def _key(gate: Gate, task: Mapping[str, Any]) -> str:
    return f"{gate.connection.url} {task['run']} {task['run_id']}"
