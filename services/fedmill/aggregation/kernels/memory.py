"""Lets a compiled loop read rows by their addresses, so that it needs no copy of them and no tuple."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import carray
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled

CACHE_LINE = 64
types: Any = numba.types
declare_function: Any = cgutils.get_or_insert_function


def _pointer(_: Any, address: Any, like: Any) -> Any:
    kind = types.CPointer(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(types.intp, like), generate


def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = declare_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading_data_soon = [cgutils.int32_t(flag) for flag in (0, 2, 1)]
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *for_reading_data_soon])

    return types.void(types.intp), generate


pointer: Any = intrinsic(_pointer)
prefetch: Any = intrinsic(_prefetch)


@compiled()
def line_at(address: int, start: int, like: NDArray[Any]) -> NDArray[Any]:
    """As many values as ``like`` has, of its type, from the column ``start`` of the row at that address."""
    return carray(pointer(address + start * like.itemsize, like), len(like))
