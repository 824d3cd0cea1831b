"""The settings in force, which follow ``site.yaml`` and the token's file while the agent runs."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from fedmill_client.agent import site_file
from fedmill_client.errors import FedmillError, Invalid

T = TypeVar("T")

FIXED = ("url", "ca", "cert", "state_dir", "work_dir")
"""The keys that only a restart changes."""
SETTLING_SECONDS = 0.2

log = logging.getLogger("fedmill_client.agent")


class Settings:
    """``on_change`` is told of each change, and whether it is one to the policy or the apps."""

    def __init__(self, path: Path, on_change: Callable[[bool], None]) -> None:
        self.site = self._written = site_file.read(path)
        self.token = self.site.read_token()
        self.problems: list[str] = []
        """Why the files are not what is in force."""
        self._on_change = on_change
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Reads the files again. One that is broken leaves in force what it said before."""
        with self._lock:
            before, problems = (self.site, self.token), list[str]()
            self._written = _settled(self._read, self._written, problems)
            site = replace(self._written, **{key: getattr(self.site, key) for key in FIXED})
            if stuck := [key for key in FIXED if getattr(site, key) != getattr(self._written, key)]:
                problems.append(f"{site.path}: a new {' and '.join(stuck)} takes a restart")
            # A token for another coordinator must not go to this one.
            token = self.token if "url" in stuck else _settled(site.read_token, self.token, problems)
            for problem in set(problems) - set(self.problems):
                log.error("%s; the earlier settings stay in force", problem)
            self.problems = problems
            if (site, token) != before:
                self.site, self.token = site, token
                self._on_change(site.terms != before[0].terms)
                log.info("the changed %s is in force", site.path if site != before[0] else "token")

    def _read(self) -> site_file.SiteFile:
        """A file that was cut short above its policy is still valid, and would let everything leave."""
        site = site_file.read(self.site.path)
        if self.site.policy.is_set and not site.policy.is_set:
            raise Invalid(f"{site.path} has lost its policy; if that is meant, it takes a restart")
        return site


def _settled(read: Callable[[], T], known: T, problems: list[str]) -> T:
    """A change counts once it has been read twice, since half of a file that is being saved may be a laxer policy."""
    try:
        found = read()
        if found == known:
            return known
        time.sleep(SETTLING_SECONDS)
        return found if read() == found else known
    except FedmillError as error:
        problems.append(error.detail)
        return known
