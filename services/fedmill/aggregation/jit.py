"""Compilation of loops, on first use and once for each installation."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(*fastmath: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiles a loop that releases the GIL, allowing only the named liberties with floats.

    The machine code is kept beside the source or, where that is read-only, in the user's cache directory.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        options = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        jit: Any = numba.njit
        try:
            loop: Callable[..., Any] = jit(cache=True, **options)(function)
        except RuntimeError:  # nowhere is writable, so each process compiles for itself
            loop = jit(**options)(function)
        return loop

    return decorate
