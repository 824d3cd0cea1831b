"""A GPU that is really torch on the processor, and fails as a test tells it to."""

import os
from pathlib import Path

from tests.support.processes import at_start

OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 64.00 MiB"
STICKY = "CUDA error: an illegal memory access was encountered"


class FaultyGpu:
    def __init__(self, directory):
        self._folder = Path(directory)
        self.behave()

    def environment(self):
        """For servers. This process calls ``patch`` itself."""
        return at_start(self._folder, patch, str(self._folder))

    def behave(self, widest=10**9, fail_times=0):
        """Wider tiles run out of memory. The next so many processes that use it meet a sticky error."""
        (self._folder / "widest").write_text(str(widest))
        (self._folder / "failures").write_text("x" * fail_times)
        (self._folder / "tiles").write_text("")

    def tiles(self):
        """The process and the width of each tile that it has summed."""
        return [tuple(map(int, line.split())) for line in (self._folder / "tiles").read_text().splitlines()]


def patch(folder, set=setattr):
    from fedmill.aggregation import devices
    from fedmill.aggregation.engine import passes

    folder, real, broken = Path(folder), passes.kernels_for, []

    def kernels_for(device):
        if device == "cpu":
            return real(device)
        import torch

        from fedmill.aggregation.kernels.torch_kernels import TorchKernels

        class Faulty(TorchKernels):
            def _deltas(self, columns, rows):
                if not broken and (failures := (folder / "failures").read_text()):
                    (folder / "failures").write_text(failures[1:])
                    broken.append(True)
                if broken:
                    raise RuntimeError(STICKY)
                if columns.width > int((folder / "widest").read_text()):
                    raise torch.OutOfMemoryError(OUT_OF_MEMORY)
                with (folder / "tiles").open("a") as tiles:
                    print(os.getpid(), columns.width, file=tiles)
                return super()._deltas(columns, rows)

        return Faulty("cpu")

    set(passes, "kernels_for", kernels_for)
    set(devices, "resolve_device", lambda name: "cpu" if name == "cpu" else "cuda:0")
    set(devices, "describe_device", lambda device: device)
