"""A roster: a text file with a line for each site, of its name, a space and its public key."""

import codecs
import re
from collections.abc import Mapping

from fedmill_client.errors import Invalid

_LINE = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]{0,63})[\s,;]+([0-9a-fA-F]{64})")


def line(site: str, key: str) -> str:
    return f"{site} {key}"


def parse(content: bytes, file: object) -> dict[str, str]:
    """Each site's key. Empty lines are skipped, as is whatever follows a ``#``."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A roster may be several files one after the other, each with a byte order mark of its own.
    text = content.decode("utf-16" if is_wide else "utf-8", errors="replace").replace("\ufeff", "")
    keys: dict[str, str] = {}
    owners: dict[str, str] = {}
    for number, row in enumerate(text.splitlines(), 1):
        if not (row := row.partition("#")[0].replace('"', "").strip().strip(",; \t")):
            continue
        if not (found := _LINE.fullmatch(row)):
            raise Invalid(
                f"{file}, line {number}: expected a site's name, a space and a key of 64 hex digits, "
                "as `fedmill agent key` prints them"
            )
        site, key = found[1], found[2].lower()
        if keys.setdefault(site, key) != key:
            raise Invalid(
                f"{file}, line {number}: {site} has another key further up; keep only its present one"
            )
        if owners.setdefault(key, site) != site:
            raise Invalid(f"{file}, line {number}: {site} has the same key as {owners[key]}")
    return keys


def mismatch(roster: Mapping[str, str], site: str, key: str) -> str | None:
    """Why the roster does not vouch for that key."""
    if site in roster:
        return None if roster[site] == key else f"the key of {site} is not the one in the roster"
    alike = [name for name in roster if name.lower() == site.lower()]
    return f"{site} is not in the roster" + (f", which has {alike[0]} in other letter case" if alike else "")
