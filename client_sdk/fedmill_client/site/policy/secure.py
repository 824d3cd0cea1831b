"""The key ``secure``. A spec comes from the coordinator, so only a site's policy can insist on secure aggregation."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedmill_client.errors import Invalid
from fedmill_client.site.policy.rule import Rule, Terms
from fedmill_client.site.secure import roster

DEFAULTS = {"min_sites": 3, "colluders": 0, "roster": None, "waive_min_cell": False}
LEAST = {"min_sites": 2, "colluders": 0}

log = logging.getLogger("fedmill_client")


class Secure(Rule):
    key, default = "secure", False

    def __init__(self, value: Any, folder: Path) -> None:
        self.is_required = value is not False
        given = {} if isinstance(value, bool) else value
        if not isinstance(given, Mapping):
            raise Invalid(f"must be true, false or keys such as {{roster: roster.txt}}, not {value!r:.80}")
        for name in given.keys() - DEFAULTS.keys():
            raise Invalid(f"unknown key {name!r:.80}; the keys are {', '.join(DEFAULTS)}")
        options = {**DEFAULTS, **given}
        for name, least in LEAST.items():
            if type(options[name]) is not int or options[name] < least:
                raise Invalid(f"{name} must be a whole number of at least {least}, not {options[name]!r:.80}")
        if not isinstance(options["waive_min_cell"], bool):
            raise Invalid(f"waive_min_cell must be true or false, not {options['waive_min_cell']!r:.80}")
        self.waive_min_cell: bool = options["waive_min_cell"]
        self._least: dict[str, int] = {name: options[name] for name in LEAST}
        self.has_roster = "roster" in given
        self.keys: Mapping[str, str] = {}
        """The roster as it was last read."""
        if self.has_roster:
            if not isinstance(given["roster"], str | Path) or not given["roster"]:
                raise Invalid(f"roster must be the path of a file, not {given['roster']!r:.80}")
            self._file = folder / Path(given["roster"]).expanduser()
            self.keys = self._read()

    def refusal(self, terms: Terms) -> str | None:
        if not self.is_required:
            return None
        offered = terms.spec.get("secure")
        if not isinstance(offered, Mapping):
            return "the run does not use secure aggregation"
        for name, least in self._least.items():
            if type(offered.get(name)) is not int or offered[name] < least:
                return f"the run has secure.{name} {offered.get(name)!r:.20}, and the site needs at least {least}"
        return self._own_key_fault(terms) if self.has_roster else None

    def describe(self, terms: Terms) -> list[str]:
        if not isinstance(offered := terms.spec.get("secure"), Mapping):
            return []
        keys = (
            f"The other sites' keys must be those in {self._file}."
            if self.has_roster
            else "With no roster, that holds only against a coordinator that invents no sites."
        )
        return [
            f"Tensors leave masked, and can be opened only as a sum of at least {offered.get('min_sites')} sites'.",
            keys,
        ]

    def stranger(self, identities: Mapping[str, str]) -> str | None:
        """Why a round of the sites with those keys is declined."""
        keys = self._roster() if self.has_roster else identities
        return next(filter(None, (roster.mismatch(keys, *identity) for identity in identities.items())), None)

    def _own_key_fault(self, terms: Terms) -> str | None:
        """If the consortium's roster has another key for this site, its offer would make all others withdraw."""
        from fedmill_client.site.secure.keys import Keyring

        listed = self._roster().get(terms.site)
        identity = Keyring(terms.state, terms.site).existing_identity()
        if listed is None or (identity and identity.public == listed):
            return None
        return (
            f"the roster's key for {terms.site} is not the one in the site's state directory; restore that, "
            "or put the new line from `fedmill agent key` in every site's roster"
        )

    def _roster(self) -> Mapping[str, str]:
        """As the file is now. One that has become unreadable leaves the last good one in force."""
        try:
            self.keys = self._read()
        except Invalid as error:
            log.warning("%s; the roster as it was before stays in force", error)
        return self.keys

    def _read(self) -> dict[str, str]:
        try:
            keys = roster.parse(self._file.read_bytes(), self._file)
        except OSError as error:
            raise Invalid(f"cannot read the roster {self._file}: {error.strerror}") from None
        if not keys:
            raise Invalid(
                f"the roster {self._file} lists no site; each prints its line with `fedmill agent key`"
            )
        return keys
