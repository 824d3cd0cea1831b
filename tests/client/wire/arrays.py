"""Arrays of every dtype, bit pattern and memory layout, for property tests."""

import math

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from fedmill_client.wire.dtypes import DTYPES

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def arrays(draw, shapes=st.lists(st.integers(0, 3), max_size=3)):  # noqa: B008
    dtype, shape = draw(st.sampled_from(list(DTYPES.values()))), draw(shapes)
    size = math.prod(shape) * dtype.itemsize
    raw = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    array = (raw & 1 if dtype == np.bool_ else raw.copy()).view(dtype).reshape(shape)
    if not shape:
        return array
    return draw(
        st.sampled_from([array, array.T, array[::2], array[::-1], np.broadcast_to(array, (2, *shape))])
    )


def bits(array):
    """What makes two arrays the same, NaN's payload and the sign of zero included."""
    return array.dtype, array.shape, array.tobytes()
