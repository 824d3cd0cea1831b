"""The rules for a model's side files, such as its config and its tokenizer. Both ends check them."""

import re
from collections.abc import Mapping

from fedmill_client.errors import Invalid, TooLarge

SUFFIXES = (".json", ".txt", ".model", ".jinja", ".md", ".spm", ".tiktoken", ".codes")
"""Data only: no code, and nothing pickled."""
MAX_FILES = 64
MAX_BYTES = 128 << 20
"""Of all of a run's side files together."""


def is_name(name: str) -> bool:
    """A plain name, which cannot lead out of a folder. An index of shards is about the weights, and is none."""
    plain = re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}", name)
    return bool(plain) and name.lower().endswith(SUFFIXES) and not name.lower().endswith(".index.json")


def check(sizes: Mapping[str, int]) -> None:
    for name in sizes:
        if not is_name(name):
            raise Invalid(
                f"{name[:140]!r} cannot be a side file: use letters, digits, '.', '_' and '-', no folder, "
                f"and one of {', '.join(SUFFIXES)}"
            )
    if len(sizes) > MAX_FILES:
        raise TooLarge(f"there are {len(sizes)} side files, and the limit is {MAX_FILES}")
    if sum(sizes.values()) > MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise TooLarge(f"the side files pass {MAX_BYTES} bytes, their limit; the largest is {largest}")
