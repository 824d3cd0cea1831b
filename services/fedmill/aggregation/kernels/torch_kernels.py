"""The kernels in torch, for CUDA.

Each thread has its own stream and two pinned buffers. It reads rows into one while the other is being copied
and summed, and the threads' streams overlap one another. All arithmetic is float64: the bus, not the
arithmetic, bounds these kernels, and no setting of TF32 can then touch a result.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedmill.aggregation.files.columns import Columns, Rows
from fedmill.aggregation.records import Floats

STAGING_BYTES = 8 << 20

# MKL sets up its vector functions at their first call. If two threads make it at once, one can get half the precision.
torch.sqrt(torch.ones(1, dtype=torch.float64))


class TorchKernels(threading.local):
    xp: Any = torch

    def __init__(self, device: str) -> None:
        self._device = torch.device(device)
        self._stream: Any = _new_stream(self._device)
        self._staging: deque[tuple[Tensor, Any]] = deque()

    def working(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._stream is None else torch.cuda.stream(self._stream)

    def put(self, values: NDArray[Any]) -> Tensor:
        return self._upload(values).double()

    def get(self, values: Tensor) -> NDArray[Any]:
        if self._stream is None:
            return values.numpy()
        host = torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values, non_blocking=True)
        self._stream.synchronize()
        return host.numpy()

    def moments(self, columns: Columns, against: Tensor | None = None) -> Floats:
        parts = []
        for _, deltas in self._deltas(columns, range(len(columns.absolute))):
            squares = deltas.square().sum(dim=1)
            products = torch.zeros_like(squares) if against is None else (deltas * against).sum(dim=1)
            parts.append(torch.stack([squares, deltas.abs().amax(dim=1), products]))
        return self.get(torch.cat(parts, dim=1))

    def gram(self, columns: Columns) -> Floats:
        deltas = torch.cat([batch for _, batch in self._deltas(columns, range(len(columns.absolute)))])
        return self.get(deltas @ deltas.T)

    def weighted_sum(self, columns: Columns, rows: Rows, factors: Floats) -> Tensor:
        total, weights = self._zeros(columns.width), self.put(factors)
        for span, deltas in self._deltas(columns, rows):
            total += deltas.mul_(weights[span, None]).sum(dim=0)
        return total

    def middle(self, columns: Columns, rows: Rows, scales: Floats, keep: int, nearest: bool) -> Tensor:
        count, factors = len(rows), self.put(scales[scales != 0])
        matrix = self._zeros(count, columns.width)
        for span, deltas in self._deltas(columns, np.asarray(rows)[scales != 0].tolist()):
            torch.mul(deltas, factors[span, None], out=matrix[span])
        if not matrix.sum().isfinite():
            columns.refuse_non_finite()
        ranked = matrix.sort(dim=0).values
        if not nearest:
            return ranked[(count - keep) // 2 : (count + keep) // 2].mean(dim=0)
        median = (ranked[(count - 1) // 2] + ranked[count // 2]) / 2
        first = (median - ranked[: count - keep] > ranked[keep:] - median).sum(dim=0)
        return ranked.gather(0, first + torch.arange(keep, device=self._device)[:, None]).mean(dim=0)

    def advance(self, model: NDArray[Any], step: Tensor, dtype: Any) -> NDArray[Any]:
        return self.get((self._upload(model) + step).to(getattr(torch, np.dtype(dtype).name)))

    def _deltas(self, columns: Columns, rows: Rows) -> Iterator[tuple[slice, Tensor]]:
        """The deltas of those rows on the device, a batch at a time, each with its place among them."""
        origin, absolute = self.put(columns.origin), self.put(columns.absolute[list(rows)])
        batch = max(1, STAGING_BYTES // (columns.width * columns.dtype.itemsize))
        for start in range(0, len(rows), batch):
            span = slice(start, min(start + batch, len(rows)))
            lines = self._stage(columns, rows[span])
            yield span, lines.double().addcmul_(absolute[span, None], origin, value=-1)

    def _stage(self, columns: Columns, rows: Rows) -> Tensor:
        if len(self._staging) < 2:
            buffer = torch.empty(STAGING_BYTES, dtype=torch.uint8, pin_memory=self._stream is not None)
        else:
            buffer, copied = self._staging.popleft()
            if copied is not None:
                copied.synchronize()
        size = len(rows) * columns.width * columns.dtype.itemsize
        host = buffer[:size].view(getattr(torch, columns.dtype.name)).view(len(rows), columns.width)
        columns.read(rows, host.numpy())
        lines = host.to(self._device, non_blocking=True, copy=True)
        self._staging.append((buffer, None if self._stream is None else self._stream.record_event()))
        return lines

    def _upload(self, values: NDArray[Any]) -> Tensor:
        host = torch.from_numpy(values)
        return host if self._stream is None else host.pin_memory().to(self._device, non_blocking=True)

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self._device)


def _new_stream(device: torch.device) -> Any:
    stream: Any = torch.cuda.Stream
    return stream(device) if device.type == "cuda" else None
