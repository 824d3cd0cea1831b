"""What every key of a policy is: a rule that judges runs and screens what leaves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fedmill_client.errors import Invalid, PolicyError
from fedmill_client.records import TaskFields
from fedmill_client.site.outgoing import Outgoing
from fedmill_client.site.state import StateDirectory

if TYPE_CHECKING:
    from fedmill_client.site.policy import Policy


@dataclass(frozen=True)
class Terms:
    """What a site knows of a run when it judges it."""

    run: str
    run_id: int | None
    site: str
    project: str | None
    spec: Mapping[str, Any]
    """Empty if the coordinator is too old to show it."""
    state: StateDirectory
    policy: "Policy"
    task: TaskFields | None = None
    tensors: Callable[[], Sequence[str] | None] = lambda: None
    """Asks for the names in the run's model, without its values. None if there is no model."""


class Rule:
    """One key of the policy. A subclass overrides only the steps in which it has a say."""

    key: ClassVar[str]
    default: ClassVar[Any] = None
    always: ClassVar[bool] = False
    """Whether it holds, with its default, for a site that has no policy."""

    def __init__(self, value: Any, folder: Path) -> None:
        """Reads the key's value, or raises ``Invalid``. A path in it is relative to ``folder``."""

    def refusal(self, terms: Terms) -> str | None:
        """Why the site takes no part in the run. The operator reads this."""
        return None

    def describe(self, terms: Terms) -> list[str]:
        """Plain sentences on what the run would make leave."""
        return []

    def screen(self, outgoing: Outgoing, terms: Terms) -> Outgoing:
        """What may leave of it. Raises ``self.refuse(…)`` if nothing may."""
        return outgoing

    def charge(self, outgoing: Outgoing, terms: Terms) -> None:
        """Keeps account of an update or a report that every rule has passed, before it leaves."""

    def refuse(self, why: str) -> PolicyError:
        return PolicyError(f"the site's policy key {self.key} refuses this: {why}", self.key)


def names(value: Any) -> tuple[str, ...]:
    """A list of names or patterns, or a lone one."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple | set | frozenset):
        raise Invalid(f"must be a list such as [a, b], not {value!r:.80}")
    for name in listed:
        if not isinstance(name, str) or not name.strip():
            raise Invalid(f"must list names, and {name!r:.80} is none; put a name like 2024 in quotes")
    if isinstance(value, str) and "," in value:
        raise Invalid(f"is the one name {value!r:.80}; put several in brackets, as in [a, b]")
    return tuple(name.strip() for name in listed)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"must be true or false, not {value!r:.80}")
    return value


def whole(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise Invalid(f"must be a whole number of at least 1, not {value!r:.80}")
    return value


def listing(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
