"""A site's own account of the privacy that it has spent, over all its runs, in its state directory."""

import json
import secrets
from contextlib import AbstractContextManager
from typing import Any

from fedmill_client.errors import Invalid
from fedmill_client.privacy.steps import History, from_json, merged, to_json
from fedmill_client.site.state import StateDirectory, safe_name

VERSION = 1
REMEMBERED = 64


class Spent:
    """The account as it was when this was made. To change it, make one while holding ``locked``."""

    def __init__(self, state: StateDirectory, site: str) -> None:
        self._state, self._file = state, f"privacy/{safe_name(site)}.json"
        self._runs: dict[str, tuple[str, History]] = {}
        self._recent: dict[str, str] = {}
        if (content := state.read(self._file)) is not None:
            try:
                self._parse(json.loads(content))
            except (ValueError, KeyError, TypeError, AttributeError):
                raise Invalid(
                    f"the privacy account {state.path / self._file} is damaged, or from a later release; restore it "
                    "from a backup or upgrade fedmill, since starting afresh would forget what has been spent"
                ) from None

    @staticmethod
    def locked(state: StateDirectory, site: str) -> AbstractContextManager[None]:
        return state.lock(f"privacy-{safe_name(site)}")

    def in_run(self, run: str) -> History:
        return self._runs[run][1] if run in self._runs else ()

    def in_all(self, unit: str, but: str | None = None) -> History:
        return merged(*(steps for run, (its, steps) in self._runs.items() if its == unit and run != but))

    def id_of(self, release: str) -> str | None:
        """The random name of a release that was charged lately."""
        return self._recent.get(release)

    def charge(self, run: str, unit: str, total: History, release: str) -> str:
        """Durably sets the run's steps to ``total``, and returns a name for the release that has brought it there."""
        self._runs[run], self._recent[release] = (unit, total), secrets.token_hex(16)
        document = {
            "version": VERSION,
            "runs": {key: {"unit": its, "steps": to_json(steps)} for key, (its, steps) in self._runs.items()},
            "recent": dict(list(self._recent.items())[-REMEMBERED:]),
        }
        self._state.write(self._file, json.dumps(document, indent=1).encode())
        return self._recent[release]

    def _parse(self, document: Any) -> None:
        if document["version"] != VERSION:
            raise ValueError
        self._runs = {key: (run["unit"], from_json(run["steps"])) for key, run in document["runs"].items()}
        self._recent = dict(document["recent"])
