"""What a site keeps for all its secure rounds: its identity, the keys that it has seen, and its analyses' sites."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from fedmill_client.errors import Invalid
from fedmill_client.site.secure import roster
from fedmill_client.site.secure.steps import named, require
from fedmill_client.site.state import StateDirectory, safe_name
from fedmill_client.wire.secure import crypto
from fedmill_client.wire.secure.crypto import Identity
from fedmill_client.wire.secure.messages import Offers, is_hex

FOLDER = "secure"
KNOWN_KEYS = "known_sites.txt"

log = logging.getLogger("fedmill_client")


class Keyring:
    def __init__(self, state: StateDirectory, site: str) -> None:
        self.state, self.site, self.folder = state, site, Path(FOLDER, safe_name(site))
        self._lock = f"{FOLDER}-{safe_name(site)}"

    def existing_identity(self) -> Identity | None:
        if (content := self.state.read(self.folder / "identity.key")) is None:
            return None
        if not is_hex(secret := content.decode(errors="replace").strip(), crypto.KEY_BYTES):
            raise Invalid(
                f"{self.state.path / self.folder / 'identity.key'} is damaged; restore it from a backup, "
                "or remove it and give the other sites the new line from `fedmill agent key`"
            )
        return Identity(bytes.fromhex(secret))

    def identity(self) -> Identity:
        """Made when it is first asked for."""
        with self.state.lock(self._lock):
            if identity := self.existing_identity():
                return identity
            secret = crypto.new_secret()
            self.state.write(self.folder / "identity.key", secret.hex().encode() + b"\n")
            return Identity(secret)

    def remember_keys(self, offers: Offers) -> None:
        """Trust on first use, for a site with no roster."""
        file = self.folder / KNOWN_KEYS
        with self.state.lock(self._lock):
            content = self.state.read(file)
            known = roster.parse(content or b"", self.state.path / file)
            owners = {key: site for site, key in known.items()}
            offered = {offer.site: offer.identity for offer in offers if offer.site != self.site}
            changed = [
                site
                for site, key in offered.items()
                if (known.get(site, key), owners.get(key, site)) != (key, site)
            ]
            require(
                not changed,
                f"the key of {named(changed)} is not the one that this site remembers; if it was replaced on "
                f"purpose, remove the old one's line from {file.as_posix()} in the state directory",
            )
            if offered.keys() - known.keys():
                lines = (roster.line(*entry) + "\n" for entry in sorted((known | offered).items()))
                self.state.write(file, "".join(lines).encode())
        if content is None and not self.state.is_scratch:
            log.warning(
                "site %s has no roster, so it takes the other sites' keys from the coordinator and remembers them; "
                "that protects its updates only from a coordinator that invents no sites",
                self.site,
            )

    def pin_sites(self, run: str, run_id: int | None, uploads: Sequence[str]) -> None:
        """An analysis sums the same data again and again, so sums over different sites could be subtracted."""
        file = self.folder / "analyses" / f"{safe_name(f'{run} {run_id}')}.json"
        with self.state.lock(self._lock):
            if (content := self.state.read(file)) is None:
                self.state.write(file, content := json.dumps(list(uploads)).encode())
        differing = {*json.loads(content)} ^ {*uploads}
        require(
            not differing,
            f"this analysis began with other sites than it has now, which differ in {named(differing)}; "
            "only a new run can sum over other sites",
        )
