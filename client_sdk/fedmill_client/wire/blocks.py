"""The ``int8`` form of a float delta.

The tensor keeps its name and shape and has type I8. Beside it stands an F32 vector named
``scale_name(name)``, with one scale for each ``BLOCK`` values in row-major order; the last block may be
short. A value is its integer times its block's scale, multiplied in float32.
"""

BLOCK = 256
SCALE_PREFIX = "__scale__."


def scale_name(name: str) -> str:
    return SCALE_PREFIX + name


def block_count(values: int) -> int:
    return -(-values // BLOCK)
