"""The interface that the CPU kernels and the torch kernels both implement."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from fedmill.aggregation.files.columns import Columns, Rows
from fedmill.aggregation.records import Array, Floats


class Kernels(Protocol):
    """Safe to share between threads.

    An ``Array`` is a float64 vector on the device. One that a recipe gave lasts until the thread's next recipe.
    """

    xp: Any

    def working(self) -> AbstractContextManager[Any]:
        """Surrounds a thread's work on one tile."""

    def put(self, values: NDArray[Any]) -> Array: ...

    def get(self, values: Array) -> Floats: ...

    def moments(self, columns: Columns, against: Array | None = None) -> Floats:
        """Three lines: each delta's sum of squares, its largest absolute value, its product with ``against``."""

    def gram(self, columns: Columns) -> Floats:
        """The inner product of every pair of deltas."""

    def weighted_sum(self, columns: Columns, rows: Rows, factors: Floats) -> Array:
        """Σ factor·delta over those rows."""

    def middle(self, columns: Columns, rows: Rows, scales: Floats, keep: int, nearest: bool) -> Array:
        """The recipe ``Middle`` over those rows' scaled deltas. A row whose scale is 0 is not read."""

    def advance(self, model: NDArray[Any], step: Array, dtype: Any) -> NDArray[Any]:
        """model + step, rounded to float32 or float64, on the host."""


def kernels_for(device: str) -> Kernels:
    """``torch:cpu`` runs the CUDA implementation on the processor, which is how it is tested anywhere."""
    if device == "cpu":
        from fedmill.aggregation.kernels.cpu_kernels import CpuKernels

        return CpuKernels()
    from fedmill.aggregation.kernels.torch_kernels import TorchKernels

    return TorchKernels(device.removeprefix("torch:"))
