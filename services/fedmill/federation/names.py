"""The names that users choose. They are narrow enough to be safe in a path, a header and a spreadsheet."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import StringConstraints

MAX_NAME_LENGTH = 64
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
NAME_RULE = "use letters, digits, '.', '_' and '-', and begin with a letter or a digit"

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=MAX_NAME_LENGTH)]


def is_name(text: str) -> bool:
    return len(text) <= MAX_NAME_LENGTH and re.fullmatch(NAME_PATTERN, text) is not None


def is_storable(text: str) -> bool:
    """Whether text from a URL could be a name that we hold. Postgres fails on NUL rather than find nothing."""
    return re.fullmatch(r"[A-Za-z0-9._:-]{1,200}", text) is not None


def listing(names: Iterable[str], most: int = 5) -> str:
    """``a, b and c``, cut short if there are many."""
    items = list(names)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
