"""Many system calls at once. From Python each would hold the GIL, or cost more in handing it over than it takes."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill.aggregation.records import Addresses

_types: Any = numba.types
_int, _word = _types.intc, _types.intp
_madvise = _types.ExternalFunction("madvise", _int(_word, _word, _int))
_pread = _types.ExternalFunction("pread", _word(_int, _word, _word, _word))


@compiled()
def advise(addresses: Addresses, lengths: Addresses, advice: int) -> None:
    for one in range(len(addresses)):
        _madvise(addresses[one], lengths[one], advice)


@compiled()
def gather(descriptor: int, offsets: Addresses, lengths: Addresses, out: NDArray[np.uint8]) -> bool:
    """Reads those ranges of a file into ``out``, end to end. False if any came short, or they do not fill it."""
    if lengths.sum() != len(out):
        return False
    place = np.intp(out.ctypes.data)
    for one in range(len(offsets)):
        if _pread(descriptor, place, lengths[one], offsets[one]) != lengths[one]:
            return False
        place += lengths[one]
    return True
