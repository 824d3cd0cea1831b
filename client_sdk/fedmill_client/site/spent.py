"""A site's own account of the privacy that it has spent, over all its runs, in its state directory."""

import json
import secrets
from contextlib import AbstractContextManager, suppress

from fedmill_client.errors import Invalid
from fedmill_client.privacy.steps import History, from_json, merged, to_json
from fedmill_client.site.state import StateDirectory, safe_name

VERSION = 1
REMEMBERED = 64
FOLDER = "privacy"

Runs = dict[str, tuple[str, History]]
"""Each run's unit and steps."""


class Spent:
    """The account as it was when this was made. To change it, make one while holding ``locked``."""

    def __init__(self, state: StateDirectory, site: str) -> None:
        self._state, self._file = state, f"{FOLDER}/{safe_name(site)}.json"
        self._runs, self._recent = self._read(self._file)

    @staticmethod
    def locked(state: StateDirectory) -> AbstractContextManager[None]:
        return state.lock(FOLDER)

    def in_run(self, run: str) -> History:
        return self._runs[run][1] if run in self._runs else ()

    def in_all(self, unit: str, but: str | None = None) -> History:
        """Under any name in the state directory: a coordinator chooses the name, and must not renew a budget so."""
        runs = [spending for run, spending in self._runs.items() if run != but]
        for file in self.of_other_names():
            runs += self._read(file)[0].values()
        return merged(*(steps for its, steps in runs if its == unit))

    def of_other_names(self) -> list[str]:
        files = (self._state.path / FOLDER).glob("*.json")
        return sorted({f"{FOLDER}/{file.name}" for file in files} - {self._file})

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

    def _read(self, file: str) -> tuple[Runs, dict[str, str]]:
        if (content := self._state.read(file)) is None:
            return {}, {}
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            if (document := json.loads(content))["version"] == VERSION:
                runs = {key: (run["unit"], from_json(run["steps"])) for key, run in document["runs"].items()}
                return runs, dict(document["recent"])
        raise Invalid(
            f"the privacy account {self._state.path / file} is damaged, or from a later release; restore it "
            "from a backup or upgrade fedmill, since starting afresh would forget what has been spent"
        )
