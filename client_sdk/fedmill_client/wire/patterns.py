"""Shell-style patterns over tensor names, as in ``frozen``, ``local``, ``buffers`` and ``never_send``."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern covers the whole name. ``*`` crosses dots, and a name always matches itself."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
