"""Shell-style patterns over tensor names, as in ``frozen``, ``local``, ``buffers`` and ``never_send``."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from fedmill_client.errors import TensorMismatch

_PEFT = "base_model.model."
_PREFIXES = ("module.", "_module.", "_orig_mod.", _PEFT)
"""What DataParallel and DDP, Opacus, torch.compile and PEFT put before the names of the module that they wrap."""
_WRAPPERS = re.compile(rf"(?:^|(?<=[.:]))(?:{'|'.join(map(re.escape, _PREFIXES))})")


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern covers the whole name. ``*`` crosses dots, and a name always matches itself."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def unmatched(key: str, patterns: Iterable[str], names: Collection[str], *, whole: bool = False) -> list[str]:
    """The patterns that match none of the names. Raises for one that misses only by a wrapper's prefix.

    If the names are ``whole``, with none left out for being local, that includes a prefix that a ``*`` stands for.
    """
    missed = [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in names)]
    # Without its prefix, "module.*" would match anything, which nobody means.
    for pattern in (one for one in missed if unwrapped(one).strip("*")):
        lacking = [prefix for prefix in _PREFIXES if whole and not matches(prefix, [pattern])]
        for name in names:
            if matches(unwrapped(name), [unwrapped(pattern)]):
                raise _missed_by(key, pattern, name, "".join(_WRAPPERS.findall(pattern)))
            for prefix in lacking:
                if matches(prefix + name, [pattern]):
                    raise _missed_by(key, pattern, name, prefix)
    return missed


def _missed_by(key: str, pattern: str, name: str, lacking: str) -> TensorMismatch:
    prefix = "".join(_WRAPPERS.findall(name))
    fault = f"has the prefix {prefix!r}" if prefix else f"lacks the prefix {lacking!r}"
    remedy = (
        "an adapter's names keep it, so begin the pattern with it"
        if prefix == _PEFT
        else "pass the module itself and write patterns without the prefix, or make the two agree"
    )
    return TensorMismatch(
        f"{key}: the pattern {pattern!r} matches no tensor, but only because {name!r} {fault}, which a "
        f"wrapper adds; {remedy}",
        tensor=name,
    )


def first_of(names: list[str]) -> str:
    """For an error about several tensors."""
    return repr(names[0]) + (f" (with {len(names) - 1} more)" if len(names) > 1 else "")
